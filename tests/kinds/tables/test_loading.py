import numpy as np
import pandas as pd
import pytest

from mcm.data.domains import MAX_PAIRS
from mcm.data.splits import split_rows
from mcm.errors import InputError
from mcm.io.table import MAX_COLUMNS
from mcm.kinds import loading, tables

A = np.random.default_rng(0).normal(size=(100, 2)) * [1, 30] + 5
B = np.random.default_rng(1).normal(size=(60, 3))


def load(a=A, b=B, pairs_a="", pairs_b="", **options):
    return loading.load(kind="vectors", a=a, b=b, pairs_a=pairs_a, pairs_b=pairs_b, **options)


@pytest.fixture
def named_a(save):
    rows = "".join(f"s{at},{x},{y}\n" for at, (x, y) in enumerate(A))
    return save("sample,x,y\n" + rows, "Lab 1.CSV")


def test_splits_tables_of_unequal_size_and_leaves_them_unchanged():
    given = A.copy()
    task, pairs = load(given)
    train, validation = split_rows(len(A), source="A", side="a")
    assert (task.name, task.kind, task.b.format.shape, pairs) == ("arrays", "vectors", (3,), None)
    np.testing.assert_array_equal(task.a.train, A[train])
    np.testing.assert_array_equal(task.a.validation, A[validation])
    np.testing.assert_array_equal(given, A)


def test_rows_in_the_same_order_are_not_held_out_together():
    task, _ = load(A, A)
    assert np.isin(task.a.validation[:, 0], task.b.validation[:, 0]).mean() < 0.5


@pytest.mark.parametrize(
    ("name", "paired", "halved"),
    [
        ("s{0}x{1}", "auto", True),
        ("s{0}x{1}", "no", False),
        ("s{0}", "auto", False),
        (None, "yes", True),
    ],
)
def test_paired_tables_are_halved_and_the_notes_say_so(save, name, paired, halved):
    lines = [f"{(name or '').format(at, at * 7)},{x},{y}\n" for at, (x, y) in enumerate(A)]
    a, b = (save("id,x,y\n" + "".join(lines[::step]), f"{step}.csv") for step in (1, -1))
    task, _ = load(*((a, b) if name else (A, A)), paired=paired)
    in_a, in_b = ({*side.train[:, 0], *side.validation[:, 0]} for side in (task.a, task.b))
    assert (len(in_a), len(in_a & in_b)) == ((50, 0) if halved else (100, 100))
    assert ("disjoint halves" in task.notes[-1]) == halved
    assert "paired" in task.notes[-1]


@pytest.mark.parametrize("paired", ["auto", "yes", "no"])
def test_one_side_is_read_whole_and_not_said_to_look_paired(save, paired):
    path = save("id,x,y\n" + "".join(f"s{at}x{at * 7},{x},{y}\n" for at, (x, y) in enumerate(A)))
    task, pairs = load(path, "", two_sided=False, paired=paired)
    whole, _ = load(path, path, paired="no")
    assert "look paired" in whole.notes[-1]
    assert (task.notes, task.a.digest, pairs) == (whole.notes[:-1], whole.a.digest, None)


def test_one_factor_scales_the_whole_table():
    variances = load()[0].a.sample(100).var(axis=0)
    assert variances.mean() == pytest.approx(1, rel=1e-5)
    assert variances[1] > 100 * variances[0]


def test_standardize_scales_each_column_and_spares_constant_ones():
    task, _ = load(np.c_[A, np.full(100, 0.1)], standardize=True)
    np.testing.assert_allclose(task.a.sample(100).var(axis=0), [1.5, 1.5, 0], rtol=1e-5)


def test_held_out_rows_change_the_digest_but_not_the_statistics():
    changed = A.copy()
    changed[split_rows(len(A), source="A", side="a")[1]] += 100
    before, after = load()[0].a, load(changed)[0].a
    assert before.format == after.format
    assert before.digest != after.digest


