"""What a table holds beside its mapped values comes back as it was, or the output is refused."""

import bz2
import datetime
import decimal
import gzip
import lzma
import shlex
import zipfile

import anndata
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import safetensors
import safetensors.numpy
from pyarrow import parquet
from scipy import io, sparse

from mcm.errors import InputError
from mcm.io import formats, frames, objects
from mcm.io.table import ReadOptions, whole
from mcm.kinds.kind import Mapper
from mcm.kinds.tables import KIND
from mcm.kinds.tables.format import TableFormat
from mcm.kinds.tables.loading import open_table

NAMES = ("temp", "weight", "height")
TABLE_FORMATS = formats.suffixes("table")
VALUES = np.array([[14.5, 70.25, 170.5], [23.5, 0.0, 171.5], [30.5, 72.25, 172.5]])
FRAME = pd.DataFrame(VALUES, columns=NAMES).assign(id=["x", "y", "z"])


def form(columns=NAMES, width=3, **reading):
    return TableFormat(columns, (0.0,) * (len(columns) or width), 1.0, **reading)


def unchanged(rows):
    return rows


def doubling(rows):
    return 2 * rows


def apply(path, suffix="", function=doubling, source=None, target=None, **flags):
    output, source = path.with_name(f"out{suffix or formats.suffix(path)}"), source or form()
    mapper = Mapper(function, source, target or source)
    KIND.map_files(mapper, path, output, overwrite=True, **flags)
    return output


def call(items, function=doubling, source=None, target=None):
    """As a mapping does it."""
    source = source or form()
    target, options = target or source, source.reading(ReadOptions())
    table = objects.open_object(items, label="input", options=options, expected=source.expected)
    rows = whole(table)
    output = table._replace(columns=target.columns, width=target.shape[0])
    return objects.like(items, output, rows._replace(values=function(rows.values)))


def cells(path):
    """Every sheet's formulas and results, with their formats."""
    return [
        (sheet.title, [[(c.value, c.number_format, c.font.b) for c in row] for row in sheet])
        for results in (False, True)
        for sheet in openpyxl.load_workbook(path, data_only=results)
    ]


def edit_part(path, part, old, new):
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    assert old in parts[part]
    with zipfile.ZipFile(path, "w") as book:
        for name, content in parts.items():
            book.writestr(name, content.replace(old, new) if name == part else content)


def random_frame(generator):
    """Measurements of three types, among other columns, in any order."""
    count = generator.integers(3, 40)
    frame = pd.DataFrame(
        {
            "temp": generator.normal(size=count) * 10.0 ** generator.integers(-8, 8),
            "weight": generator.normal(size=count).astype(np.float32),
            "height": generator.integers(-99, 99, count, np.int16),
            "id": [f"00{at}" for at in range(count)],
            "remark": generator.choice(["-", "+/-", 'a, "b"', "é\nü", "+47 22 33", ""], count),
            "long": pd.array([None, *generator.integers(2**60, 2**62, count - 1)], "Int64"),
            "grade": pd.Categorical(generator.choice(["lo", "hi"], count), ["lo", "x", "hi"], True),
            "time": pd.to_datetime(generator.integers(2**60, size=count), utc=True),
        }
    )
    return frame[generator.permutation(frame.columns)]


def random_matrix(generator):
    """Of a random type. Its second column is not mapped."""
    matrix = generator.normal(size=(generator.integers(3, 40), 4)) * 50
    matrix[generator.random(matrix.shape) < 0.3] = 0
    return matrix.astype(generator.choice(["float64", "float32", "int32"]))


def as_text(path, generator):
    opener = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}.get(path.suffix, open)
    if ".vec" in path.name:
        rows = enumerate(generator.normal(size=(9, 3)).tolist())
        text = "9 3\n" + "".join(f"word{at} {' '.join(map(str, row))}\n" for at, row in rows)
    else:
        style = {"sep": str(generator.choice([*",;\t"])), "decimal": generator.choice([*".,"])}
        text = "# Ward A, by night\n\n" + random_frame(generator).to_csv(index=False, **style)
    with opener(path, "wb") as file:
        file.write(text.encode())

    def read(path):
        with opener(path, "rb") as file:
            return file.read()

    return form(()) if ".vec" in path.name else form(), read


