import dataclasses
import json

import numpy as np
import pytest

from mcm.errors import InputError
from mcm.io import formats, table
from mcm.kinds import loading
from mcm.kinds.kind import Mapper
from mcm.kinds.tables import KIND
from mcm.kinds.tables.format import TableFormat

SOURCE = TableFormat(columns=("x", "y"), mean=(0.0, 0.0), scale=1.0)
TARGET = TableFormat(columns=("difference",), mean=(0.0,), scale=1.0)
UNNAMED = dataclasses.replace(SOURCE, columns=())
CLEAN = "id,x,y\nb,5,1\na,1.5,1\n"
MAPPED = "id,difference\nb,4.0\na,0.5\n"


def subtract(rows):
    return rows[:, :1] - rows[:, 1:]


def apply(input, output, function=subtract, source=SOURCE, target=TARGET, **arguments):
    return KIND.map_files(Mapper(function, source, target), input, output, **arguments)


@pytest.mark.parametrize(
    ("content", "source", "mapped"),
    [
        (CLEAN, SOURCE, MAPPED),
        ("Y;remark;id;x\n1;ok;b;5\n1;;a;1,5\n", SOURCE, "difference;remark;id\n4,0;ok;b\n0,5;;a\n"),
        ("b,5,1\na,1.5,1\n", SOURCE, MAPPED),
        ("5,1\n", SOURCE, "difference\n4.0\n"),
        ("id,x,y\n", SOURCE, "id,difference\n"),
        ("t,x,y\n7,5,1\n", dataclasses.replace(SOURCE, id_column="t"), "t,difference\n7,4.0\n"),
        ("7,5,1\n", dataclasses.replace(UNNAMED, id_column="1"), "id,difference\n7,4.0\n"),
        (
            "9,5,1\n",
            dataclasses.replace(UNNAMED, ignore_columns="1"),
            "column_1,difference\n9,4.0\n",
        ),
        ("5,1\n", dataclasses.replace(UNNAMED, ignore_columns="1"), "difference\n4.0\n"),
        ("x;y\n1.500;1\n", dataclasses.replace(SOURCE, decimal="point"), "difference\n0.5\n"),
    ],
)
def test_keeps_order_and_ids_and_reads_as_training_did(content, source, mapped, save, tmp_path):
    assert apply(save(content), tmp_path / "out.csv", source=source) == mapped.count("\n") - 1
    assert (tmp_path / "out.csv").read_text() == mapped


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".txt", ".npy", ".npz"])
def test_each_kind_of_output_reads_back(suffix, save, tmp_path, read):
    apply(save(CLEAN), tmp_path / f"out{suffix}", keep_columns=suffix != ".npy")
    labels = ((), []) if suffix == ".npy" else (("difference",), ["b", "a"])
    assert read(tmp_path / f"out{suffix}") == ([[4.0], [0.5]], *labels)


@pytest.mark.parametrize("name", ["in.csv", "in.npy"])
def test_streams_in_chunks(name, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_CELLS_PER_CHUNK", 200)
    rows = np.random.default_rng(0).normal(size=(1050, 2))
    (np.save if name.endswith("npy") else np.savetxt)(tmp_path / name, rows)
    sizes = []
    apply(tmp_path / name, tmp_path / "out.npy", lambda x: sizes.append(len(x)) or subtract(x))
    assert sizes == [512, 512, 26]
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), subtract(rows))


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".csv"])
def test_writes_float32_only_if_asked(suffix, tmp_path):
    np.save(tmp_path / "in.npy", np.float32([[0.1, 0]]))
    found = []
    for float32 in (False, True):
        path = tmp_path / f"{float32}{suffix}"
        apply(tmp_path / "in.npy", path, float32=float32)
        stored = path.read_text().split()[1] if suffix == ".csv" else np.load(path)
        found.append(
            stored
            if suffix == ".csv"
            else str((stored["values"] if suffix == ".npz" else stored)[0, 0])
        )
    assert found == ["0.10000000149011612", "0.1"]


def test_text_never_becomes_a_formula(save, tmp_path, read):
    ids = ["=1+1", "@a", "-b", "+c", "-12", "007", "a-b"]
    path = save("id,x,y\n" + "".join(f"{name},1,2\n" for name in ids))
    apply(path, tmp_path / "out.csv", target=dataclasses.replace(TARGET, columns=("=d",)))
    written = ["id,'=d", *(f"'{name},-1.0" for name in ids[:4]), *(f"{n},-1.0" for n in ids[4:])]
    assert (tmp_path / "out.csv").read_text().split() == written
    assert read(tmp_path / "out.csv")[1:] == (("=d",), ids)


