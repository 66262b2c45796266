"""The end of a run's log says why a suite failed."""

import runpy
import sys
from pathlib import Path

import failures

RUNNER = Path(__file__).parents[1] / "run.py"
SCENARIO = """\
  \x1b[2m│\x1b[0m fatal: [head]: FAILED! => a failure that the scenario expects
  └─ Return code: 0 ───
  \x1b[2m│\x1b[0m \x1b[31mfatal: [worker1]: FAILED! =>\x1b[0m
  │
  │     msg: It ran no task.
  └─ Return code: 2 ───
  │ fatal: [localhost]: FAILED! => the clean-up fails too
  └─ Return code: 2 ───
"""


def test_a_scenario_is_explained_by_the_failure_that_ended_it():
    found = failures.cause(SCENARIO)
    assert found == ["  │ fatal: [worker1]: FAILED! =>", "  │     msg: It ran no task."]


def test_output_without_a_report_is_explained_by_its_end():
    assert failures.cause("building\n" * 100 + "lab: no mirror\n")[-2:] == ["building", "lab: no mirror"]


def test_a_run_ends_with_the_failed_test_of_an_earlier_suite(tmp_path, monkeypatch, capsys):
    (tmp_path / "test_sum.py").write_text("def test_sum():\n    assert 1 + 1 == 3\n")
    runner = runpy.run_path(str(RUNNER))
    runner["MORE"]["bad"] = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(tmp_path)]
    runner["MORE"]["good"] = [sys.executable, "-c", "print('all is well')"]
    monkeypatch.setattr(sys, "argv", ["run.py", "bad", "good"])
    assert runner["main"]()
    log, end = capsys.readouterr().out.split("Why bad failed:")
    assert "all is well" in log
    assert "test_sum.py::test_sum" in end
    assert "good" not in end