def as_parquet(path, generator):
    table = pa.Table.from_pandas(random_frame(generator).set_index("id"))
    parquet.write_table(table.replace_schema_metadata(table.schema.metadata | {"geo": "1"}), path)

    def read(path):
        table = parquet.read_table(path)
        grades = list(table.to_pandas()["grade"].cat.categories)
        return table.schema, table.schema.metadata, table.to_pylist(), grades

    return form(), read


def as_workbook(path, generator):
    frame = random_frame(generator).drop(columns="time").assign(twice="=2*A3")
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"note": ["Consent withdrawn"]}).to_excel(book, sheet_name="N", index=False)
        frame.to_excel(book, sheet_name="Data", startrow=2, index=False)
        book.sheets["Data"]["A1"] = "Ward A"
        book.sheets["Data"]["B5"].number_format = "0.0"
    edit_part(path, "xl/worksheets/sheet2.xml", b"<v />", b"<v>7</v>")
    return form(), cells


def annotated(generator, genes=("weight", "G1", "height", "temp")):
    matrix = random_matrix(generator)
    kind = generator.choice([np.array, sparse.csr_matrix, sparse.csc_matrix])
    obs = (
        random_frame(generator)
        .drop(columns="time")
        .sample(len(matrix), replace=True, random_state=0)
    )
    obs.index = [f"cell{at}" for at in range(len(matrix))]
    var = pd.DataFrame({"kind": "gene"}, list(genes))
    data = anndata.AnnData(kind(matrix), obs, var, {"lab": "north"}, layers={"n": kind(matrix + 1)})
    data.obsm["frame"], data.raw = obs[[*NAMES, "long"]].fillna(0), data.copy()
    return data


def described(data):
    matrices = [
        (type(each), each.dtype, sparse.coo_array(each).toarray().tolist())
        for each in (data.X, data.layers["n"], data.raw.X)
    ]
    frames = data.obs, data.var, data.obsm["frame"]
    return matrices, [(each.to_csv(), dict(each.dtypes)) for each in frames], dict(data.uns)


def as_h5ad(path, generator):
    annotated(generator).write_h5ad(path, convert_strings_to_categoricals=False)
    return form(), lambda path: described(anndata.read_h5ad(path))


def as_matrix(path, generator):
    matrix = random_matrix(generator)
    if path.suffix == ".npy":
        np.save(path, matrix)
        return form((), ignore_columns="2"), lambda path: np.load(path).tolist()

    def listed(arrays):
        return {name: (each.dtype, each.tolist()) for name, each in arrays.items()}

    def read(path):
        if path.suffix == ".npz":
            return listed(np.load(path))
        if path.suffix == ".safetensors":
            with safetensors.safe_open(path, "np") as file:
                return listed(safetensors.numpy.load_file(path)), file.metadata()
        content = path.read_bytes()
        return gzip.decompress(content) if path.suffix == ".gz" else content

    arrays = {"x": matrix, "labels": np.arange(len(matrix), dtype=np.uint8)}
    if path.suffix == ".safetensors":
        safetensors.numpy.save_file(arrays, path, {"model": "small"})
    elif path.suffix != ".npz":
        with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
            stored = generator.choice([np.array, sparse.coo_array])(matrix.round(2).astype(float))
            io.mmwrite(file, stored, comment="Ward A", symmetry="general")
    elif generator.random() < 0.5:
        sparse.save_npz(path, sparse.csc_array(matrix))
    else:
        np.savez(path, **arrays, ids=np.arange(len(matrix)), columns=["a", "b", "c", "d"])
    return form((), ignore_columns="2"), read


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_a_mapping_that_does_nothing_gives_back_what_it_was_given(suffix, tmp_path):
    writers = {"parquet": as_parquet, "xlsx": as_workbook, "h5ad": as_h5ad}
    writers |= dict.fromkeys(["csv", "tsv", "txt", "vec"], as_text)
    writers |= dict.fromkeys(["npy", "npz", "mtx", "safetensors"], as_matrix)
    for seed in range(6):
        path = tmp_path / f"in{seed}{suffix}"
        source, read = writers[suffix.split(".")[1]](path, np.random.default_rng(seed))
        assert read(apply(path, function=unchanged, source=source)) == read(path)
        given = whole(open_table(path, ReadOptions(), source)).values
        mapped = whole(open_table(apply(path, source=source), ReadOptions(), source)).values
        np.testing.assert_array_equal(mapped, 2 * given)


