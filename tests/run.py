"""`make test`: the unit tests, then all that needs the lab. Where the lab cannot run, that is said; in CI it fails."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests/support"))

from contract_targets import TARGETS  # noqa: E402

LAB = str(ROOT / "tests/lab/run")
PYTEST = [sys.executable, "-m", "pytest", "-q", "--durations=5"]
CLOUDS = ("azure", "gcp")


def tests(lab, path):
    return [LAB, *lab.split(), "--", *PYTEST, f"tests/{path}"]


def contract(name):
    return [LAB, *TARGETS[name].lab.split(), "--", "env", f"CONTRACT_TARGET={name}", *PYTEST, "tests/contract"]


def scenario(lab, name):
    return [LAB, *lab.split(), "--", "molecule", "test", "--scenario-name", name]


SUITES = {
    "unit": [*PYTEST, "--numprocesses=2", "--dist=loadfile"],
    "packaging": [*PYTEST, "tests/packaging"],
    "onprem": scenario("--hosts 3", "default"),
    "hosts": tests("--hosts 3 --baked", "e2e/hosts/core"),
    **{cloud: scenario(f"--cloud {cloud} --baked", cloud) for cloud in CLOUDS},
    "azure-workers": tests("--cloud azure", "e2e/cloud/test_workers.py"),
    "gcp-scaling": tests("--cloud gcp --baked", "e2e/cloud/scaling"),
    "driver": scenario("--hosts 2 --baked", "driver"),
    "conda": scenario("--hosts 2", "conda"),
    "image": scenario("--hosts 1 --baked", "image"),
    "roles": scenario("--hosts 2 --baked", "roles"),
    "azure-bake": tests("--cloud azure", "e2e/cloud/test_bake.py"),
    "services": scenario("--hosts 2 --baked", "services"),
    "slurm": tests("--slurm --baked", "e2e/slurm/test_two_jobs.py"),
    "sharing": tests("--hosts 2 --baked", "e2e/hosts/sharing/test_side_by_side.py"),
    "kubernetes": tests("--kubernetes", "e2e/kubernetes/kuberay"),
    "aks": tests("--cloud azure --kubernetes", "e2e/kubernetes/aks"),
    "daily": tests("--hosts 3 --baked", "e2e/hosts/test_daily.py"),
    **{f"{name}-contract": contract(name) for name in TARGETS},
    "guard": tests("--hosts 3 --baked", "e2e/hosts/test_guard.py"),
}
# CI has 50 minutes on two cores, which leaves no room for these, or for the tests that are marked `full`.
MORE = {
    "lab": tests("--hosts 0", "lab/test_hosts.py"),
    **{f"{cloud}-stand-in": tests(f"--cloud {cloud}", "lab/clouds") for cloud in CLOUDS},
    "azure-install": [*PYTEST, "tests/e2e/cloud/test_azure_quick_start.py"],
    "azure-scaling": tests("--cloud azure --baked", "e2e/cloud/scaling"),
    "demand": tests("--hosts 0", "e2e/cloud/test_demand.py"),
    "gpus": tests("--hosts 2 --baked", "e2e/hosts/test_gpus.py"),
    "azure-gpus": tests("--cloud azure --baked", "e2e/cloud/test_gpus.py"),
    "conda-solver": tests("--hosts 0", "e2e/hosts/test_conda.py"),
    "containers": tests("--hosts 2", "e2e/hosts/test_containers.py"),
    "azure-environments": tests("--cloud azure", "e2e/cloud/test_environments.py"),
    "gcp-bake": tests("--cloud gcp --baked", "e2e/cloud/test_later_bakes.py"),
    "jupyter": tests("--hosts 2 --baked", "e2e/hosts/services/test_public_jupyter.py"),
    "imports": tests("--hosts 2", "e2e/hosts/test_converted_clusters.py"),
    **{
        f"{cloud}-imports": tests(f"--cloud {cloud} --baked", "e2e/hosts/test_converted_clusters.py")
        for cloud in CLOUDS
    },
    **{f"{cloud}-daily": tests(f"--cloud {cloud} --baked", "e2e/cloud/test_daily.py") for cloud in CLOUDS},
    **{f"{cloud}-guard": tests(f"--cloud {cloud} --baked", "e2e/cloud/test_guard.py") for cloud in CLOUDS},
    "upgrade": tests("--hosts 3 --baked", "upgrade"),
    **{f"{cloud}-upgrade": tests(f"--cloud {cloud} --baked", "upgrade") for cloud in CLOUDS},
    "versions": [*PYTEST, "tests/versions"],
    "slurm-slices": tests("--slurm --baked", "e2e/slurm/test_slices.py"),
    "rootless": tests("--hosts 2 --baked", "e2e/hosts/sharing/test_rootless.py"),
    "tenancy": tests("--hosts 2 --baked", "e2e/hosts/sharing/test_coming_and_going.py"),
    "faults": tests("--hosts 2 --baked", "e2e/hosts/faults"),
    **{f"{cloud}-faults": tests(f"--cloud {cloud} --baked", "e2e/hosts/faults") for cloud in CLOUDS},
    "soak": tests("--hosts 3 --baked", "e2e/hosts/test_soak.py"),
}


def main():
    known = {**SUITES, **MORE}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="every suite, and the tests that are marked `full`")
    parser.add_argument("suites", nargs="*", help=f"only these, of: {', '.join(known)}")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(known):
        parser.error(f"there is no suite named {', '.join(sorted(unknown))}")
    lab = subprocess.run([LAB, "--check"], capture_output=True, text=True)
    outcomes = {}
    for name in args.suites or (known if args.full else SUITES):
        command = known[name]
        if command[0] == LAB and lab.returncode:
            outcomes[name] = f"skipped: {(lab.stderr or lab.stdout).strip()}"
            continue
        if name == "unit" and not lab.returncode:
            command = [LAB, "--hosts", "0", "--", *command]
        if "pytest" in command and name in SUITES and not args.full:
            command = [*command, "-m", "not full"]
        print(f"\n=== {name} ===", flush=True)
        began = time.monotonic()
        code = subprocess.call(command, cwd=ROOT, stdin=subprocess.DEVNULL)
        outcomes[name] = f"{'FAILED' if code else 'passed'} in {time.monotonic() - began:.0f} s"
        print(f"{name}: {outcomes[name]}", flush=True)
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    bad = ("FAILED", "skipped") if os.environ.get("CI") == "true" else ("FAILED",)
    return any(outcome.startswith(bad) for outcome in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
