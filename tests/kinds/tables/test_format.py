import dataclasses
import json
import re

import jax
import numpy as np
import pytest

from mcm.errors import InputError
from mcm.kinds.tables.format import TableFormat, ranges

FORMAT = TableFormat(columns=("x", "y"), mean=(1e9, -2.0), scale=0.5, column_scales=(1.0, 4.0))


def test_survives_json():
    assert TableFormat(**json.loads(json.dumps(dataclasses.asdict(FORMAT)))) == FORMAT


def test_keeps_small_differences_on_a_large_mean():
    rows = np.array([[1e9 + 0.25, 2.0]])
    encoded = FORMAT.encode(rows)
    assert encoded.dtype == np.float32
    assert encoded.tolist() == [[0.5, 2.0]]
    assert FORMAT.decode(encoded).dtype == np.float64
    assert FORMAT.decode(encoded).tolist() == rows.tolist()


def test_encodes_no_rows():
    assert FORMAT.encode(np.empty((0, 2))).shape == (0, 2)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (np.zeros((2, 3)), "3 columns, but the mapping takes 2"),
        (np.zeros(2), r"shape \(2,\)"),
        ([[0, 0], [0, np.nan]], "row 2, column 2 .* is nan"),
        ([[0, 0], [0]], "not a table of numbers"),
        ([["a", "b"]], "real numbers"),
        (np.zeros((1, 2), complex), "real numbers"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
        ([[1e300, 0]], "far outside"),
    ],
)
def test_refuses(items, message):
    with pytest.raises(InputError, match=message):
        FORMAT.encode(items)


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        ({"non_negative": (0,)}, [[3, -4, 1], [0, -1, 1], [0, 0, 0]]),
        (
            {"constant": (2,), "row_length": 10.0},
            [[6, -8, 0], [-(50**0.5)] * 2 + [0], [50**0.5] * 2 + [0]],
        ),
        ({"non_negative": (0, 1, 2), "row_sum": 12.0}, [[9, 0, 3], [0, 0, 12], [4, 4, 4]]),
    ],
)
def test_decoding_enforces_what_every_row_satisfies(constraints, expected):
    plain = TableFormat(columns=(), mean=(0.0,) * 3, scale=1.0)
    constrained = dataclasses.replace(plain, **constraints)
    outputs = np.float32([[3, -4, 1], [-1, -1, 1], [0, 0, 0]])
    np.testing.assert_allclose(constrained.decode(outputs), expected, rtol=1e-14)
    np.testing.assert_allclose(jax.jit(constrained.decode)(outputs), expected, rtol=1e-6)
    np.testing.assert_array_equal(constrained.unconstrained.decode(outputs), outputs)
    assert TableFormat(**json.loads(json.dumps(dataclasses.asdict(constrained)))) == constrained


def draw(count, seed):
    rows = np.random.default_rng(seed).normal(size=(count, 4))
    return np.c_[170 + 10 * rows[:, 0], rows[:, 1], np.exp(rows[:, 2]), rows[:, 3] > 2]


KNOWN = TableFormat(("height", "z", "income", "rare"), (0.0,) * 4, 1.0, **ranges(draw(500, 0)))


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (
            draw(50, 1) * [1, 1, 1000, 1],
            r"'income' holds .* far outside its training range of 0\.0",
        ),
        (draw(1, 1) / [100, 1, 1, 1], "'height' holds 1.7"),
        (draw(50, 1) / [1, 1000, 1, 1], "'z' reaches only 0.00"),
    ],
)
def test_remarks_on_other_units(batch, message):
    assert re.search(f"{message}.*units", KNOWN.unfamiliar(batch))


def test_remarks_on_one_wide_row_that_is_too_small():
    rows = np.random.default_rng(0).normal(size=(101, 20))
    known = TableFormat((), (0.0,) * 20, 1.0, **ranges(rows[1:]))
    assert "column 1 reaches only" in known.unfamiliar(rows[:1] / 1000)


def test_new_rows_like_the_old_are_familiar():
    batches = (draw(count, seed) for count in (0, 1, 10, 5000) for seed in range(1, 20))
    assert not any(map(KNOWN.unfamiliar, batches))
    assert dataclasses.replace(KNOWN, low=()) == KNOWN
    assert not FORMAT.unfamiliar([[1e30, 0]])