@pytest.mark.parametrize("seed", range(4))
def test_a_mapping_that_does_nothing_gives_back_frames_and_anndata(seed):
    generator = np.random.default_rng(seed)
    frame = random_frame(generator).rename_axis(columns="test")
    frame.index, frame.attrs = frame.index[::-1], {"ward": "A"}
    pd.testing.assert_frame_equal(call(frame, unchanged), frame)
    assert call(frame).attrs == {"ward": "A"}
    assert call(pl.from_pandas(frame), unchanged).equals(pl.from_pandas(frame))
    arrow = pa.Table.from_pandas(frame)
    assert call(arrow, unchanged).equals(arrow, check_metadata=True)
    numbered = pd.DataFrame(VALUES)
    pd.testing.assert_frame_equal(call(numbered, source=form(())), 2 * numbered)
    data = annotated(generator)
    assert described(call(data, unchanged)) == described(data)


@pytest.mark.parametrize(
    ("names", "header", "row"),
    [
        (("height", "temp", "weight"), "height,id,temp,site,weight", "1.0,x,2.0,Oslo,3.0"),
        (("t", "w", "h"), "t,id,w,site,h", "1.0,x,2.0,Oslo,3.0"),
        (("Temp", "Weight", "Height"), "Height,id,Temp,site,Weight", "3.0,x,1.0,Oslo,2.0"),
        (("t", "height"), "height,id,t,site", "2.0,x,1.0,Oslo"),
        (("a", "b", "c", "site"), "a,id,b,site_input,c,site", "1.0,x,2.0,Oslo,3.0,4.0"),
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".parquet", "frame"])
def test_bs_columns_take_the_places_of_those_read(names, header, row, suffix, tmp_path):
    given = pd.DataFrame({"height": [7.5], "id": "x", "temp": 8.5, "site": "Oslo", "weight": 9.5})
    settings = {
        "function": lambda rows: np.arange(1.0, 1 + len(names))[None],
        "target": form(names),
    }
    if suffix == "frame":
        found = call(given, **settings)
    else:
        kind = suffix[1:]
        getattr(given, f"to_{kind}")(tmp_path / f"in{suffix}", index=False)
        found = getattr(pd, f"read_{kind}")(apply(tmp_path / f"in{suffix}", **settings))
    found = found.astype(dict.fromkeys(names, float))
    assert found.to_csv(index=False).split() == [header, row]


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet", ".xlsx"])
def test_nokeep_columns_leaves_the_ids_and_values(suffix, tmp_path):
    kind = {".xlsx": "excel", ".parquet": "parquet"}.get(suffix, "csv")
    getattr(FRAME.assign(site="Oslo"), f"to_{kind}")(tmp_path / f"in{suffix}", index=False)
    found = getattr(pd, f"read_{kind}")(apply(tmp_path / f"in{suffix}", keep_columns=False))
    assert list(found) == ["id", *NAMES]
    np.testing.assert_array_equal(found[list(NAMES)], 2 * VALUES)


