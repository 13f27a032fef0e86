import numpy as np
import pytest

from mcm.errors import InputError
from mcm.io import table
from mcm.kinds.tables.loading import TableOptions, open_table

ITEMS = np.random.default_rng(0).normal([60, 75, 170], [10, 9, 6], (40, 3)).round(1)
IDS = [f"s{at}" for at in range(40)]
STATISTICS = {
    "sum": ITEMS.sum(0),
    "mean": ITEMS.mean(0),
    "median": np.median(ITEMS, axis=0),
    "count": [40, 40, 40],
    "minimum": ITEMS.min(0),
    "maximum": ITEMS.max(0),
    "standard deviation": ITEMS.std(0, ddof=1),
    "standard error": ITEMS.std(0, ddof=1) / 40**0.5,
}


@pytest.fixture
def read(tmp_path):
    def read(rows, ids=()):
        lines = [",".join(f"{value:.8g}" for value in np.round(row, 2)) for row in rows]
        names = ",".join(f"x{at}" for at in range(len(rows[0])))
        if ids:
            names, lines = f"name,{names}", list(map("{},{}".format, ids, lines))
        (tmp_path / "a.csv").write_text("\n".join([names, *lines]))
        options = TableOptions(id_column="name" if ids else "none")
        return table.whole(open_table(tmp_path / "a.csv", options)).values

    return read


@pytest.mark.parametrize(
    ("name", "statistic"),
    [
        ("Min", "minimum"),
        ("MAX:", "maximum"),
        ("SD", "standard deviation"),
        ("s.e.m.", "standard error"),
        ("N", "count"),
        ("Среднее", "mean"),
        ("最大", "maximum"),
        ("", "mean"),
        ("s40", "mean"),
    ],
)
def test_a_summary_is_told_by_its_values(name, statistic, read):
    with pytest.raises(InputError, match=f"row 42 .*summary.*their {statistic}"):
        read([*ITEMS, STATISTICS[statistic]], [*IDS, name])
    with pytest.raises(InputError, match=f"row 2 .*summary.*their {statistic}"):
        read([STATISTICS[statistic], *ITEMS], [name, *IDS])


@pytest.mark.parametrize("statistic", ["sum", "mean", "standard deviation"])
def test_a_summary_needs_no_name(statistic, read, monkeypatch):
    monkeypatch.setattr(table, "_CELLS_PER_CHUNK", 3)
    with pytest.raises(InputError, match=r"row 42 .*summary"):
        read([*ITEMS, STATISTICS[statistic]])


def test_a_row_without_an_id_may_hold_means_in_whole_numbers(read):
    with pytest.raises(InputError, match=r"row 42 .*their mean"):
        read([*ITEMS, STATISTICS["mean"].round()], [*IDS, ""])


def test_a_summary_is_found_below_a_row_of_another_kind(read):
    rows = [*ITEMS, [0.17, 0.12, 0.04], STATISTICS["standard deviation"]]
    with pytest.raises(InputError, match=r"row 43 \('SD'\)"):
        read(rows, [*IDS, "CV", "SD"])


@pytest.mark.parametrize("name", ["Total", "Mittelwert", "Maximum"])
def test_some_names_mean_a_summary_whatever_it_holds(name, read):
    with pytest.raises(InputError, match=r"row 42 .* summary.*rename"):
        read([*ITEMS, [1, 2, 3]], [*IDS, name])


def test_items_may_be_named_like_statistics(read):
    rows = np.vstack([ITEMS, [99, 120, 205]])  # Max is the largest in every column.
    assert read(rows, [*IDS[:37], "Min", "SD", "N", "Max"]).tolist() == rows.tolist()


def test_ordinary_rows_are_no_summaries(read):
    random = np.random.default_rng(0)
    for count, width in [(8, 2), (30, 1), (30, 3), (200, 2), (200, 30)] * 4:
        shape = (count, width)
        sparse = random.poisson(0.2, shape)
        tables = [
            random.normal(50, 10, shape),
            np.sort(random.lognormal(0, 2, shape), axis=0),
            np.clip(3 + random.normal(0, 1, (count, 1)) + random.normal(0, 0.3, shape), 1, 5) // 1,
            (sparse - sparse.mean(0)) / (sparse.std(0) + 0.1),
            np.vstack([random.normal(0, 100, shape), np.zeros(width)]),
            np.broadcast_to(np.arange(count)[:, None], shape) + np.arange(width) * 0.5,
        ]
        for rows in tables:
            np.testing.assert_array_equal(read(rows), rows.round(2))