def test_folders_keep_the_names_of_inputs(save, tmp_path):
    for name in ("in/one.csv", "in/deep/two.csv", "in/._one.csv", "in/notes.md"):
        save(CLEAN, name)
    assert apply(tmp_path / "in", tmp_path / "out") == 4
    assert (tmp_path / "out/deep/two.csv").read_text() == MAPPED
    apply(tmp_path / "in/one.csv", tmp_path / "single")
    assert (tmp_path / "single/one.csv").read_text() == MAPPED
    with pytest.raises(InputError, match="within the input folder"):
        apply(tmp_path / "in", tmp_path / "in/out")


def test_a_linked_subfolder_is_mapped_and_a_lock_file_is_not(save, tmp_path):
    save("", "in/~$one.csv")
    (tmp_path / "in/linked").symlink_to(save(CLEAN, "elsewhere/one.csv").parent)
    assert apply(tmp_path / "in", tmp_path / "out") == 2
    assert (tmp_path / "out/linked/one.csv").read_text() == MAPPED


def test_a_file_format_is_one_table_entry(save, tmp_path, monkeypatch):
    def read(path, **settings):
        return table.open_array(json.loads(path.read_text()), source=str(path), **settings)

    def write(mapped, path):
        rows = [row for chunk in mapped.chunks for row in chunk.values.tolist()]
        path.write_text(json.dumps(rows))
        return len(rows)

    monkeypatch.setitem(formats.FORMATS, ".json", {"table": formats.Codec(read, write)})
    path = save(json.dumps([[row, 1] for row in range(50)]), "in/rows.json")
    assert loading.load(a=path, b=path, as_stored=True)[0].kind == "vectors"
    assert apply(tmp_path / "in", tmp_path / "out") == 50
    assert json.loads((tmp_path / "out/rows.json").read_text())[5] == [4]


def test_never_replaces_an_input(save, tmp_path):
    path = save(CLEAN)
    (tmp_path / "soft.csv").symlink_to(path)
    (tmp_path / "hard.csv").hardlink_to(path)
    for output in (path, tmp_path, tmp_path / "soft.csv", tmp_path / "hard.csv"):
        with pytest.raises(InputError, match="is an input"):
            apply(path, output, overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        apply(path, tmp_path / "absent/../table.csv", overwrite=True)
    assert path.read_text() == CLEAN


def test_replaces_an_output_only_on_request_and_only_whole(save, tmp_path):
    output = save("old", "out.csv")
    with pytest.raises(InputError, match="--overwrite"):
        apply(save(CLEAN), output)
    with pytest.raises(InputError, match="row 4, column 3"):
        apply(save(CLEAN + "c,1,\n"), output, overwrite=True)
    assert output.read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"out.csv", "table.csv"}
    apply(save(CLEAN), output, overwrite=True)
    assert output.read_text() == MAPPED


@pytest.mark.parametrize(
    ("content", "output", "message"),
    [
        ("x,z\n1,2\n", "out.csv", "lacks 'y'"),
        ("1.5,2,3\n", "out.csv", "3 columns of numbers, but the training table had 2"),
        (CLEAN, "out.ods", "Cannot write to"),
        (CLEAN, "table.csv/out.csv", "Cannot map"),
    ],
)
def test_refuses(content, output, message, save, tmp_path):
    with pytest.raises(InputError, match=message):
        apply(save(content), tmp_path / output)


def test_an_ambiguous_file_names_the_flag_of_apply(save, tmp_path):
    path = save("x;y\n1.500;1\n")
    with pytest.raises(InputError, match=" --decimal=comma"):
        apply(path, tmp_path / "out.npy")
    apply(path, tmp_path / "out.npy", decimal="comma")
    assert np.load(tmp_path / "out.npy").tolist() == [[1499]]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Zoë", "cp1252"), ("Москва", "cp1251"), ("東京都", "cp932"), ("Wałęsa", "cp1250")],
)
def test_letters_in_any_code_page_come_back_as_they_were(word, encoding, save, tmp_path):
    path = save(CLEAN.replace("\n", f"\n{word}", CLEAN.count("\n") - 1).encode(encoding))
    apply(path, tmp_path / "out.csv")
    ids, outputs = (
        [line.split(",")[0] for line in file.read_text(encoding).splitlines()]
        for file in (path, tmp_path / "out.csv")
    )
    assert outputs == ids
    for suffix in ("parquet", "xlsx", "npz", "h5ad"):
        with pytest.raises(InputError, match="as CSV in UTF-8"):
            apply(path, tmp_path / f"out.{suffix}")
