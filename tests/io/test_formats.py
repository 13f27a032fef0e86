"""Each format is written by its own library, mapped, and read back by that library."""

import datetime
import gzip
import sys

import anndata
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import safetensors.numpy
from scipy import io, sparse

import mcm
from mcm.errors import InputError
from mcm.kinds import loading
from mcm.kinds.kind import Mapper
from mcm.kinds.tables import KIND

VALUES = (1 + np.random.default_rng(0).gamma(2, size=(60, 3))).round(3)
NAMES, IDS = ["alb", "crp", "ldl"], [f"s{7 * at}" for at in range(60)]
PLAIN = pd.DataFrame(VALUES, columns=NAMES)
FRAME = PLAIN.assign(day=datetime.datetime(2020, 1, 2), site="+north")
FRAME.insert(0, "sample_id", range(700, 100, -10))
IGNORED = {"ignore_columns": "day,site"}


def domain(source, **options):
    return loading.load(a=source, b=source, paired="no", **options)[0].a


def doubled(path, output=None, flags=(), **options):
    """Trains on the file, and maps it with a function that doubles."""
    trained, output = domain(path, **options).format, output or path.with_name(f"out-{path.name}")
    KIND.map_files(Mapper(lambda rows: 2 * rows, trained, trained), path, output, **dict(flags))
    return output


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz", "a.CSV.BZ2", "a.csv.xz"])
def test_ids_and_other_columns_come_back_in_the_same_format(name, tmp_path):
    path = tmp_path / name
    kind = {".parquet": "parquet", ".xlsx": "excel"}.get(path.suffix, "csv")
    getattr(FRAME, f"to_{kind}")(path, index=False)
    assert domain(path, **IGNORED).digest == domain(PLAIN).digest
    before, after = (getattr(pd, f"read_{kind}")(each) for each in (path, doubled(path, **IGNORED)))
    before[NAMES] *= 2
    pd.testing.assert_frame_equal(after, before)


@pytest.mark.parametrize("index", [IDS, pd.Index(range(60, 0, -1), name="cell"), range(5, 65)])
def test_parquet_keeps_an_index(index, tmp_path):
    frame = PLAIN.set_axis(index)
    frame.to_parquet(path := tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(doubled(path)), 2 * frame)


def test_a_column_of_whole_vectors_is_the_table(tmp_path):
    frame = pl.DataFrame({"text": IDS, "year": [2020] * 60, "embedding": VALUES.tolist()})
    frame.write_parquet(path := tmp_path / "a.parquet")
    assert domain(path).digest == domain(VALUES).digest
    found = pl.read_parquet(doubled(path))
    assert found["embedding"].to_list() == (2 * VALUES).tolist()
    assert found.drop("embedding").equals(frame.drop("embedding"))


def test_a_workbook_with_titles_and_several_sheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame([[1, 2]]).to_excel(book, sheet_name="notes")
        PLAIN.set_axis([f"={name}" for name in IDS]).to_excel(book, sheet_name="lab", startrow=2)
        book.sheets["lab"]["A1"] = "Results"
        for cell in book.sheets["lab"]["A"]:
            cell.data_type = "s"
    with pytest.raises(InputError, match=r"several sheets.*--config\.data\.array=notes"):
        domain(path)
    sheet = openpyxl.load_workbook(doubled(path, array="lab"))["lab"]
    assert [cell.value for cell in sheet[4]] == ["=s0", *(2 * VALUES[0])]
    assert (sheet["A1"].value, sheet["A4"].data_type) == ("Results", "s")


@pytest.mark.parametrize("part", ["", "counts", "X_lsi,X_pca"])
def test_anndata_keeps_its_annotations(part, tmp_path):
    obs = pd.DataFrame({"type": pd.Categorical(["T", "B"] * 30)}, index=IDS)
    parts = {"layers": {"counts": sparse.csc_matrix(3 * VALUES)}, "obsm": {"X_pca": VALUES[:, :2]}}
    data = anndata.AnnData(sparse.csr_matrix(VALUES), obs=obs, uns={"lab": "north"}, **parts)
    data.var_names = NAMES
    data.write_h5ad(path := tmp_path / "a.h5ad")
    found = anndata.read_h5ad(doubled(path, array=part))
    pd.testing.assert_frame_equal(found.obs, obs)
    assert (list(found.var_names), found.uns["lab"]) == (NAMES, "north")
    firsts = found.X[0, 0], found.layers["counts"][0, 0] / 3, found.obsm["X_pca"][0, 0]
    np.testing.assert_allclose(
        firsts / VALUES[0, 0], [1 + (part == each) for each in ("", "counts", "X_lsi,X_pca")]
    )
    with pytest.raises(InputError, match=r"no 'X_umap', but has 'X', 'counts', 'X_pca'"):
        domain(path, array="X_umap")


