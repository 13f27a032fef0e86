import json
import shutil

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

import mcm
from mcm.config import resolution
from mcm.experiments.builder import Builder
from mcm.experiments.study import Study
from mcm.kinds import loading
from mcm.runtime import stopping
from mcm.runtime.stopping import HOPELESS, SETTLED, Rule

pytestmark = pytest.mark.usefixtures("blank_plots")

CANDIDATE = Rule(threshold=0.1, noise=0.001, gives_up=True)
FEW_ITEMS = Rule(threshold=0.2, noise=0.03)  # as with 40 held-out images


@pytest.mark.parametrize(
    ("rule", "scores", "reason"),
    [
        (CANDIDATE, [0.05, 0.05], ""),
        (CANDIDATE, [0.05, 0.05, 0.049], SETTLED),
        (CANDIDATE, [0.05, 0.05, 0.04], ""),
        (CANDIDATE, [0.05, 0.05, 0.08], ""),  # a passing swing is no place to end
        (FEW_ITEMS, [0.05, 0.05, 0.05, 0.05], ""),
        (FEW_ITEMS, [0.3, 0.05, 0.06, 0.048, 0.07, 0.06], SETTLED),
        (FEW_ITEMS, [0.3, 0.12, 0.10, 0.08, 0.06, 0.05], ""),
        (CANDIDATE, [0.11, 0.11, 0.11], ""),
        (CANDIDATE, [2.5, 2.5, 2.4], HOPELESS),
        (CANDIDATE, [2.5, 1.5, 1.0], ""),
        (CANDIDATE._replace(gives_up=False), [2.5, 2.5, 2.4], ""),
    ],
)
def test_the_rule(rule, scores, reason):
    assert rule.reason(scores) == reason


@hypothesis.settings(derandomize=True, max_examples=50)
@hypothesis.given(strategies.floats(0.01, 100), strategies.floats(0.3, 1))
def test_a_steady_fall_that_would_pass_is_never_given_up(first, factor):
    scores = list(first * factor ** np.arange(12))
    reasons = {CANDIDATE.reason(scores[:count]) for count in range(13)}
    assert scores[-1] > CANDIDATE.threshold or HOPELESS not in reasons


@pytest.mark.parametrize(
    ("settings", "recorded", "stops"),
    [
        ({}, None, True),
        ({"train.steps": 3000}, None, False),
        ({"train.steps": 50, "train.stop_early": True}, None, True),
        ({"experiment": "depth_sweep"}, None, False),
        ({"compare": True}, {"train": {"stop_early": True}}, False),
        ({}, {"train": {}}, False),  # as the first release recorded a run
    ],
)
def test_steps_that_were_fixed_are_run_in_full(make_config, settings, recorded, stops):
    recorded = recorded and {"config": recorded | {"experiment": "alg1"}, "origins": {}}
    run = resolution.resolve(make_config(settings), loading.builtin("squares")[0], recorded)
    assert run.config.train.stop_early is stops


@pytest.fixture
def run(tiny_run, make_config, tiny_settings, tiny_data, tmp_path):
    def run(**settings):
        brief = {"train.stop_early": True, "num_seeds": 1}
        return mcm.run(make_config(tiny_settings, tiny_data, brief, settings), tmp_path)

    return run


def _result(stage):
    return json.loads((stage / "result.json").read_text())


def test_a_settled_stage_resumes_exactly_and_is_not_taken_for_a_full_one(
    run, tiny_run, digests, tmp_path, monkeypatch
):
    monkeypatch.setattr(Rule, "reason", lambda rule, scores: SETTLED * (len(scores) == 7))
    stage, summary = tmp_path / "stages/g-k4-seed0", run()
    assert "g-k4-seed0 stopped at step 7 of 12" in " ".join(summary["notes"])
    unbroken, scores = digests(tmp_path), stopping.read(stage)
    for lost in [], ["7"]:  # killed after the last checkpoint, and before it
        (stage / "result.json").unlink()
        for step in lost:
            shutil.rmtree(stage / "checkpoints" / step)
        run(**{"train.evaluate_every": 5})
        assert (digests(tmp_path), stopping.read(stage)) == (unbroken, scores)
    in_full = run(**{"train.stop_early": False})["mapping"] + "/mapping.json"
    assert digests(tmp_path)[in_full] == digests(tiny_run[0])[in_full.replace("-in-full", "")]
    assert unbroken.items() < digests(tmp_path).items()


def test_a_hopeless_candidate_goes_on_once_it_is_chosen(
    run, tiny_run, digests, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        Rule, "reason", lambda r, scores: HOPELESS * (r.gives_up and len(scores) == 3)
    )
    stage = tmp_path / "stages/g-k4-seed0"
    for _ in range(2):
        assert not run(k1=None, depths=(4,), threshold=0.0)["succeeded"]
        assert (_result(stage)["stopped"], _result(stage)["step"]) == (HOPELESS, 3)
    run()
    assert "stopped" not in _result(stage)
    assert digests(tmp_path).items() <= digests(tiny_run[0]).items()


def test_a_record_follows_the_rule_and_h_goes_on_for_steps_that_are_given(
    run, tmp_path, monkeypatch
):
    def reason(rule, scores):
        return (SETTLED if rule.threshold > 9 else HOPELESS) * (len(scores) == 3)

    monkeypatch.setattr(Rule, "reason", reason)
    g, h = (tmp_path / "stages" / name for name in ("g-k4-seed0", "h-k6-seed0-lam3-from-k4"))
    for threshold, why in {0.0: HOPELESS, 99.0: SETTLED}.items():
        run(k1=None, depths=(4,), threshold=threshold)
        assert _result(g)["stopped"] == why
    assert _result(h)["stopped"] == SETTLED
    monkeypatch.setattr(
        Builder, "rule", lambda self, **_: self._steps_key == "train.steps" and CANDIDATE
    )
    run(threshold=99.0)
    assert "stopped" in _result(g) and "stopped" not in _result(h)


@pytest.mark.parametrize(
    ("scores", "step"), [([0.3, 0.078, 0.933], 1), ([0.3, 0.05, 0.06], 2), ([0.05, 0.06, 0.08], 1)]
)
def test_the_best_look_is_the_last_that_none_clearly_beats(scores, step):
    assert stopping.best_step(dict(enumerate(scores)), tolerance=0.02) == step


def test_a_stage_that_gets_worse_keeps_its_best_weights_also_over_a_resume(
    run, digests, tmp_path, monkeypatch
):
    seen = []

    def scores(study, mapping):
        """The sixth weights that it meets are the best."""
        kernel = mapping.weights["params"]["decode_0"]["kernel"].tobytes()
        seen.extend({kernel} - set(seen))
        value = 0.078 if seen.index(kernel) == 5 else 0.933
        return {"discrepancy": value, "relative_discrepancy": value}

    monkeypatch.setattr(Study, "held_out_scores", scores)
    stage, in_full = tmp_path / "stages/g-k4-seed0", {"train.stop_early": False}
    summary = run(**in_full)
    assert "g-k4-seed0 kept its weights of step 6" in " ".join(summary["notes"])
    assert (
        mcm.load(stage, allow_rejected=True).weights["params"]["decode_0"]["kernel"].tobytes()
        == seen[5]
    )
    assert [path.name for path in stage.glob("best/*")] == ["6.npz"]
    unbroken = digests(tmp_path)
    (stage / "result.json").unlink()
    shutil.rmtree(stage / "checkpoints/12")
    run(**in_full)
    assert digests(tmp_path) == unbroken
