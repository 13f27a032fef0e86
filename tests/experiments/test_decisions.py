"""The search, the choice and the verdict, on stub mappings whose behaviour is known."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pytest

import mcm
from mcm.experiments.builder import Builder
from mcm.kinds import loading
from mcm.runtime import exports
from tests.verdicts import doubts

pytestmark = pytest.mark.usefixtures("blank_plots")

DIMMING = 0.7


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Stub(mcm.Mapping):
    function: Callable = None

    def map_encoded(self, items, noise=None):
        return np.clip(self.function(items), 0, 1).astype(np.float32)


def truth(x):
    return x / DIMMING


def negative(x):
    """Matches B as well as the truth does, since half of B's images are negatives."""
    return 1 - truth(x)


def constant(x):
    return np.full_like(x, 0.5)


def diverging(x):
    raise mcm.DivergedError("it blew up")


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    """A is dimmer than B."""
    task, folder = loading.builtin("negated_shoes", size=16)[0], tmp_path_factory.mktemp("sides")
    np.save(folder / "a.npy", np.uint8(DIMMING * task.a.train[:1500]))
    np.save(folder / "b.npy", task.b.train[:1500])
    return {f"data.{side}": folder / f"{side}.npy" for side in "ab"}


@pytest.fixture
def run(sides, make_config, monkeypatch, tmp_path):
    """Each stage gives the function of the first prefix that its name has, or else the truth."""

    def run(functions, **settings):
        def train(builder, name, *, depth, seed, is_candidate=False):
            asked.append(name)
            study, task = builder.study, builder.study.task
            function = next((f for start, f in functions.items() if name.startswith(start)), truth)
            weights = {"params": {"layer": {"kernel": np.ones(1)}}}
            facts = builder.exported["a_to_b"], weights, task.a.format, task.b.format, depth, seed
            exports.save(study.directory(name) / "mapping", stub := Stub(*facts, function))
            return study.result(study.directory(name), {"a_to_b": stub})

        asked = []
        monkeypatch.setattr(Builder, "run", train)
        plain = {"ladder": "paper", "recipe": "discogan", "max_stages": 1}
        summary = mcm.run(make_config(sides, plain, settings), tmp_path)
        kinds = set(doubts(summary))
        return summary | {"asked": asked, "kinds": kinds}

    return run


def test_the_search_stops_at_the_first_depth_that_matches(run):
    summary = run({"g-k2": constant})
    assert summary["asked"] == ["g-k2-seed0", "g-k4-seed0", "h-k6-seed0-lam3-from-k4", "g-k4-seed1"]
    assert [row["role"] for row in summary["rows"][:4]] == ["candidate", "g", "h", "g_repeat"]
    assert (summary["k1"], summary["kinds"]) == (4, set())
    assert summary["mapping"].startswith("stages/h-")
    assert summary["verdict"] == "trust"


def test_if_no_depth_matches_the_simplest_that_is_about_as_near_as_any_guides_h(run):
    def dimmed(share):
        return lambda x: share * truth(x)

    near = {"g-k2": constant, "g-k4": dimmed(0.7), "g-k6": dimmed(0.72), "g-k8": constant}
    summary = run(near)
    assert summary["k1"] == 4
    assert summary["mapping"].startswith("stages/h-") and summary["verdict"] != "trust"
    assert not run(near, threshold=0.1)["succeeded"]
    assert not run({"g-": constant})["succeeded"]


@pytest.mark.parametrize(("k1", "can_be_lower"), [(2, False), (4, True)])
def test_a_lower_k1_is_advised_only_if_there_is_one(run, k1, can_be_lower):
    summary = run({f"g-k{k1}-seed1": negative}, k1=k1)
    assert "Fits disagree" in summary["kinds"]
    assert ("Lower --config.k1" in summary["next_step"]) is can_be_lower


def test_a_depth_that_diverges_is_marked_and_the_search_goes_on(run):
    summary = run({"g-k2": diverging})
    assert (summary["k1"], summary["warnings"]) == (4, ["Failed: it blew up"])


def test_a_stage_that_diverges_leaves_the_rest_of_a_sweep(run, tmp_path):
    summary = run({"g-k2": diverging}, experiment="depth_sweep", depths=(2, 4), descriptor="pca")
    assert [(r["depth"], r["seed"]) for r in summary["rows"] if r["mapping"]] == [(4, 0), (4, 1)]
    assert summary["warnings"] == ["Failed: it blew up"]
    with pytest.raises(mcm.InputError, match="no final mapping"):
        mcm.load(tmp_path)


def test_an_h_that_matches_worse_is_not_the_final_mapping(run, tmp_path):
    summary = run({"h": lambda x: 0.8 * truth(x)}, k1=4, threshold=50.0)
    assert summary["mapping"] == "stages/g-k4-seed0/mapping"
    assert mcm.load(tmp_path).depth == 4


def test_a_negative_that_matches_b_is_called_rewriting_and_the_truth_is_not(run):
    summary = run({"": negative}, k1=4)
    assert (summary["verdict"], summary["kinds"]) == ("reject", {"Rewriting"})
    assert run({"": truth}, k1=4)["kinds"] == set()


def test_constant_outputs_are_rejected(run):
    summary = run({"": constant}, k1=4)
    assert (summary["verdict"], "Poor match" in summary["kinds"]) == ("reject", True)


def test_a_loose_threshold_does_not_loosen_the_verdict(run):
    summary = run({"": lambda x: 0.5 * truth(x) + 0.5 * x.mean()}, threshold=50.0)
    assert (summary["k1"], summary["verdict"]) == (2, "reject")
    assert "Poor match" in summary["kinds"]


def test_a_faint_checkerboard_is_seen(run):
    def blotchy(x):
        return truth(x) + 0.06 * (np.indices(x.shape[1:]).sum(0) % 2 - 0.5)

    summary = run({"": blotchy}, k1=4)
    assert {"Poor match"} == summary["kinds"]
    assert summary["verdict"] == "reject"


def test_one_seed_is_not_enough_for_trust(run):
    summary = run({}, k1=4, num_seeds=1)
    assert (summary["verdict"], summary["kinds"]) == ("check", {"Not repeated"})


def test_seeds_that_find_other_maps_disagree(run):
    assert run({"g-k4-seed1": negative}, k1=4)["kinds"] == {"Fits disagree"}


def test_a_comparison_ends_in_the_shallowest_matching_h_at_its_largest_lambda(run):
    keys = {"compare": True, "k1": 4, "num_seeds": 1, "descriptor": "pca", "sweep.lam": (1, 2, 9)}
    summary = run({"h-k6": constant, "h-k8-seed0-lam9": constant}, **keys)
    assert summary["mapping"] == "stages/h-k8-seed0-lam2-from-k4/mapping"
