"""What reading for the full ladder adds, and anchors."""

import collections

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.io import table
from mcm.kinds.kind import Sources
from mcm.kinds.tables import loading, outliers
from mcm.kinds.tables.loading import TableOptions
from mcm.kinds.tables.rows import read_sample
from mcm.runtime.run_directory import identity

A = np.random.default_rng(0).normal(size=(300, 3)) * [0.1, 30, 1] + [0, 170, 0]
B = np.random.default_rng(1).normal(size=(200, 2))


def load(a=A, b=B, *, native=True, pairs=None, anchors=None, **options):
    sources = Sources(a, b, pairs, anchors=anchors)
    return loading.load_sides(sources, TableOptions(**options), native=native)[0]


def text(rows, ids, header="id,x,y,z"):
    lines = (",".join([name, *map(str, row)]) for name, row in zip(ids, rows, strict=True))
    return "\n".join([header, *lines])


def all_rows(domain):
    return np.concatenate([domain.train, domain.validation])


def test_both_ladders_read_the_same_data_and_scale_it_differently():
    a = np.c_[A, np.full(len(A), 7.0)]
    full, paper = load(a), load(a, native=False)
    assert (full.for_full_ladder, paper.for_full_ladder) == (True, False)
    assert identity(full) == identity(paper)
    np.testing.assert_array_equal(full.a.train, paper.a.train)
    np.testing.assert_allclose(full.a.sample(1000).std(axis=0), [1.1547] * 3 + [0], rtol=1e-4)
    assert full.a.format.column_scales[3] == pytest.approx(full.a.train[:, 2].std())
    assert paper.a.format == paper.a.format.unconstrained
    assert paper.a.format.column_scales == ()


@pytest.mark.parametrize("native", [False, True])
def test_names_a_wild_cell_and_replaces_it_only_for_the_full_ladder(native, save):
    a = A.copy()
    a[7, 1] = 9999
    path = save(text(a, (f"s{row}" for row in range(len(a)))))
    task = load(path, native=native)
    assert task.notes[-1].startswith("Outliers: table.csv has 1 cell")
    assert "row 9, column 'y'." in task.notes[-1]
    assert task.a.digest == load(path, native=not native).a.digest
    a[7, 1] = np.sort(a[:, 1])[150] if native else 9999
    np.testing.assert_array_equal(np.sort(all_rows(task.a), axis=0), np.sort(a, axis=0))


def test_finds_sentinels_and_slips_of_several_sizes():
    a = A.copy()
    a[:6, 1], a[10, 1], a[20, 0], a[30, 2] = -999, 1e30, 1e200, -50
    wild = outliers.find(a)
    assert np.c_[wild.rows, wild.columns].tolist() == np.argwhere(a != A).tolist()
    task = load(a)
    assert "row 1, column 2; row 2" in task.notes[-1]
    assert "and 6 more" in task.notes[-1]
    np.testing.assert_allclose(task.a.format.column_scales, [0.1, 30, 1], rtol=0.15)


def test_heavy_tails_sparse_columns_and_rare_groups_are_not_wild():
    draw, shape = np.random.default_rng(0), (1000, 20)
    rare = draw.random(shape) < 0.015
    columns = [
        draw.standard_t(4, shape),
        draw.lognormal(0, 2, shape),
        draw.negative_binomial(0.05, 0.05, shape),
        rare,
        rare * draw.lognormal(0, 1, shape),
        rare * 12 + draw.normal(size=shape),
    ]
    assert not len(outliers.find(np.hstack(columns)).rows)


