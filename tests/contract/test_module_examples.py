"""The EXAMPLES blocks of the modules that belong to this target, on its running cluster."""

import os

import yaml
from module_examples import IN_THE_LAB, plays
from ssh_cluster import run

# What the examples leave behind. The tunnel would hold the ports that the other tests connect to.
CLEAN_UP = {
    "ssh": {"import_playbook": "rayfleet.cluster.connect", "vars": {"ray_disconnect": True}},
    "kubernetes": {
        "hosts": "localhost",
        "gather_facts": False,
        "tasks": [{"rayfleet.cluster.kuberay_cluster": {"cluster": {"name": "research"}, "state": "absent"}}],
    },
}


def test_the_examples_run(cluster):
    name = os.environ["CONTRACT_TARGET"]
    playbook = [play for hosts, modules in IN_THE_LAB[name].items() for play in plays(modules, hosts)]
    path = cluster.folder / "examples.yml"
    path.write_text(yaml.safe_dump(playbook + ([CLEAN_UP[name]] if name in CLEAN_UP else [])))
    # A Slurm job cannot be changed, so its example asks for the time that the running one has.
    same_job = ["-e", f"ray_slurm_time={cluster.file['time']}"] if name == "slurm" else []
    done = run(["ansible-playbook", path, "-i", cluster.inventory(), *same_job])
    for play in playbook:
        assert "hosts" not in play or f"PLAY [{play['name']}] " in done.output
        assert "hosts" not in play or "no hosts matched" not in done.output.split(f"PLAY [{play['name']}] ")[1][:120]
