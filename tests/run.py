"""`make test`: the unit tests, then all that needs the lab. Where the lab cannot run, that is said; in CI it fails."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAB = [str(ROOT / "tests/lab/run")]
PYTEST = [sys.executable, "-m", "pytest", "-q", "--durations=5"]
MOLECULE = ["molecule", "test", "--scenario-name"]
SUITES = {
    "unit": [*PYTEST, "tests/unit"],
    "lab": [*LAB, "--hosts", "0", "--", *PYTEST, "tests/lab/test_hosts.py"],
    "onprem": [*LAB, "--hosts", "3", "--", *MOLECULE, "default"],
    "roles": [*LAB, "--hosts", "2", "--baked", "--", *MOLECULE, "roles"],
    "hosts": [*LAB, "--hosts", "3", "--baked", "--", *PYTEST, "tests/integration"],
}
SUITES["azure"] = [*LAB, "--cloud", "azure", "--baked", "--", *MOLECULE, "azure"]
SUITES["azure-workers"] = [*LAB, "--cloud", "azure", "--", *PYTEST, "tests/on_azure"]
SUITES["azure-install"] = [*PYTEST, "tests/fresh"]
SUITES["gcp"] = [*LAB, "--cloud", "gcp", "--baked", "--", *MOLECULE, "gcp"]
SUITES |= {
    f"{cloud}-stand-in": [*LAB, "--cloud", cloud, "--", *PYTEST, "tests/lab/clouds"] for cloud in ("azure", "gcp")
}
SOAKS = {
    "soak": [*LAB, "--hosts", "3", "--baked", "--", *PYTEST, "tests/soak"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also run the long soaks")
    parser.add_argument("suites", nargs="*", help=f"only these, of: {', '.join({**SUITES, **SOAKS})}")
    args = parser.parse_args()
    names = args.suites or [*SUITES, *(SOAKS if args.full else ())]
    lab = subprocess.run([*LAB, "--check"], capture_output=True, text=True)
    outcomes = {}
    for name in names:
        command = {**SUITES, **SOAKS}[name]
        if command[0] == LAB[0] and lab.returncode:
            outcomes[name] = f"skipped: {(lab.stderr or lab.stdout).strip()}"
            continue
        if name == "unit" and not lab.returncode:
            command = [*LAB, "--hosts", "0", "--", *command]
        print(f"\n=== {name} ===", flush=True)
        began = time.monotonic()
        code = subprocess.call(command, cwd=ROOT, stdin=subprocess.DEVNULL)
        outcomes[name] = f"{'FAILED' if code else 'passed'} in {time.monotonic() - began:.0f} s"
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    bad = ("FAILED", "skipped") if os.environ.get("CI") == "true" else ("FAILED",)
    return any(outcome.startswith(bad) for outcome in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