def test_text_keeps_its_style_but_runs_no_formula(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text(
        "\ufeffsep=;\n=title\ntemp;n;weight;height\n1,50;-2+3;2;3\n4;=A1;5;6\n7;-;8;9\n"
    )
    found = apply(path, function=lambda rows: rows * [1, 1, 0.5], id_column="none").read_text()
    assert found.split()[:3] == ["\ufeffsep=;", "'=title", "temp;n;weight;height"]
    assert found.split()[3:] == ["1,50;'-2+3;2;1,5", "4;'=A1;5;3,0", "7;-;8;4,5"]
    assert apply(path, ".tsv").read_text().splitlines()[2] == "3.0\t'-2+3\t4.0\t6.0"


def test_a_sheet_gets_long_numbers_and_fine_times_as_text(tmp_path):
    others = {
        "long": 2**62 + 1,
        "short": 7,
        "price": decimal.Decimal("1234567890.123456789"),
        "third": 0.1 + 0.2,
        "fine": pd.Timestamp("2024-01-01 00:00:00.123456789"),
        "day": datetime.datetime(2024, 1, 2),
        "early": datetime.date(1850, 1, 2),
    }
    FRAME.assign(**others).to_parquet(tmp_path / "in.parquet")
    sheet = openpyxl.load_workbook(apply(tmp_path / "in.parquet", ".xlsx")).active
    exact = ("short", "third", "day")
    wanted = [cell if name in exact else str(cell) for name, cell in others.items()]
    assert [cell.value for cell in sheet[2]] == [*(2 * VALUES[0]), "x", *wanted]


def test_a_sheets_other_columns_keep_their_types_in_other_formats(tmp_path):
    others = {"day": datetime.datetime(2024, 1, 2), "count": 7, "mixed": [1, "a", None]}
    FRAME.assign(**others).to_excel(tmp_path / "in.xlsx", index=False)
    found = parquet.read_table(apply(tmp_path / "in.xlsx", ".parquet")).to_pylist()[0]
    assert list(found.values()) == [*(2 * VALUES[0]), "x", others["day"], 7, "1"]
    assert np.load(apply(tmp_path / "in.xlsx", ".npz"))["count"].tolist() == [7] * 3
    assert anndata.read_h5ad(apply(tmp_path / "in.xlsx", ".h5ad")).obs["count"]["y"] == 7


@pytest.mark.parametrize(
    ("write", "given", "suffix", "lost"),
    [
        (as_text, ".csv", ".npy", "the columns 'id'"),
        (as_text, ".csv", ".vec", "the columns '"),
        (as_text, ".csv", ".parquet", "the title rows"),
        (as_parquet, ".parquet", ".csv", "the metadata 'geo'"),
        (as_workbook, ".xlsx", ".csv", "the sheets 'N'; the title rows"),
        (as_h5ad, ".h5ad", ".parquet", "obsm 'frame'.*layers 'n'; raw"),
        (as_matrix, ".safetensors", ".npz", "the tensors 'labels'; the metadata 'model'"),
        (as_matrix, ".npz", ".xlsx", "the arrays 'labels'"),
    ],
)
def test_an_output_that_would_lose_something_is_refused(write, given, suffix, lost, tmp_path):
    source, _ = write(path := tmp_path / f"in{given}", np.random.default_rng(1))
    with pytest.raises(InputError, match=f"{lost}.*--nokeep_columns"):
        apply(path, suffix, source=source)
    assert list(tmp_path.iterdir()) == [path]
    output = apply(path, suffix, source=source, keep_columns=False)
    given = whole(open_table(path, ReadOptions(), source)).values
    found = whole(open_table(output, ReadOptions(), form(source.columns))).values
    np.testing.assert_array_equal(found, 2 * given)


def test_a_matrix_that_would_round_unmapped_ids_is_refused(tmp_path):
    np.save(tmp_path / "in.npy", [[2**62 + 1, 1, 2, 3]])
    source = form((), ignore_columns="1")
    with pytest.raises(InputError, match=r"lose digits.*\.parquet"):
        apply(tmp_path / "in.npy", source=source)
    assert (
        pd.read_parquet(apply(tmp_path / "in.npy", ".parquet", source=source)).iat[0, 0]
        == 2**62 + 1
    )


def test_what_no_sheet_can_hold_is_refused(tmp_path):
    np.save(tmp_path / "wide.npy", np.ones((3, 2**14 + 1)))
    with pytest.raises(InputError, match=r"16,384 columns.*\.csv"):
        apply(tmp_path / "wide.npy", ".xlsx", source=form((), transposed=True))
    np.save(tmp_path / "long.npy", np.ones((2**20, 3), np.int8))
    with pytest.raises(InputError, match=r"1,048,576 rows.*\.csv"):
        apply(tmp_path / "long.npy", ".xlsx", function=None)
    FRAME.assign(text="x" * 2**15).to_parquet(tmp_path / "text.parquet")
    with pytest.raises(InputError, match=r"too long for a sheet.*\.csv"):
        apply(tmp_path / "text.parquet", ".xlsx")
    assert not list(tmp_path.glob("*.xlsx"))


def test_a_workbook_that_cannot_take_bs_columns_stops_its_whole_folder(tmp_path):
    (tmp_path / "in").mkdir()
    FRAME.to_excel(tmp_path / "in/a.xlsx", index=False)
    FRAME.assign(twice="=2*A2").to_excel(tmp_path / "in/b.xlsx", index=False)
    mapper = Mapper(lambda rows: rows[:, :1], form(), form(("t",)))
    with pytest.raises(InputError, match=r"b\.xlsx.*its formulas.*--nokeep_columns"):
        KIND.map_files(mapper, tmp_path / "in", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_formulas_still_point_at_the_same_measurement_under_bs_name(tmp_path):
    FRAME[["height", "temp", "weight"]].assign(f="=B2").to_excel(tmp_path / "in.xlsx", index=False)
    output = apply(tmp_path / "in.xlsx", target=form(("t", "w", "h")))
    rows = list(openpyxl.load_workbook(output).active.values)
    assert rows[:2] == [("h", "t", "w", "f"), (341, 29, 140.5, "=B2")]


def test_excel_tables_and_shared_formulas_are_not_broken(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "in.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Data", index=False)
        book.sheets["Data"].add_table(openpyxl.worksheet.table.Table(displayName="T", ref="A1:D4"))
    assert openpyxl.load_workbook(apply(path))["Data"].tables["T"].ref == "A1:D4"
    with pytest.raises(InputError, match="convert that table to a range"):
        apply(path, target=form(("a", "b", "c")))
    shared = b'<f t="shared" ref="C2:D2" si="0">B2</f><v>170.5</v>'
    edit_part(path, "xl/worksheets/sheet1.xml", b"<v>170.5</v>", shared)
    with pytest.raises(InputError, match="one formula fills C2:D2"):
        apply(path)


@pytest.mark.parametrize("stored", [b"<v />", b"<v>0</v>"])
@pytest.mark.parametrize("row", [0, 150])
def test_a_formula_that_was_never_calculated_is_named(stored, row, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 3)), columns=NAMES, dtype=object)
    frame.iloc[row:, 2] = "=A2*2"
    frame.to_excel(path := tmp_path / "in.xlsx", index=False)
    edit_part(path, "xl/worksheets/sheet1.xml", b"<v />", stored)
    with pytest.raises(InputError, match=rf"row {row + 2}, column 3 .*'=A2\*2'.*never calculated"):
        whole(open_table(path, ReadOptions(drop_missing=True)))