def test_bare_matrices(tmp_path):
    io.mmwrite(tmp_path / "a.mtx", sparse.coo_array(VALUES))
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress((tmp_path / "a.mtx").read_bytes()))
    sparse.save_npz(tmp_path / "a.npz", sparse.csc_matrix(VALUES))
    for name, read in (("a.mtx", io.mmread), ("a.mtx.gz", io.mmread), ("a.npz", sparse.load_npz)):
        np.testing.assert_array_equal(read(doubled(tmp_path / name)).toarray(), 2 * VALUES)


def test_safetensors_in_bfloat16_keep_their_other_tensors(tmp_path):
    tensors = {"vectors": VALUES.astype(ml_dtypes.bfloat16), "labels": np.arange(60)}
    safetensors.numpy.save_file(tensors, path := tmp_path / "a.safetensors")
    found = safetensors.numpy.load_file(doubled(path))
    np.testing.assert_array_equal(found["vectors"], 2 * tensors["vectors"].astype(float))
    np.testing.assert_array_equal(found["labels"], tensors["labels"])


@pytest.mark.parametrize(
    ("name", "counts"), [("a.vec", "60 3\n"), ("a.txt", "60 3\n"), ("a.txt", "")]
)
def test_word_vectors_keep_every_word(name, counts, tmp_path):
    words = ["the", ",", '"', "#", ";", "1990", "-", "null", "=", "'s", "é", "'-"]
    words += [*(f"x{chr(ord('a') + at % 26) * (1 + at // 26)}" for at in range(47)), "total"]

    def lines(values, end):
        rows = zip(words, values.tolist(), strict=True)
        return counts + "".join(f"{word} {' '.join(map(str, row))}{end}" for word, row in rows)

    (tmp_path / name).write_text(lines(VALUES, " \n"))
    assert doubled(tmp_path / name).read_text() == lines(2 * VALUES, "\n")


@pytest.mark.parametrize(
    "name", ["a.parquet", "a.xlsx", "a.h5ad", "a.mtx", "a.safetensors", "a.csv.gz"]
)
def test_a_damaged_file_is_named(name, tmp_path):
    (tmp_path / name).write_bytes(gzip.compress(VALUES.tobytes())[:99])
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        domain(tmp_path / name)


def test_a_missing_library_is_named_with_its_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    (tmp_path / "a.h5ad").touch()
    with pytest.raises(InputError, match=r"need anndata.*pip install '\.\[formats\]'"):
        domain(tmp_path / "a.h5ad")


def test_a_table_with_an_item_in_each_column(tmp_path):
    genes = pd.DataFrame(np.tile(VALUES, 15), IDS, [f"gene{at}x" for at in range(45)])
    genes.T.to_csv(path := tmp_path / "a.csv")
    genes.T.add_prefix("b").to_csv(other := tmp_path / "b.csv")
    assert "--config.data.transpose=yes" in " ".join(
        loading.load(a=path, b=other, measured="all")[0].notes
    )
    task, _ = loading.load(a=path, b=genes.add_prefix("b", axis=0), transpose="a")
    assert (task.a.digest, task.b.format.columns) == (domain(genes).digest, tuple(genes))
    found = pd.read_csv(doubled(path, transpose="yes"), index_col=0).rename_axis(None)
    pd.testing.assert_frame_equal(found, 2 * genes.T)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx", "a.npy"])
