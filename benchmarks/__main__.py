"""python -m benchmarks: run the cases in the lab, then print the tables and write the samples."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

from . import CHECKOUT, report
from .cases import BAKED, CASES, KILLS, KUBERNETES, SLURM, Case


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parse() -> tuple[list[Case], Path]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time rayfleet in the lab.")
    option = parser.add_argument
    option("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (all by default)")
    option("--runs", type=positive, metavar="N", help="runs of each contender (the case's own number by default)")
    option("--workers", type=positive, metavar="N", help="instead of the case's own number")
    option("--boot-delay", type=float, metavar="S", help="instead of 45 s, where a cloud's VMs are timed")
    option("--link-delay", type=positive, default=0, metavar="MS", help="the round trip of the controller's link")
    option("--only", action="append", metavar="CONTENDER", help="run this contender alone; may be repeated")
    option("--output", type=Path, default=CHECKOUT / "dist/bench", metavar="FOLDER", help="for results and logs")
    given = parser.parse_args()
    cases = []
    for name in given.cases or CASES:
        if name not in CASES:
            parser.error(f"no case is named {name!r}; there are {', '.join(CASES)}")
        case = CASES[name]
        contenders = tuple(each for each in case.contenders if each in (given.only or case.contenders))
        if not contenders:
            parser.error(f"--only leaves nothing of {name}, whose contenders are {', '.join(case.contenders)}")
        delay = given.boot_delay if case.boot_delay and given.boot_delay is not None else case.boot_delay
        runs, workers = given.runs or case.runs, given.workers or case.workers
        case = dataclasses.replace(case, contenders=contenders, boot_delay=delay, runs=runs, workers=workers)
        cases.append(dataclasses.replace(case, link_ms=given.link_delay))
    return cases, given.output.resolve()


def measure(case: Case, output: Path) -> list[report.Sample]:
    samples = output / f"{case.name}.jsonl"
    samples.write_text("")
    settings = json.dumps({name: value for name, value in dataclasses.asdict(case).items() if name != "targets"})
    # `ray up` cannot copy its files through a login that prints a line.
    lab = [str(CHECKOUT / "tests/lab/run"), "--hosts=0", "--quiet-logins", *["--with=torch"] * bool(case.torch_mbits)]
    if case.cloud:
        lab += [*["--baked"] * case.baked, f"--cloud={case.cloud}", f"--boot-delay={case.boot_delay}"]
    if case.name == SLURM.name:
        lab += ["--baked", "--slurm", f"--hosts={case.workers + 2}"]
    if case.name == KUBERNETES.name:
        lab.append("--kubernetes")
    runner = [*lab, "--", "env", "PYTHONPATH=tests:tests/support", sys.executable, "-m", "benchmarks.runner", settings]
    failures = []
    apart = case.cloud and case.name not in (BAKED.name, KILLS.name)
    for turns in [[turn] for turn in case.turns()] if apart else [case.turns()]:
        if status := subprocess.call([*runner, json.dumps(turns), str(samples)], cwd=CHECKOUT):
            failures.append({"contender": "the lab", "run": turns[0][0], "error": f"exited with {status}"})
    return [*map(json.loads, samples.read_text().splitlines()), *failures]


def main() -> int:
    cases, output = parse()
    output.mkdir(parents=True, exist_ok=True)
    machine = report.machine()
    results, sections = [], [report.heading(machine)]
    print(sections[0], flush=True)
    for case in cases:
        samples = measure(case, output)
        results.append({**dataclasses.asdict(case), "targets": report.verdicts(case, samples), "samples": samples})
        sections.append(report.section(case, samples))
        print(sections[-1], flush=True)
        (output / "results.json").write_text(json.dumps({"machine": machine, "cases": results}, indent=2) + "\n")
        (output / "results.md").write_text("\n".join(sections))
    print(f"Samples and logs are in {os.path.relpath(output)}.", file=sys.stderr)
    return int(any("error" in sample for result in results for sample in result["samples"]))


if __name__ == "__main__":
    sys.exit(main())
