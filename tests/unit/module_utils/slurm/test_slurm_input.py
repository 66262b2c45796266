import subprocess

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._slurm import script
from ansible_collections.rayfleet.cluster.plugins.module_utils._slurm.spec import SlurmCluster
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.slurm import settings


def parsed(**variables):
    return settings.parse({f"ray_{name}": value for name, value in variables.items()})


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"partiton": "a"}, "Did you mean partition"),
        ({"login": None}, "login is missing"),
        ({"login": "-oProxyCommand=x"}, "login is"),
        ({"time": 14400}, "put it in quotes"),
        ({"time": "soon"}, "time is 'soon'"),
        ({"time": "0"}, "time is '0'"),
        ({"memory": 16}, "a bare number counts bytes"),
        ({"nodes": 0}, "nodes is 0"),
        ({"partition": "a\n#SBATCH --nodes=9"}, "partition is"),
        ({"account": "$(id)"}, "account is"),
        ({"modules": ["cuda; id"]}, r"modules\[0\] is"),
        ({"modules": ["cuda\nid"]}, r"modules\[0\] is"),
        ({"options": ["-N4"]}, "one long option"),
        ({"options": ["--comment=a\nb"]}, "one long option"),
        ({"options": ["--wr=id"]}, "--wrap is not yours"),
        ({"options": ["--mem=1G"]}, "Use the key memory"),
        ({"dir": "/scratch/my files"}, "no spaces"),
        ({"dir": "/scratch/" + "x" * 256}, "too long"),
        ({"scratch": "/scratch" * 101}, "too long"),
        ({"vars": {"ray_slurm_nodes": 2}}, "use the key nodes"),
    ],
)
def test_a_bad_cluster_file_is_refused_with_the_fix(keys, words):
    with pytest.raises(InputError, match=words):
        SlurmCluster.parse({"login": "me@front", **keys})


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"port": 7000}, "Each job chooses free ports"),
        ({"auth_mode": "disabled"}, "always has a token"),
        ({"max_hours": 2}, "Use the key time"),
        ({"container_image": "ray"}, "does not apply on Slurm"),
        ({"slurm_time": "2m", "slurm_notice_seconds": 120}, "The time limit is 120 s"),
        ({"slurm_cpus": 2, "num_cpus": 3}, "The job asks for 2"),
        ({"slurm_memory": "1GiB", "object_store_memory": "1GiB"}, "raise the key memory"),
        ({"start_params": {"num-cpus": 64}}, "the allocation decides"),
    ],
)
def test_a_setting_that_a_job_cannot_honour_is_refused(variables, words):
    with pytest.raises(InputError, match=words):
        parsed(**variables)


@pytest.mark.parametrize(
    ("given", "sent"),
    [(30, "0-00:30:00"), ("90", "0-01:30:00"), ("36h", "1-12:00:00"), ("1-12", "1-12:00:00"), ("10:30", "0-00:11:00")],
)
def test_a_time_means_what_it_means_to_slurm(given, sent):
    assert f"--time={sent}" in script.options(parsed(slurm_time=given))
    assert parsed(slurm_time=sent)["slurm_time"] == sent


def test_a_request_becomes_sbatchs_options():
    request = parsed(
        **{"slurm_account": "lab", "slurm_qos": "low", "slurm_nodes": "4", "slurm_memory": "16G"},
        **{"slurm_gpus": "a100:2", "slurm_options": ["--gres=nvme:1", "--mem-bind=local"], "entrypoint": "true"},
    )
    assert script.options(request) == [
        *("--job-name=ray-ray", "--ntasks-per-node=1", "--requeue", "--account=lab", "--qos=low", "--nodes=4"),
        *("--mem=16384M", "--gres=gpu:a100:2,nvme:1", "--mem-bind=local"),
    ]


def test_a_module_that_does_not_load_ends_the_job():
    lines = script.with_modules(parsed(slurm_modules=["gcc/12 cuda", "bad"]), ["echo", "started"])
    shell = 'module() { echo "$@"; [ "$2" != bad ]; }\n' + lines
    done = subprocess.run(["bash", "-c", shell], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "load gcc/12 cuda\nload bad\n")


def test_only_what_shapes_the_job_makes_it_another_job():
    def wanted(**variables):
        given = {f"ray_{name}": value for name, value in variables.items()}
        return settings.wanted(given, settings.parse(given), None)

    assert wanted(detach=True, slurm_wait_minutes=5, env_vars={}, slurm_nodes="1") == wanted()
    assert {name for name, mark in wanted(env_vars={"A": "b"}).items() if wanted()[name] != mark} == {"ray_env_vars"}
