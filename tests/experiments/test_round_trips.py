import io
import types
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mcm
from mcm.data import padding
from mcm.experiments import round_trips
from mcm.experiments.study import Result
from mcm.kinds.images import pictures
from mcm.reporting import figures
from mcm.runtime.mapping import BACKWARD, FORWARD

RANDOM = np.random.default_rng(0)


def _result(depth, there=None, back=None):
    functions = {FORWARD: there, BACKWARD: back}
    mappings = {
        direction: types.SimpleNamespace(depth=depth, map_encoded=function)
        for direction, function in functions.items()
        if function
    }
    return Result(Path(), mappings, 0.0, role="g")


def _study(kind, inputs, b=None):
    """Without `b`, it maps A onto itself."""

    def draw(shown, rows):
        study.rows = rows
        return pictures.draw(figures.Panels(shown, rows, shown, None))

    b = inputs if b is None else b
    sides = {"a": types.SimpleNamespace(train=inputs), "b": types.SimpleNamespace(train=b)}
    task = types.SimpleNamespace(kind=kind, **sides)
    scorer = types.SimpleNamespace(inputs=inputs, reference=b[::-1])
    study = types.SimpleNamespace(task=task, scorer=scorer, draw=draw)
    return study


@pytest.fixture
def drawn(monkeypatch):
    """The axes of the figures that are drawn."""
    axes = []
    monkeypatch.setattr(figures, "to_png", lambda figure: axes.extend(figure.axes) or b"png")
    return axes


def test_there_is_no_section_without_both_directions():
    study = _study("images", np.zeros((3, 8, 8, 1)))
    assert round_trips.section(study, []) == []
    one_way = [_result(4, there=np.negative), _result(4, back=np.negative)]
    assert round_trips.section(study, one_way) == []


def test_a_sheet_has_each_depths_output_and_trip_back():
    def to_red(grey):
        return grey * [1, 0, 0]

    def to_grey(colour):
        return colour[..., :1] / 2

    study = _study("images", np.full((3, 8, 8, 1), 0.8))
    results = [_result(6, to_red, to_grey), _result(4, to_red), _result(4, to_red, to_grey)]
    results.append(_result(4, np.zeros_like, np.zeros_like))  # another seed
    (section,) = round_trips.section(study, results)
    assert list(study.rows) == [
        *["g, depth 4", "back from depth 4"],
        *["g, depth 6", "back from depth 6"],
    ]
    sheet = Image.open(io.BytesIO(section.picture))
    colours = [sheet.getpixel((190, 35 + 67 * row)) for row in range(3)]
    assert colours == [(204, 204, 204), (204, 0, 0), (102, 102, 102)]


@pytest.mark.parametrize(
    ("kind", "inputs", "points"),
    [
        ("vectors", RANDOM.normal(size=(30, 3)), 30),
        ("vectors", RANDOM.normal(size=(30, 1)), 30),
        ("sets", padding.pad([RANDOM.normal(size=(n, 2)) for n in (5, 9, 7, 8)]), 5),
    ],
)
def test_points_come_back_onto_their_inputs_from_a_wider_b(drawn, kind, inputs, points):
    def widen(items):
        return np.concatenate([items + 5, items**2], axis=-1)

    def narrow(items):
        return items[..., : inputs.shape[-1]] - 5

    results = [_result(0, widen, narrow), _result(1, widen, lambda items: -narrow(items))]
    assert len(round_trips.section(_study(kind, inputs, widen(inputs)), results)) == 1
    start, there, back, _, _, astray = (axis.collections[-1].get_offsets() for axis in drawn)
    assert start.shape == there.shape == (points, 2)
    np.testing.assert_allclose(back, start, atol=1e-5)
    assert np.abs(astray - start).mean() > 0.1
    assert drawn[2].get_title() == "back: circularity 0.000"
    assert float(drawn[5].get_title().split()[-1]) > 0.5


def test_a_reflection_of_a_does_not_look_like_the_identity(drawn):
    rows = RANDOM.normal(size=(30, 2))
    study = _study("vectors", rows - rows.mean(0))
    round_trips.section(study, [_result(0, np.negative, np.negative)])
    start, there, _ = (axis.collections[-1].get_offsets() for axis in drawn)
    np.testing.assert_allclose(there, -start, atol=1e-6)


@pytest.mark.slow
def test_the_dpm_search_draws_its_round_trips(make_config, tmp_path):
    np.save(tmp_path / "a.npy", RANDOM.normal(size=(200, 2)))
    keys = {"experiment": "dpm_search", "num_seeds": 1, "depths": (0,)}
    mcm.run(make_config(keys, {"data.a": tmp_path / "a.npy"}), tmp_path / "run")
    assert "Round trips" in (tmp_path / "run/report.html").read_text()