def test_a_suggested_sheet_is_one_word_to_a_shell(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "in.xlsx") as book:
        for name in "Ann's (1); echo hi", "Run 2":
            FRAME.to_excel(book, sheet_name=name, index=False)
    with pytest.raises(InputError) as raised:
        apply(path)
    suggested = str(raised.value).partition("as in ")[2].removesuffix(".")
    assert shlex.split(suggested) == ["--array=Ann's (1); echo hi"]


def test_dropped_rows_take_their_labels_with_them(tmp_path):
    frame = FRAME.assign(temp=[1.5, np.nan, 2.5]).set_axis(pd.RangeIndex(5, 8, name="visit"))
    frame.to_parquet(tmp_path / "in.parquet")
    found = pd.read_parquet(apply(tmp_path / "in.parquet", drop_missing=True))
    assert found[["temp", "id"]].to_csv().split() == ["visit,temp,id", "5,3.0,x", "7,5.0,z"]
    np.savez(tmp_path / "in.npz", x=frame[list(NAMES)], labels=[5, 6, 7])
    assert np.load(apply(tmp_path / "in.npz", drop_missing=True))["labels"].tolist() == [5, 7]
    frame.to_excel(tmp_path / "in.xlsx", index=False)  # Formulas count on the rows' places.
    sheet = openpyxl.load_workbook(apply(tmp_path / "in.xlsx", drop_missing=True)).active
    assert list(sheet.values)[2:] == [(None, None, None, "y"), (5, 144.5, 345, "z")]


