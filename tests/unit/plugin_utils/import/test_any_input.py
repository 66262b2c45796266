"""Files as people save them, files past the limits, and seeded random damage."""

import copy
import json
import random

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import yaml_file
from imported import FILES, LOCAL, Result, fixture, local

NAMES = sorted(path.name for path in FILES.iterdir())
CLEAN = {name: yaml.safe_load((FILES / name).read_text()) for name in NAMES}
ODD = [None, "", " ", 0, -1, 1.5, 10**30, "1e400", "nan", True, [], {}, [[]], [None], {"a": {"b": 1}}, ["a", {"b": 2}]]
ODD += ["{{ 7 * 6 }}", "é\u2028☃", "a\nb", "'", "$(", "\0", "x" * 300, "head", "Spot", "²", "a/b", "=", "<<"]
WORDS = """ray start stop pip install conda create activate source export echo -n -m venv python=3.9 && || ; | & ( )
' " ` \\ $X A=1 # > >> ~/.bashrc --head --port --resources= --labels {"a":1} --num-cpus=-1
ray[a]==2.60 /v/bin/activate -f /v/bin/ray {{x}} if fi --min-worker-port=1 env sudo"""
DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def places(value, place=()):
    yield place, value
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*place, key))


def quoted(value):
    if isinstance(value, dict):
        return {key: quoted(item) for key, item in value.items()}
    return [quoted(item) for item in value] if isinstance(value, list) else str(value)


SAVED = {
    "BOM and CRLF": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "quoted numbers": lambda text: yaml.safe_dump(quoted(yaml.safe_load(text)), sort_keys=False),
    "JSON with tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
    "document marks": lambda text: f"---\n{text}...\n---\n",
    "indented": lambda text: "".join(f"  {line}  \n" for line in text.splitlines()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(way):
    for name in NAMES:
        assert Result(SAVED[way]((FILES / name).read_text())).file == fixture(name).file


def test_empty_keys_count_as_left_out():
    keys = ("max_workers", "docker", "auth", "file_mounts", "available_node_types", "head_node", "setup_commands")
    assert fixture("azure-bare.yaml", **dict.fromkeys(keys)).file == fixture("azure-bare.yaml").file


def test_scalars_keep_their_spelling():
    text = (FILES / "azure-pools.yaml").read_text().replace("{team: speech}", "{a: 3.10, b: no, 007: 2024-01-01}")
    assert Result(text).content["tags"] == {"a": "3.10", "b": "no", "007": "2024-01-01"}


def test_json_escapes_are_read():
    assert Result(json.dumps({**LOCAL, "setup_commands": "echo 🚀 a/b"})).vars()["ray_setup_commands"] == [
        "echo 🚀 a/b"
    ]


@pytest.mark.parametrize("names", [("集群", "测试"), ("a" * 30 + "1", "a" * 30 + "2")])
def test_names_that_are_cut_down_stay_apart(names):
    assert len({fixture("azure-bare.yaml", cluster_name=name).content["name"] for name in names}) == 2


def test_a_key_given_twice_is_named_and_a_merge_is_not():
    result = Result((FILES / "azure-pools.yaml").read_text() + "max_workers: 20\n")
    assert result.content["pools"]["cpu"]["max"] == 20
    assert result.warnings.count("given twice") == 1 and "max_workers (line" in result.warnings


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"#" * (yaml_file.MAX_BYTES + 1), "limit of 1 MiB"),
        (b"a: " + b"[" * 100_000, "limit of 32 levels"),
        (b"a0: &a0 [x]\n" + b"".join(b"a%d: &a%d [*a%d]\n" % (n + 1, n + 1, n) for n in range(40)), "32 levels"),
        (
            b"a0: &a0 x\n" + b"".join(b"a%d: &a%d [%s]\n" % (n + 1, n + 1, b"*a%d," % n * 9) for n in range(20)),
            "20,000",
        ),
        (b"a: &a " + b"x" * 10_000 + b"\nb: [" + b"*a," * 200 + b"]", "aliases written out"),
        (b"a: &a [*a]", "alias"),
        (b"a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (b"a:\n\tpassword: s3cret", "not tabs"),
        ("a:\u00a0s3cret\nb: c".encode(), "no-break space"),
        (b"a: {{ s3cret }}", "in quotes"),
        (b"a: b\n# caf\xe9", "Line 2 is not UTF-8"),
        (b"PK\x03\x04\x01s3cret", "control characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_past_a_limit_or_unreadable_is_refused_without_being_quoted(tmp_path, data, words):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(InputError) as refusal:
        Result(yaml_file.read(tmp_path / "f"))
    assert words in str(refusal.value) and "s3cret" not in str(refusal.value)


def outcome(make):
    """A cluster whose file Ansible reads back as it was, or None for an error that is a sentence."""
    try:
        result = make()
    except InputError as error:
        assert str(error).endswith((".", "?")), error
        return None
    assert DataLoader().load(result.file) == result.content
    return result


def damaged(seed):
    rng = random.Random(seed)
    content = copy.deepcopy(CLEAN[rng.choice(NAMES)])
    for _ in range(rng.randint(1, 3)):
        place, _ = rng.choice(list(places(content))[1:] or [(("a",), None)])
        parent = content
        for step in place[:-1]:
            parent = parent[step]
        other_place, other = rng.choice(list(places(CLEAN[rng.choice(NAMES)]))[1:])
        value = copy.deepcopy(other if rng.random() < 0.4 else rng.choice(ODD))
        if isinstance(parent, dict) and rng.random() < 0.4:
            parent[str(other_place[-1])] = value
        else:
            parent[place[-1]] = value
    return content


def check_damaged_structure(seed):
    content = damaged(seed)
    if not (result := outcome(lambda: Result(yaml.dump(content, Dumper=DUMPER)))):
        return False
    listed = {entry.setting for entry in result.report.entries}
    for place, value in places(content):
        if not isinstance(value, (dict, list)):
            steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in place]
            assert listed & {"".join(steps[: n + 1])[1:] for n in range(len(steps))}, f"{place} went unlisted"
    return True


def check_damaged_bytes(seed):
    rng = random.Random(seed)
    data = bytearray((FILES / rng.choice(NAMES)).read_bytes())
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data[at : at + rng.choice((0, 1, 1, 30))] = rng.choices(
            b" \n\t:-[]{}\"'#&*!|>%@,0a\xff\x00", k=rng.randint(0, 2)
        )
    return bool(outcome(lambda: Result(bytes(data))))


def check_random_commands(seed):
    rng = random.Random(seed)
    keys = ("setup_commands", "head_setup_commands", "head_start_ray_commands", "worker_start_ray_commands")
    words = [*WORDS.split(), "\n", *("ray start", "pip install", "conda create", "conda activate", "ray stop") * 2]
    lists = {key: [" ".join(rng.choices(words, k=rng.randint(1, 7))) for _ in range(2)] for key in keys}
    return bool(outcome(lambda: local(**lists)))


@pytest.mark.parametrize("check", [check_damaged_structure, check_damaged_bytes, check_random_commands])
def test_any_input_gives_a_cluster_or_a_clear_error(check):
    converted = []
    for seed in range(200):
        try:
            converted.append(check(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert 20 < sum(converted) < 200
