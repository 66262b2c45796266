"""What differs between sites, with Slurm's answers as its source prints them."""

import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._slurm import commands, gpus, memory, supervisor
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.slurm import settings

CUDA, ROCR, HIP, INTEL = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"
EVERY = (CUDA, ROCR, INTEL, "GPU_DEVICE_ORDINAL")


@pytest.mark.parametrize(
    ("files", "given", "kept"),
    [
        (["dev/nvidiactl", "dev/kfd"], EVERY, {CUDA: "2,3"}),
        (["dev/kfd", "sys/module/i915"], EVERY, {ROCR: "2,3", HIP: "0,1"}),
        (["sys/module/xe"], EVERY, {INTEL: "2,3"}),
        ([], EVERY, {CUDA: "2,3"}),
        ([], [ROCR], {ROCR: "2,3", HIP: "0,1"}),
        (["dev/kfd"], [], {}),
    ],
)
def test_only_the_present_vendors_variables_stay(tmp_path, files, given, kept):
    for name in files:
        (tmp_path / name).mkdir(parents=True)
    environ = dict.fromkeys(given, "2,3")
    gpus.keep_one_vendor(environ, tmp_path)
    assert environ == kept


def test_ray_takes_amds_gpus_from_those_variables(tmp_path, monkeypatch):
    from ray._private.accelerators.amd_gpu import AMDGPUAcceleratorManager

    environ = {ROCR: "4,6"}
    monkeypatch.setattr("os.environ", environ)
    with pytest.raises(RuntimeError, match=HIP):
        AMDGPUAcceleratorManager.get_current_process_visible_accelerator_ids()
    gpus.keep_one_vendor(environ, tmp_path)
    assert AMDGPUAcceleratorManager.get_current_process_visible_accelerator_ids() == ["0", "1"]


SITE = "SelectType              = select/cons_tres\nSelectTypeParameters    = CR_CORE_MEMORY\n"
PARTITIONS = """\
PartitionName=short Default=YES OverSubscribe=NO JobDefaults=(null) DefMemPerNode=UNLIMITED
PartitionName=large Default=NO OverSubscribe=NO JobDefaults=(null) DefMemPerCPU=8000
PartitionName=whole Default=NO OverSubscribe=EXCLUSIVE JobDefaults=(null) DefMemPerNode=UNLIMITED
PartitionName=gpu Default=NO OverSubscribe=NO JobDefaults=DefMemPerGPU=64000 DefMemPerNode=UNLIMITED
"""


@pytest.mark.parametrize(
    ("default", "keys", "asked"),
    [
        ("DefMemPerCPU = 1000", {}, 4),
        ("DefMemPerNode = 512", {"cpus": 16}, 4),
        ("DefMemPerCPU = 1000", {"partition": "gpu"}, 4),
        ("DefMemPerCPU = 1000", {"memory": "2GiB"}, 2),
        ("DefMemPerCPU = 1000", {"cpus": 16}, None),
        ("DefMemPerNode = UNLIMITED", {}, None),
        ("DefMemPerCPU = 1000", {"partition": "short,large"}, None),
        ("DefMemPerCPU = 1000", {"partition": "whole"}, None),
        ("DefMemPerCPU = 1000", {"partition": "gpu", "gpus": 1}, None),
        ("DefMemPerCPU = 1000", {"options": ["--mem-per-cpu=8G"]}, None),
        ("DefMemPerCPU = 1000", {"options": ["--exclusive"]}, None),
    ],
)
def test_memory_is_asked_for_only_where_the_site_would_give_too_little(monkeypatch, default, keys, asked):
    def call(words):
        return SimpleNamespace(stdout=PARTITIONS if "partition" in words else SITE + default)

    monkeypatch.setattr(commands, "call", call)
    request = memory.with_enough(settings.parse({f"ray_slurm_{key}": value for key, value in keys.items()}))
    assert request["slurm_memory"] == (asked and asked * 2**30)


def test_one_task_that_runs_out_of_memory_does_not_end_the_step(monkeypatch):
    started = {}
    for name in ("SLURM_JOB_ID", "SLURMD_NODENAME", "SLURM_JOB_NUM_NODES"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setattr(subprocess, "Popen", lambda _, env, **__: started.update(env) or SimpleNamespace(stdout=()))
    request = {"settings": {"start_timeout": 1}, "python": "python"}
    supervisor.Supervisor(SimpleNamespace(request=lambda: request, state=dict, program="program")).start()
    assert started["SLURM_OOM_KILL_STEP"] == "0"


@pytest.mark.parametrize(
    ("state", "restarts", "reason", "held"),
    [
        ("PENDING", 1, "launch failed requeued held", True),
        ("PENDING", 1, "user env retrieval failed requeued held", True),
        ("REQUEUE_HOLD", 5, "launch failure limit exceeded requeued held", True),
        ("PENDING", 1, "JobHeldAdmin", True),
        ("PENDING", 0, "JobHeldUser", False),
        ("COMPLETING", 1, "job requeued in held state", False),
        ("PENDING", 1, "BeginTime", False),
    ],
)
def test_which_holds_end_the_wait(state, restarts, reason, held):
    [job] = commands.parse_jobs(f"7|{state}|{restarts}|N/A|N/A|N/A||{reason}|/home/a|")
    assert job.held == held