SHARES = np.random.default_rng(2).dirichlet(np.full(5, 0.5), 200)
UNIT = np.random.default_rng(3).normal(size=(200, 30))
UNIT /= np.linalg.norm(UNIT, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("b", "length", "total"),
    [
        (UNIT.astype(np.float16), 1, 0),
        (UNIT.round(2), 1, 0),
        (np.r_[UNIT, [[9999, *UNIT[0, 1:]]]], 1, 0),
        (SHARES, 0, 1),
        (np.c_[(100 * SHARES).round(), np.full(200, 3)], 0, 100),
        (B + 1e4, 0, 0),
        (B[:, :1] + 1e4, 0, 0),
        (np.r_[UNIT, 2 * UNIT[:1]], 0, 0),
    ],
)
def test_finds_a_constant_length_or_sum(b, length, total):
    found = load(b=b).b.format
    assert (found.row_length, found.row_sum) == (length, total)
    assert found.non_negative == (tuple(range(b.shape[1])) if total else ())


@pytest.mark.parametrize("native", [False, True])
def test_anchors_are_matched_by_id_and_by_column_name(native, save):
    a = save(text(A, (f"s{row}" for row in range(len(A)))), "a.csv")
    known_a = save(text(A[:3, ::-1], "pqr", "id,z,y,x"), "known_a.csv")
    known_b = save(text(B[:3], "rxp", "id,u,v"), "known_b.csv")
    task = load(a, native=native, anchors=(known_a, known_b), pairs=(A[:4], B[[2, 1, 3, 4]]))
    np.testing.assert_array_equal(task.anchors.a, A[[0, 2]])
    np.testing.assert_array_equal(task.anchors.b, B[[2, 0]])
    assert task.notes[-2] == "Anchors: 2 known pairs, matched by id."
    assert "include 1 of the 4 true pairs" in task.notes[-1]


def test_an_anchor_with_a_wild_cell_is_left_out():
    known = np.array([[0, 9999], [1, 1]])
    task = load(anchors=(A[:2], known))
    assert task.anchors.b.tolist() == [[1, 1]]
    assert "anchors_b has 1 cell" in task.notes[-1]
    with pytest.raises(InputError, match=r"No anchor is left.*row 1, column 2"):
        load(anchors=(A[:1], known[:1]))
    with pytest.raises(InputError, match="2 and 1 rows"):
        load(anchors=(A[:2], B[:1]))


def test_a_sample_is_uniform_and_the_same_from_any_source(tmp_path, save, monkeypatch):
    def sample(source, seed=0):
        return read_sample(loading.open_table(source, TableOptions()), 30, seed=seed)

    counts = collections.Counter(at // 100 for seed in range(50) for at in sample(A, seed).places)
    assert all(abs(counts[third] - 500) < 60 for third in range(3))
    expected = sample(A).places
    monkeypatch.setattr(table, "_CELLS_PER_CHUNK", 20)
    np.save(tmp_path / "a.npy", np.asfortranarray(A))
    for source in (tmp_path / "a.npy", A, save(text(A, (f"s{row}" for row in range(len(A)))))):
        rows = sample(source)
        assert rows.total == len(A)
        np.testing.assert_array_equal(rows.values, A[expected])
    assert rows.ids == [f"s{row}" for row in expected]
    assert rows.lines.tolist() == (expected + 2).tolist()


def test_reading_keeps_the_edits_in_a_private_memory_map(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_CELLS_PER_CHUNK", 20)
    np.save(tmp_path / "a.npy", A)
    edited = np.load(tmp_path / "a.npy", mmap_mode="c")
    edited += 1
    assert load(edited).a.digest == load(A + 1).a.digest


@pytest.mark.parametrize("by_id", [False, True])
def test_samples_of_paired_tables_share_no_item(by_id, save, monkeypatch):
    monkeypatch.setattr(loading, "sample_size", lambda width: 100)
    sides, options = (A, A), {"paired": "yes"}
    if by_id:
        ids = [f"s{row * 17}" for row in range(len(A))]
        sides, options = (save(text(A, ids)), save(text(A[::-1], ids[::-1]), "b.csv")), {}
    task = load(*sides, **options)
    a, b = (set(all_rows(side)[:, 0]) for side in (task.a, task.b))
    assert a.isdisjoint(b)
    assert 70 < len(a) <= 100
    assert "A has 300 rows, of which a random 100 were read." in task.notes
    with pytest.raises(InputError, match="300 and 200 rows"):
        load(paired="yes")
