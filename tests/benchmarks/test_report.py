"""The benchmark's arithmetic and the order of its turns."""

from benchmarks import report
from benchmarks.cases import CASES, versus


def samples(contender, *seconds):
    return [{"contender": contender, "run": run, "alive_s": each} for run, each in enumerate(seconds, 1)]


def test_a_ratio_is_of_medians_and_meets_each_limit_separately():
    measured = samples("rayfleet", 10, 50, 11) + samples("ray-up", 20, 1, 22)
    verdict = report.verdict(versus("ray-up", must=0.6, aim=0.4), measured)
    assert (verdict["value"], verdict["result"]) == (0.55, "must met, aim missed")


def test_a_failed_contender_is_named_and_meets_no_target():
    measured = [*samples("ray-up", 20, 24, 21), {"contender": "rayfleet", "run": 1, "error": "exited with 2"}]
    text = report.section(CASES["stock"], measured)
    assert "| ray-up | 21 (20 to 24) |" in text
    assert "**Failed:** rayfleet, run 1: exited with 2" in text
    assert {verdict["result"] for verdict in report.verdicts(CASES["stock"], measured)} == {"not measured"}


def test_each_run_has_every_contender_and_starts_with_another():
    case = CASES["stock"]
    runs = [[contender for run, contender in case.turns() if run == number] for number in (1, 2, 3)]
    assert all(sorted(run) == sorted(case.contenders) for run in runs)
    assert {run[0] for run in runs} == set(case.contenders)
