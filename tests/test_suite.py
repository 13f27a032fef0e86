"""The suite's scores, rivals and bookkeeping, on its quickest task."""

import json
import sys

import numpy as np
import pytest

from benchmarks.suite import __main__ as suite
from benchmarks.suite import running, scores, tasks
from mcm.evaluation import scorer


def test_the_halves_are_disjoint_and_each_covers_every_kind_and_has_traps():
    assert len(tasks.TASKS) == len(tasks.TUNING) + len(tasks.HELD_OUT) >= 30
    for half in tasks.HALVES.values():
        assert len({task.kind for task in half.values()}) == 5
        assert sum(bool(task.trap) for task in half.values()) >= 5


def test_the_scores_by_pair_average_to_those_of_mcm():
    targets, noise = np.random.default_rng(0).normal(size=(2, 50, 4))
    outputs = targets + noise
    expected = {
        scores.ERROR: scorer.score_pairs(outputs, targets)["relative_error"],
        scores.FOSCTTM: scorer.foscttm(outputs, targets)["foscttm"],
        scores.TOP1: scorer.cosine_scores(outputs, targets)["cosine_top1"],
    }
    for score, value in expected.items():
        assert score.by_pair(outputs, targets).mean() == pytest.approx(value)


def test_a_run_is_scored_beside_its_rivals_and_is_not_repeated(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["suite", "units", "--seeds=1", f"--workdir={tmp_path}"])
    monkeypatch.setattr(suite.mcm, "tune_process", lambda: None)
    suite.main()
    task, case = tasks.TASKS["units"], tmp_path / "units-0"
    found = running.outcome(task, case)
    assert (found["is_right"], found["loses"]) == (True, False)
    assert found["rivals"]["true pairs"] < found["score"] < 0.1 < found["rivals"]["doing nothing"]

    own = json.loads((case / running.OWN).read_text())
    spoilt = own | {"verdict": "trust", "by_pair": [0.5] * len(own["by_pair"])}
    (case / running.OWN).write_text(json.dumps(spoilt))
    capsys.readouterr()
    suite.main()
    printed = capsys.readouterr().out
    assert "trust (wrong)" in printed
    assert "1 of the 1 trusted mappings lose" in printed