def test_incomplete_rows_are_dropped_on_request_and_counted(name, tmp_path, caplog):
    frame, path = PLAIN.copy(), tmp_path / name
    frame.iloc[[3, 9], 1] = np.nan
    writers = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
    writers.get(path.suffix, lambda path: np.save(path, frame))(path)
    with pytest.raises(InputError, match=r"--config\.data\.drop_missing=True"):
        domain(path)
    task, _ = loading.load(a=path, b=VALUES, drop_missing=True, native=True)
    assert any("2 of the 60 rows" in note for note in task.notes)
    doubled(
        path, tmp_path / "out.npy", {"drop_missing": True, "keep_columns": False}, drop_missing=True
    )
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), 2 * frame.dropna())
    assert "2 of the 60 rows" in caplog.text


@pytest.fixture(scope="module")
def mapping(tmp_path_factory):
    b = (2 * PLAIN + 1).assign(sample_id=range(60))
    return mcm.fit(FRAME, b, workdir=tmp_path_factory.mktemp("frames"), data=IGNORED)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_frame_is_mapped_by_its_names_and_keeps_its_labels(mapping, library):
    given = library(FRAME[FRAME.columns[::-1]].set_axis(IDS))
    found = mapping(given)
    assert (type(found), list(found.columns)) == (type(given), list(given.columns))
    assert list(found["sample_id"]) == list(FRAME["sample_id"])
    assert list(getattr(found, "index", IDS)) == IDS
    np.testing.assert_allclose(found[NAMES].to_numpy(), 2 * VALUES + 1, atol=0.4)
    np.testing.assert_array_equal(found[NAMES].to_numpy(), mapping(VALUES))
    np.testing.assert_array_equal(mapping.uncertainty(given), mapping.uncertainty(VALUES))
    with pytest.raises(InputError, match="lacks 'crp'"):
        mapping(library(FRAME.drop(columns="crp")))


def test_other_objects_are_mapped(mapping):
    data = anndata.AnnData(PLAIN[NAMES[::-1]].set_axis(IDS), obs=pd.DataFrame({"n": 1}, IDS))
    found = mapping(data)
    assert (list(found.var_names), list(found.obs_names), list(found.obs)) == (
        NAMES[::-1],
        IDS,
        ["n"],
    )
    for outputs in (
        found.X[:, ::-1],
        mapping(sparse.coo_array(VALUES)),
        mapping(pd.DataFrame(VALUES)),
    ):
        np.testing.assert_array_equal(outputs, mapping(VALUES))
    np.testing.assert_allclose(mapping(jnp.bfloat16(VALUES)), mapping(VALUES), rtol=0.01)
    assert mcm.match(mapping, data, found, k=1).ids[:, 0].tolist() == IDS


def test_a_run_that_took_frames_for_arrays_resumes(tmp_path):
    first = mcm.fit(VALUES, 2 * VALUES + 1, workdir=tmp_path, data={"as_stored": True})
    again = mcm.fit(PLAIN, 2 * PLAIN + 1, workdir=tmp_path)
    np.testing.assert_array_equal(again(PLAIN), first(VALUES))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (PLAIN.assign(kind="cat"), r"'kind'.*text column.*ignore_columns=kind"),
        (PLAIN.set_axis(["a", "b", "a"], axis=1), "repeats a column's name"),
        (PLAIN.assign(crp=[*VALUES[1:, 1], "<5"]), r"row 60, column 2 \('crp'\) is '<5'"),
        (PLAIN.assign(crp=pd.array([None, *range(59)], "Int64")), r"row 1, column 2"),
        (PLAIN[:0], "0 items"),
    ],
)
def test_a_bad_frame_is_refused_with_the_cause(frame, message):
    with pytest.raises(InputError, match=message):
        domain(frame)


def test_a_column_of_vectors_does_not_displace_the_trained_columns(mapping):
    found = mapping(PLAIN.assign(embedding=list(-VALUES)))
    np.testing.assert_array_equal(found[NAMES], mapping(VALUES))
    np.testing.assert_array_equal(list(found["embedding"]), -VALUES)


