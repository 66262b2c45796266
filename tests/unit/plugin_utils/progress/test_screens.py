"""What a pipe gets of a long run."""

import random

from ansible_collections.rayfleet.cluster.plugins.plugin_utils._progress.screens import LineBudget


def test_a_long_run_with_long_messages_fits_25_lines_and_loses_no_word():
    chance = random.Random(17)
    for _ in range(50):
        budget, printed = LineBudget(), 1
        printed += sum(budget.admits_phase(second) for second in range(10))
        printed += sum(budget.admits_wait(second) for second in range(10, 36000, 30))
        # The plan, the fallbacks, the limits, the proof and JupyterLab.
        for _ in range(5):
            lines = [f"line{number}" for number in range(chance.choice([1, 3, 8, 500]))]
            shown = budget.fit(lines)
            assert " | ".join(shown).split(" | ") == lines
            printed += len(shown)
        assert printed <= 25


def test_a_usual_message_keeps_its_lines():
    assert LineBudget().fit(list("abcdef")) == list("abcdef")
