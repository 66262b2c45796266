"""Runs the suites of `make test`, `make test-lab` and `make test-full`. One that cannot run here counts as failed."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests/support"))

import failures  # noqa: E402
import offline  # noqa: E402
from contract_targets import TARGETS  # noqa: E402

LAB = str(ROOT / "tests/lab/run")
PYTEST = [sys.executable, "-m", "pytest", "-q", "--durations=5"]
CLOUDS = ("azure", "gcp", "aws")
# CI has no time for the contract suite on every target. The others have their main scenario in it.
CONTRACTS_IN_CI = ("local", "ssh", "gcp")


def tests(lab, path):
    return [LAB, *lab.split(), "--", *PYTEST, f"tests/{path}"]


def contract(name):
    return [LAB, *TARGETS[name].lab.split(), "--", "env", f"CONTRACT_TARGET={name}", *PYTEST, "tests/contract"]


def scenario(lab, name):
    return [LAB, *lab.split(), "--", "molecule", "test", "--scenario-name", name]


# These share the testpaths of pyproject.toml, by this marker. They run with no network, and need no root.
OFFLINE = {"unit": "not providers", "providers": "providers"}
# `make test`.
QUICK = {"unit": [*PYTEST, "--numprocesses=2", "--dist=loadfile"]}
# `make test-lab`. CI runs it after `make test`, and has 50 minutes on two cores for both.
SUITES = {
    "providers": [*PYTEST, "--numprocesses=2", "--dist=worksteal", "tests/unit"],
    "packaging": [*PYTEST, "tests/packaging"],
    "onprem": scenario("--hosts 3 --firewalls", "default"),
    "hosts": tests("--hosts 3 --baked", "e2e/hosts/core"),
    **{cloud: scenario(f"--cloud {cloud} --baked", cloud) for cloud in CLOUDS},
    "azure-workers": tests("--cloud azure", "e2e/cloud/test_workers.py"),
    "driver": scenario("--hosts 2 --baked", "driver"),
    "example": scenario("--hosts 2 --baked", "example"),
    "slurm": tests("--slurm --baked", "e2e/slurm/test_two_jobs.py"),
    "kubernetes": tests("--kubernetes", "e2e/kubernetes/kuberay"),
    "aks": tests("--cloud azure --kubernetes", "e2e/kubernetes/aks"),
    "daily": tests("--hosts 3 --baked", "e2e/hosts/test_daily.py"),
    **{f"{name}-contract": contract(name) for name in CONTRACTS_IN_CI},
    "upgrade": tests("--hosts 2 --baked", "upgrade/test_on_hosts.py"),
}
# `make test-full` adds these, and the tests that are marked `full`.
MORE = {
    **{f"{name}-contract": contract(name) for name in TARGETS if name not in CONTRACTS_IN_CI},
    "conda": scenario("--hosts 2", "conda"),
    "image": scenario("--hosts 1 --baked", "image"),
    "roles": tests("--hosts 3 --baked", "e2e/hosts/test_roles.py"),
    **{f"{cloud}-bake": tests(f"--cloud {cloud}", "e2e/cloud/test_bake.py") for cloud in ("azure", "aws")},
    "services": scenario("--hosts 2 --baked", "services"),
    "sharing": tests("--hosts 2 --baked", "e2e/hosts/sharing/test_side_by_side.py"),
    "guard": tests("--hosts 3 --baked", "e2e/hosts/test_guard.py"),
    "worker-files": tests("--hosts 2 --baked", "e2e/hosts/test_collecting.py"),
    "gcp-upgrade": tests("--cloud gcp --baked", "upgrade/test_on_a_cloud.py"),
    "lab": tests("--hosts 0", "lab/test_hosts.py"),
    **{f"{cloud}-stand-in": tests(f"--cloud {cloud}", "lab/clouds") for cloud in CLOUDS},
    "aws-ray-up": tests("--cloud aws --baked", "e2e/cloud/test_ray_up_on_aws.py"),
    "azure-install": [*PYTEST, "tests/e2e/cloud/test_azure_quick_start.py"],
    **{
        f"{cloud}-new-account": tests(f"--cloud {cloud} --new-account --baked", "e2e/cloud/test_on_a_new_account.py")
        for cloud in CLOUDS
    },
    "runs": tests("--hosts 2 --baked", "e2e/hosts/test_runs.py"),
    **{f"{cloud}-runs": tests(f"--cloud {cloud} --baked", "e2e/cloud/test_run_soak.py") for cloud in CLOUDS},
    "gcp-scaling": tests("--cloud gcp --baked", "e2e/cloud/scaling"),
    "azure-scaling": tests("--cloud azure --baked", "e2e/cloud/scaling"),
    "aws-scaling": tests("--cloud aws --baked", "e2e/cloud/scaling"),
    "demand": tests("--hosts 0", "e2e/cloud/test_demand.py"),
    "gpus": tests("--hosts 2 --baked", "e2e/hosts/test_gpus.py"),
    "gpu-proof": tests("--hosts 2 --baked", "e2e/hosts/test_gpu_proof.py"),
    "slurm-gpu-proof": tests("--slurm --baked", "e2e/slurm/test_gpu_proof_on_slurm.py"),
    "azure-gpus": tests("--cloud azure --baked", "e2e/cloud/test_gpus.py"),
    "storage": tests("--hosts 3 --baked", "e2e/hosts/storage"),
    **{f"{cloud}-storage": tests(f"--cloud {cloud} --baked", "e2e/cloud/test_shared_folder.py") for cloud in CLOUDS},
    "serve": tests("--hosts 2 --baked", "e2e/hosts/serve/test_serve.py"),
    "gcp-serve": tests("--cloud gcp --baked", "e2e/cloud/test_serve.py"),
    "local-serve": tests("--hosts 0", "e2e/hosts/serve/test_on_this_machine.py"),
    "gcp-disks": tests("--cloud gcp --baked", "e2e/cloud/test_disks.py"),
    "wheel-relay": tests("--hosts 3", "e2e/hosts/test_wheel_relay.py"),
    "gcp-wheel-relay": tests("--cloud gcp", "e2e/cloud/test_wheel_relay.py"),
    "projects": tests("--hosts 2", "e2e/hosts/test_projects.py"),
    "slurm-projects": tests("--slurm", "e2e/slurm/test_requirements.py"),
    "gcp-projects": tests("--cloud gcp", "e2e/hosts/test_projects.py"),
    "conda-solver": tests("--hosts 0", "e2e/hosts/test_conda.py"),
    "containers": tests("--hosts 2", "e2e/hosts/test_containers.py"),
    "azure-environments": tests("--cloud azure", "e2e/cloud/test_environments.py"),
    "aws-moved-head": tests("--cloud aws --baked", "e2e/cloud/test_aws_moved_head.py"),
    "gcp-new-project": tests("--cloud gcp --new-account --baked", "e2e/cloud/test_gcp_new_project.py"),
    "gcp-bake": tests("--cloud gcp --baked", "e2e/cloud/test_later_bakes.py"),
    "jupyter": tests("--hosts 2 --baked", "e2e/hosts/services/test_public_jupyter.py"),
    "import-environments": tests("--hosts 3 --baked", "e2e/hosts/test_converted_environments.py"),
    "imports": tests("--hosts 2", "e2e/hosts/test_converted_clusters.py"),
    **{
        f"{cloud}-imports": tests(f"--cloud {cloud} --baked", "e2e/hosts/test_converted_clusters.py")
        for cloud in CLOUDS
    },
    **{f"{cloud}-daily": tests(f"--cloud {cloud} --baked", "e2e/cloud/test_daily.py") for cloud in CLOUDS},
    **{f"{cloud}-stopping": tests(f"--cloud {cloud} --baked", "e2e/cloud/test_stopping.py") for cloud in CLOUDS},
    **{f"{cloud}-guard": tests(f"--cloud {cloud} --baked", "e2e/cloud/test_guard.py") for cloud in CLOUDS},
    "azure-upgrade": tests("--cloud azure --baked", "upgrade/test_on_a_cloud.py"),
    **{f"{cloud}-cost": tests(f"--cloud {cloud} --baked", "e2e/cloud/test_cost.py") for cloud in CLOUDS},
    "versions": [*PYTEST, "tests/versions"],
    "slurm-sites": tests("--slurm --baked", "e2e/slurm/test_sites.py"),
    "slurm-slices": tests("--slurm --baked", "e2e/slurm/test_slices.py"),
    "rootless": tests("--hosts 2 --baked", "e2e/hosts/sharing/test_rootless.py"),
    "tenancy": tests("--hosts 2 --baked", "e2e/hosts/sharing/test_coming_and_going.py"),
    "command": tests("--hosts 2 --baked", "e2e/hosts/test_command.py"),
    "faults": tests("--hosts 2 --baked", "e2e/hosts/faults"),
    **{f"{cloud}-faults": tests(f"--cloud {cloud} --baked", "e2e/hosts/faults") for cloud in CLOUDS},
    **{f"{name}-faults": tests(TARGETS[name].lab, "e2e/schedulers") for name in ("slurm", "kubernetes")},
    "training": tests("--hosts 2 --baked --firewalls --with torch", "e2e/training/test_on_hosts.py"),
    "tutorial": tests("--hosts 2 --with torch", "e2e/training/test_tutorial.py"),
    "slurm-training": tests("--slurm --baked --with torch", "e2e/training/test_on_slurm.py"),
    "proxy": tests("--hosts 2 --baked", "e2e/hosts/test_office_proxy.py"),
    "gcp-proxy": tests("--cloud gcp --baked", "e2e/cloud/test_office_proxy.py"),
    "debian13": tests("--hosts 2 --image head=debian13 --image worker1=debian13", "e2e/hosts/test_debian13.py"),
    "soak": tests("--hosts 3 --baked", "e2e/hosts/test_soak.py"),
}


def run(name, command, full):
    """Return the outcome in words and, after a failure, the lines that give its cause."""
    if command[0] == LAB and (check := subprocess.run([LAB, "--check"], capture_output=True, text=True)).returncode:
        return f"NOT RUN: {(check.stderr or check.stdout).strip()}", []
    if name in OFFLINE and os.environ.get("CI") == "true" and not offline.namespace():
        return "NOT RUN: CI needs a network namespace, and this system allows none", []
    marks = [OFFLINE.get(name), "pytest" in command and name not in MORE and not full and "not full"]
    if any(marks):
        command = [*command, "-m", " and ".join(filter(None, marks))]
    print(f"\n=== {name} ===", flush=True)
    began = time.monotonic()
    call = offline.call if name in OFFLINE else subprocess.call
    with failures.recording() as (output, printed):
        code = call(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    outcome = f"{'FAILED' if code else 'passed'} in {time.monotonic() - began:.0f} s"
    return outcome, failures.cause(printed.decode(errors="replace")) if code else []


def main():
    known = {**QUICK, **SUITES, **MORE}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lab", action="store_true", help="every target's main scenario, and the contract suites")
    parser.add_argument("--full", action="store_true", help="every suite, and the tests that are marked `full`")
    parser.add_argument("suites", nargs="*", help=f"only these, of: {', '.join(known)}")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(known):
        parser.error(f"there is no suite named {', '.join(sorted(unknown))}")
    outcomes, causes = {}, {}
    for name in args.suites or (known if args.full else SUITES if args.lab else QUICK):
        outcomes[name], causes[name] = run(name, known[name], args.full)
        print(f"{name}: {outcomes[name]}", flush=True)
    if len(outcomes) > 1:
        print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    # These come last, since a CI service may keep only the end of a log.
    for name in filter(causes.get, causes):
        print(f"\nWhy {name} failed:", *causes[name], sep="\n")
    return not all(outcome.startswith("passed") for outcome in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