def test_one_of_several_columns_of_vectors_is_asked_for():
    frame = pl.DataFrame({"title": -VALUES, "body": VALUES})
    with pytest.raises(InputError, match=r"--config\.data\.array=title"):
        domain(frame)
    assert domain(frame, array="body").digest == domain(VALUES).digest


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_product([list("abcdef"), range(10)], names=["site", "visit"]),
        pd.MultiIndex.from_product([range(6), range(10)]),
        pd.RangeIndex(100, 220, 2, name="patient"),
    ],
)
def test_any_index_in_parquet_gives_the_ids_and_no_values(index, tmp_path):
    frame = PLAIN.set_axis(index)
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert domain(path).digest == domain(PLAIN).digest
    pd.testing.assert_frame_equal(pd.read_parquet(doubled(path)), 2 * frame)
    assert list(np.load(doubled(path, tmp_path / "a.npz"))["ids"]) == list(map(str, index))


def test_an_unnamed_index_gets_a_name_in_other_formats(tmp_path):
    PLAIN.iloc[[*range(1, 60), 0]].to_parquet(path := tmp_path / "a.parquet")
    assert list(pd.read_csv(doubled(path, tmp_path / "a.csv.gz"))) == [*NAMES, "index"]
    assert anndata.read_h5ad(doubled(path, tmp_path / "a.h5ad")).obs["index"].iloc[0] == 1


@pytest.mark.parametrize(("name", "counts"), [("a.txt", "60 3\n"), ("a.vec", "")])
def test_words_that_are_all_numbers_are_no_values(name, counts, tmp_path):
    rows = (f"{7 * at % 60} {x} {y} {z}\n" for at, (x, y, z) in enumerate(VALUES))
    (tmp_path / name).write_text(counts + "".join(rows))
    assert domain(tmp_path / name).digest == domain(VALUES).digest


def test_a_sheet_keeps_names_that_are_numbers(tmp_path):
    pd.DataFrame(VALUES, IDS, [400.125, 400.25, 400.375]).to_excel(path := tmp_path / "a.xlsx")
    assert domain(path).format.columns == ("400.125", "400.25", "400.375")


def test_anndata_with_more_columns_in_another_order_keeps_what_describes_them(mapping):
    data = anndata.AnnData(PLAIN.assign(hdl=1.0).iloc[:, ::-1].set_axis(IDS))
    data.var["place"], data.layers["raw"] = range(4), data.X
    found = mapping(data)
    assert list(found.var["place"]) == [0, 1, 2, 3]
    np.testing.assert_array_equal(found.layers["raw"], data.X)
    np.testing.assert_array_equal(found.X[:, ::-1], np.c_[mapping(VALUES), np.ones(60)])


def test_tables_without_values_are_refused(mapping, tmp_path):
    book = openpyxl.Workbook()
    book.create_chartsheet().add_chart(openpyxl.chart.BarChart())
    book.remove(book.active)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="no sheet of cells"):
        domain(tmp_path / "a.xlsx")
    (tmp_path / "a.csv").write_text("id\n1\n2\n")
    with pytest.raises(InputError, match=r"a\.csv"):
        domain(tmp_path / "a.csv", transpose="yes")
    with pytest.raises(InputError, match="shape"):
        mapping(pd.DataFrame())


def test_a_trained_column_can_also_give_the_ids(tmp_path):
    PLAIN.assign(alb=range(60)).to_csv(path := tmp_path / "a.csv", index=False)
    found = pd.read_csv(doubled(path, flags={"id_column": "alb"}, id_column="none"))
    assert found[["alb_id", "alb"]].to_numpy()[7].tolist() == [7, 14]


def test_the_first_word_after_the_counts_is_no_header(tmp_path):
    rows = zip(["patient", *IDS[1:]], VALUES, strict=True)
    lines = (f"{word} {x} {y} {z}\n" for word, (x, y, z) in rows)
    (tmp_path / "a.vec").write_text("60 3\n" + "".join(lines))
    assert domain(tmp_path / "a.vec").digest == domain(VALUES).digest


def test_anndata_that_holds_only_an_embedding(tmp_path):
    data = anndata.AnnData(obs=pd.DataFrame(index=IDS), obsm={"X_pca": VALUES})
    data.write_h5ad(path := tmp_path / "a.h5ad")
    with pytest.raises(InputError, match=r"no X.*--config\.data\.array=X_pca"):
        domain(path)
    found = anndata.read_h5ad(doubled(path, array="X_pca"))
    np.testing.assert_array_equal(found.obsm["X_pca"], 2 * VALUES)
