import json

import numpy as np
import pandas as pd
import pytest

from mcm.errors import InputError
from mcm.io import formats, table
from mcm.io.table import Expected, ReadOptions

VALUES = np.random.default_rng(0).normal(size=(30, 40)).round(4)
IDS = [f"s{at}" for at in range(30)]
SPELLINGS = {
    "JSON": lambda row: json.dumps(row.tolist()),
    "pgvector": lambda row: json.dumps(row.tolist(), separators=",:"),
    "PostgreSQL": lambda row: "{" + ",".join(map(str, row)) + "}",
    "NumPy's print": str,
    "NumPy's repr": lambda row: repr(row.astype(np.float32)),
    "NumPy's scalars": lambda row: str(list(row)),
    "a batch of one": lambda row: str(row[None].tolist()),
    "tuple": lambda row: str(tuple(row.tolist())),
}


def frame(spelling="JSON", **others):
    return pd.DataFrame({"id": IDS, **others, "embedding": list(map(SPELLINGS[spelling], VALUES))})


def read(path, expected=None, **options):
    opened = formats.read(path, "table", options=ReadOptions(**options), expected=expected)
    rows = table.whole(opened)
    return rows.values.tolist(), opened.columns, rows.ids


@pytest.fixture
def save(tmp_path):
    def save(frame, **style):
        frame.to_csv(tmp_path / "a.csv", **{"index": False} | style)
        return tmp_path / "a.csv"

    return save


@pytest.mark.parametrize("delimiter", ",\t;")
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_column_of_vectors_is_the_table(spelling, delimiter, save):
    known = (VALUES.tolist(), (), IDS)
    labelled = frame(spelling, text=["a (1, 2), b"] * 30, label=[0, 1] * 15)
    assert read(save(labelled, sep=delimiter)) == known
    assert read(save(frame(spelling), sep=delimiter, header=False)) == known
    assert read(save(frame(spelling)[["embedding"]], sep=delimiter)) == (*known[:2], [])


def test_lines_of_lists_need_no_quotes(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(map(str, VALUES.tolist())))
    assert read(tmp_path / "a.txt") == (VALUES.tolist(), (), [])


def test_a_sheet_may_hold_vectors(tmp_path):
    frame().to_excel(tmp_path / "a.xlsx", index=False)
    assert read(tmp_path / "a.xlsx") == (VALUES.tolist(), (), IDS)


@pytest.mark.parametrize(
    ("cell", "row"),
    [("", 0), ("null", 29), (str([np.nan] * 40), 0), ("[1.5, 2.5]", 0), ("[0.5]", 1), ("oops", 29)],
    ids=range(6),
)
def test_a_bad_vector_is_reported_by_row(cell, row, save):
    damaged = frame()
    damaged.loc[row, "embedding"] = cell
    with pytest.raises(InputError, match=rf"row {row + 2}, column 2 \('embedding'\)"):
        read(save(damaged))
    if cell[:2] in ("", "nu", "[n"):
        values = read(save(damaged), drop_missing=True)[0]
        assert np.flatnonzero(np.isnan(values).any(1)).tolist() == [row]


def test_vectors_that_numpy_shortened_are_refused(save):
    with np.printoptions(threshold=10), pytest.raises(InputError, match=r"'\.\.\.'.*tolist"):
        read(save(frame("NumPy's print")))


def test_one_of_several_columns_of_vectors_is_asked_for(save):
    path = save(frame(box=["[1, 2, 3, 4]"] * 30))
    with pytest.raises(InputError, match=r"'box', 'embedding'.*array=box"):
        read(path)
    assert read(path, array="embedding")[0] == VALUES.tolist()
    assert read(path, ignore_columns="box")[0] == VALUES.tolist()


def test_a_range_does_not_displace_the_numbers_beside_it(save):
    ranges = [f"({x - 1}, {x + 1})" for x in VALUES[:, 0]]
    path = save(pd.DataFrame({"x": VALUES[:, 0], "range": ranges}))
    with pytest.raises(InputError, match="ignore_columns=range"):
        read(path)
    known = (VALUES[:, :1].tolist(), ("x",), [])
    assert read(path, ignore_columns="range") == known
    assert read(path, Expected(1, ("x",), "")) == known
