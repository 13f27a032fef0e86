"""Depth 0 for sets, where pooled rows do not settle it."""

import numpy as np
import pytest

from benchmarks.suite import clouds
from mcm import align
from mcm.kinds import loading
from mcm.kinds.sets import search


def errors(task, monkeypatch):
    """That of the search, its warnings, and the data. The pooled search proposes a wrong map."""
    data = clouds.draw(task, seed=0)
    columns = data["sides"][0][0].shape[1]
    wrong = align.Affine(np.eye(columns)[::-1], np.zeros(columns))
    monkeypatch.setattr(align, "search", lambda *_, **__: (wrong, wrong, 0))
    keys = ("a", "b", "anchors_a", "anchors_b")[: 4 if task.anchors else 2]
    sources = (np.fromiter(sets, object) for sets in (*data["sides"], *data["anchors"]))
    loaded, _ = loading.load(**dict(zip(keys, sources, strict=False)))
    start = search.solve(loaded, seed=0)
    layer = start.weights["a_to_b"]["params"]["affine"]["own"]
    inputs, targets = data["pairs"]
    encoded = loaded.a.format.encode([np.vstack(inputs)])
    outputs = loaded.b.format.decode(encoded @ layer["kernel"] + layer["bias"])
    return clouds.error(list(outputs), targets), start.warnings, data


def test_whole_sets_settle_what_pooled_rows_hide(monkeypatch):
    task = clouds.Task(clouds.stroke, (10, 30), (10, 30), a_side=400)
    error, warnings, _ = errors(task, monkeypatch)
    assert error < 0.02
    assert not warnings


@pytest.mark.parametrize("anchors", [0, 1])
def test_a_symmetry_is_reported_unless_an_anchor_settles_it(monkeypatch, anchors):
    task = clouds.Task(clouds.box, (10, 30), (10, 30), a_side=60, anchors=anchors)
    error, warnings, data = errors(task, monkeypatch)
    assert ["Ambiguous" in text for text in warnings] == [True] * (not anchors)
    if anchors:
        ridge, (inputs, targets) = align.ridge(*map(np.vstack, data["anchors"])), data["pairs"]
        assert error <= 1.001 * clouds.error(list(map(ridge, inputs)), targets) < 0.01


def test_anchors_whose_rows_do_not_match_are_warned_of():
    a, b = np.random.default_rng(0).exponential(size=(2, 40, 3, 1))
    task, _ = loading.load(a=a, b=b, anchors_a=a, anchors_b=b)
    assert "Unmatched anchors" in search.solve(task, seed=0).warnings[0]