def test_a_transposed_table_keeps_its_other_rows(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("gene,s1,s2\nheight,1.5,2\nG1,3,4.50\ntemp,5,6\nweight,7,\n")
    found = apply(path, source=form(transposed=True), drop_missing=True).read_text()
    assert found.split() == ["gene,s1", "height,3.0", "G1,3.0", "temp,10.0", "weight,14.0"]
    path.write_text(path.read_text().replace("7,", "7,8"))
    found = apply(path, source=form(transposed=True)).read_text()
    assert found.split()[:3] == ["gene,s1,s2", "height,3.0,4.0", "G1,3,4.50"]
    found = apply(path, source=form(transposed=True), target=form(("t", "w", "h"))).read_text()
    assert found.split() == ["gene,s1,s2", "t,10.0,12.0", "G1,3.0,4.5", "w,14.0,16.0", "h,3.0,4.0"]


def test_a_transposed_table_keeps_its_other_columns(tmp_path):
    frame = pd.DataFrame({"id": NAMES, "samples": list(VALUES), "unit": ["F", "kg", "cm"]})
    frame.to_parquet(path := tmp_path / "in.parquet")
    found = pd.read_parquet(apply(path, source=form(transposed=True)))
    pd.testing.assert_frame_equal(found, frame.assign(samples=list(2 * VALUES)))
    with pytest.raises(InputError, match=r"'unit' would not describe.*--nokeep_columns"):
        apply(path, source=form(transposed=True), target=form(("a", "b", "c")))


def test_unmapped_genes_stay_sparse_and_in_their_type(tmp_path):
    matrix = np.float32(np.c_[VALUES, [0, 0.1, 0]])
    anndata.AnnData(sparse.csr_matrix(matrix), var=pd.DataFrame(index=[*NAMES, "G1"])).write_h5ad(
        path := tmp_path / "in.h5ad"
    )
    found = anndata.read_h5ad(apply(path, function=lambda rows: rows / 3)).X
    assert (found.format, found.dtype, found.nnz) == ("csr", np.float32, 9)
    np.testing.assert_array_equal(found.toarray(), np.float32(matrix / [3, 3, 3, 1]))
    found = anndata.read_h5ad(apply(path, function=lambda rows: rows + 1e9)).X
    np.testing.assert_array_equal(found.toarray(), matrix + np.array([1e9, 1e9, 1e9, 0]))
    assert tuple(anndata.read_h5ad(apply(path, keep_columns=False)).var_names) == NAMES


def test_anndata_whose_annotations_would_not_fit_bs_columns_is_refused(tmp_path):
    annotated(np.random.default_rng(0)).write_h5ad(path := tmp_path / "in.h5ad")
    target = form(("t", "w", "h"))
    with pytest.raises(InputError, match=r"var 'kind'; layers 'n'.*--nokeep_columns"):
        apply(path, target=target)
    found = anndata.read_h5ad(apply(path, target=target, keep_columns=False))
    assert (list(found.var_names), list(found.obsm), found.raw.n_vars) == ([*"twh"], ["frame"], 4)


def test_a_frame_in_obsm_keeps_its_names_and_other_columns():
    data = annotated(np.random.default_rng(0))
    given, found = (each.obsm["frame"] for each in (data, call(data, source=form(array="frame"))))
    pd.testing.assert_frame_equal(found, given.assign(**2 * given[list(NAMES)].astype(float)))


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_genes_are_numbered_unless_training_had_one():
    data = anndata.AnnData(VALUES, var=pd.DataFrame(index=["G1", "G1", "G2"]))
    trained = form(open_table(data, ReadOptions()).columns)
    assert trained.columns == ("G1", "G1-1", "G2")
    found = call(data, lambda rows: rows * [1, 2, 3], trained)
    assert list(found.var_names) == ["G1", "G1", "G2"]
    np.testing.assert_array_equal(found.X, VALUES * [1, 2, 3])
    np.testing.assert_array_equal(call(data, source=form(("G2",))).X, VALUES * [1, 1, 2])
    with pytest.raises(InputError, match="several columns named 'G1'"):
        call(data, source=form(("G1",)))


@pytest.mark.parametrize("kind", [pa.list_(pa.int8()), pa.list_(pa.float16(), 3)])
def test_vectors_of_any_type_are_read_past_a_missing_one(kind, tmp_path):
    if pa.types.is_fixed_size_list(kind):
        pytest.importorskip("pyarrow", minversion="26")  # Earlier ones refuse such a file.
    rows = np.array([[1, 2, 3], [4, 5, 127]], kind.value_type.to_pandas_dtype())
    columns = {
        "id": ["x", "y", "z"],
        "tokens": [[7], [8, 9], []],
        "v": pa.array([None, *rows], kind),
    }
    parquet.write_table(pa.table(columns), path := tmp_path / "in.parquet")
    with pytest.raises(InputError, match=r"row 1, column 3 \('v'\).*--drop_missing"):
        apply(path, source=form(()))
    found = parquet.read_table(apply(path, source=form(()), drop_missing=True))
    assert found.to_pydict() == {
        "id": ["y", "z"],
        "tokens": [[8, 9], []],
        "v": [[2, 4, 6], [8, 10, 254]],
    }
    assert pa.types.is_fixed_size_list(found["v"].type) == pa.types.is_fixed_size_list(kind)


@pytest.mark.parametrize("kind", ["csv", "excel"])
def test_a_vector_goes_back_into_its_cell(kind, tmp_path):
    frame = pd.DataFrame({"v": ["[1.5, 2, 3]", "[4, 5, 6.5]"], "id": ["x", "y"]})
    path = tmp_path / ("in.csv" if kind == "csv" else "in.xlsx")
    getattr(frame, f"to_{kind}")(path, index=False)
    found = getattr(pd, f"read_{kind}")(apply(path, source=form(())))
    assert found.to_dict("list") == {"v": ["[3.0,4.0,6.0]", "[8.0,10.0,13.0]"], "id": ["x", "y"]}


def test_a_table_without_rows_keeps_its_columns(tmp_path):
    FRAME.assign(site="Oslo")[:0].to_excel(path := tmp_path / "in.xlsx", index=False)
    assert list(pd.read_parquet(apply(path, ".parquet"))) == [*NAMES, "id", "site"]
    assert list(np.load(apply(path, ".npz"))) == ["values", "site", "columns", "ids"]


def test_a_very_wide_frame_is_refused_by_its_schema(monkeypatch):
    monkeypatch.delattr(frames, "open_batches")
    with pytest.raises(InputError, match=r"50,000 columns.*transpose=yes"):
        open_table(pd.DataFrame(np.ones((2, 50_000))), ReadOptions())


def test_a_folder_of_parquet_parts_is_one_table(tmp_path):
    path = tmp_path / "in.parquet"
    FRAME.assign(site=["Bern", "Bern", "Oslo"]).to_parquet(path, partition_cols="site", index=False)
    (path / "_SUCCESS").touch()
    found = pd.read_parquet(apply(path))
    np.testing.assert_array_equal(found[list(NAMES)], 2 * VALUES)
    assert list(found["site"]) == ["Bern", "Bern", "Oslo"]
    KIND.map_files(Mapper(doubling, form(), form()), path, tmp_path / "parts")
    assert list(pd.read_parquet(tmp_path / "parts/site=Oslo")["temp"]) == [61]