def test_every_kind_of_file_gives_the_same_domain(named_a, tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(A))
    np.savez(tmp_path / "a.npz", x=A, labels=np.arange(100))
    named, plain = load(named_a)[0].a, load()[0].a
    np.testing.assert_array_equal(named.train, plain.train)
    assert named.digest != plain.digest  # exports keep the names
    paths = (tmp_path / "a.npy", str(tmp_path / "a.npz"))
    assert {load(path)[0].a.digest for path in paths} == {load()[0].a.digest}


def test_name_and_notes_say_what_was_read(named_a):
    task, _ = load(named_a, named_a)
    assert task.name == "Lab_1-Lab_1"
    assert "ids in column 1 ('sample')" in task.notes[0]


def test_npz_with_several_tables_needs_a_key(tmp_path):
    np.savez(tmp_path / "a.npz", x=B, y=A)
    with pytest.raises(InputError, match=r"--config\.data\.array"):
        load(tmp_path / "a.npz")
    assert load(tmp_path / "a.npz", array="y")[0].a.digest == load()[0].a.digest


def test_pairs_match_by_id_and_name_and_leave_the_task_alone(named_a, save):
    pairs_a = save("y,id,x\n2,p,1\n4,q,3\n6,alone,5\n", "pairs_a.csv")
    pairs_b = save("q,4,5,6\np,7,8,9\n", "pairs_b.csv")
    task, pairs = load(named_a, B, pairs_a, pairs_b)
    assert pairs.inputs.tolist() == [[1, 2], [3, 4]]
    assert pairs.targets.tolist() == [[7, 8, 9], [4, 5, 6]]
    plain, _ = load(named_a)
    assert (task.notes, task.a.digest, task.b.digest) == (
        plain.notes,
        plain.a.digest,
        plain.b.digest,
    )


def test_pairs_without_ids_match_by_row_up_to_the_limit():
    rows = np.arange(2.0 * MAX_PAIRS)[:, None]
    _, pairs = load(pairs_a=rows * [1, 1], pairs_b=rows * [1, 1, 1])
    assert len(np.unique(pairs.inputs[:, 0])) == MAX_PAIRS
    np.testing.assert_array_equal(pairs.inputs[:, 0], pairs.targets[:, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": A[:10]}, "Array A has 10 items"),
        ({"b": np.full((50, 2), 0.1)}, "Array B is constant"),
        ({"a": A * 1e200}, "too large"),
        ({"a": np.r_[A, [[0, np.inf]]]}, "row 101, column 2"),
        ({"a": np.zeros((1, MAX_COLUMNS + 1))}, "over the limit"),
        ({"a": "absent.csv"}, "does not exist"),
        ({"a": __file__}, r"no table file.*\.csv"),
        ({"pairs_a": A}, "both sides"),
        ({"pairs_a": A, "pairs_b": B}, "100 and 60 rows"),
        ({"pairs_a": B, "pairs_b": B}, "training table had 2"),
        ({"id_column": "smaple"}, "neither table has"),
        ({"header": "true"}, "auto, yes, no"),
    ],
)
def test_refuses(arguments, message):
    with pytest.raises(InputError, match=message):
        load(**arguments)


def test_refuses_too_many_values(monkeypatch):
    monkeypatch.setattr(tables.rows, "MAX_CELLS", 199)
    with pytest.raises(InputError, match="over 199 values"):
        load()


def test_refuses_pickled_and_damaged_files(tmp_path, save):
    np.save(tmp_path / "objects.npy", A.astype(object))
    np.save(tmp_path / "whole.npy", A)
    cut = save((tmp_path / "whole.npy").read_bytes()[:-8], "cut.npy")
    for path in (tmp_path / "objects.npy", cut, save("", "empty.npy"), save("PK\3\4", "cut.npz")):
        with pytest.raises(InputError, match=r"damaged.*pickled"):
            load(path)


def test_trains_on_a_folder_of_parquet_parts(tmp_path):
    (folder := tmp_path / "a.parquet").mkdir()
    (folder / "_SUCCESS").touch()
    for number, part in enumerate(np.split(A, 2)):
        pd.DataFrame(part, columns=["x", "y"]).to_parquet(folder / f"part-{number}.snappy.parquet")
    side = load(a=folder)[0].a
    np.testing.assert_array_equal(np.sort(np.r_[side.train, side.validation], 0), np.sort(A, 0))
