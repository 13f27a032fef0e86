import dataclasses
import json

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.kinds.tables.format import TableFormat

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
