import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcm.errors import InputError
from mcm.io.text import cells
from mcm.io.text.header import Row
from mcm.kinds.tables.loading import TableOptions, open_table

VALUES = np.random.default_rng(0).normal(size=(20, 3)).round(4).tolist()
NAMES = ("größe", "y", "z")
IDS = [f"s{row}" for row in range(20)]
COUNT = [str(row) for row in range(20)]


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def read(path, **options):
    """Returns a table's values, column names and ids."""
    table = open_table(path, TableOptions(**options))
    chunks = list(table.chunks)
    values = [row for chunk in chunks for row in chunk.values.tolist()]
    return values, table.columns, [name for chunk in chunks for name in chunk.ids]


def text(header="größe,y,z", ids=None, values=VALUES):
    rows = [",".join(map(str, row)) for row in values]
    if ids:
        rows = [f"{name},{row}" for name, row in zip(ids, rows, strict=True)]
    return "\n".join([header, *rows] if header else rows) + "\n"


def with_cell(cell, row, values=VALUES):
    return [[x, cell if at == row else y, z] for at, (x, y, z) in enumerate(values)]


CLEAN = text("id,größe,y,z", IDS)
SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "".join(
        '"' + line.replace(",", '","').replace(".", ",") + '"\n' for line in CLEAN.split()
    ),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "padded": CLEAN.replace(",", " , "),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titles": "Lab 1, run 2\nSamples,20,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "row names of R": text(ids=IDS),
    "unnamed index": text(",größe,y,z", IDS),
    "index beside ids": text(",id,größe,y,z", [f"{at},{name}" for at, name in enumerate(IDS)]),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("way", SAVED)
def test_ordinary_files_give_the_clean_result(way, save):
    assert read(save(SAVED[way])) == (VALUES, NAMES, IDS)


@pytest.mark.parametrize(
    ("header", "ids", "names"),
    [
        ("", None, ()),
        ("Lab 1", None, ()),
        ("", IDS, ()),
        ("", [f"id_{row}" for row in range(20)], ()),
        ("0,1,2", None, ("0", "1", "2")),
        (",0,1,2", COUNT, ("0", "1", "2")),
        ("id,400,410,420", COUNT[::-1], ("400", "410", "420")),
        ("größe,y,z", COUNT, NAMES),
        ("PatientID,größe,y,z", ["007"] * 20, NAMES),
    ],
)
def test_headers_and_ids(header, ids, names, save):
    assert read(save(text(header, ids))) == (VALUES, names, ids or [])


@pytest.mark.parametrize(("header", "names"), [("", ()), ("a b c", ("a", "b", "c"))])
def test_savetxt(header, names, tmp_path):
    np.savetxt(tmp_path / "table.TXT", VALUES, header=header)
    assert read(tmp_path / "table.TXT") == (VALUES, names, [])


def test_thousands_separators(save):
    assert read(save("x;y\n1.234,5;2.000\n0,5;3\n"))[0] == [[1234.5, 2000], [0.5, 3]]


@pytest.mark.parametrize(
    ("content", "option", "value", "first_row"),
    [
        ("x;y\n1.234;2.000\n", "decimal", "point", [1.234, 2]),
        ("x;y\n1.234;2.000\n", "decimal", "comma", [1234, 2000]),
        ("x;y\n1.234;0,5\n0,5;1\n", "decimal", "comma", [1234, 0.5]),
        ("x\n1,5\n2,25\n", "decimal", "comma", [1.5]),
        ("1,5\n2,25\n", "decimal", "point", [1, 5]),
        (text("2019,2020,2021"), "header", "yes", VALUES[0]),
        (text("400.5,401.5,402.5"), "header", "yes", VALUES[0]),
        (text("x,2020,2021"), "header", "yes", VALUES[0]),
        ("0,1,2\n5,3,4\n", "header", "no", [0, 1, 2]),
        (text("t,x,y,z", COUNT), "id_column", "1", VALUES[0]),
        (text("t,x,y,z", COUNT), "id_column", "none", [0, *VALUES[0]]),
        (text("kind,x,y,z", ["cat", "dog"] * 10), "ignore_columns", "kind", VALUES[0]),
        (text("mass,x,y,z", [f"{n}.5 kg" for n in COUNT]), "ignore_columns", "mass", VALUES[0]),
        (text("mass,x,y,z", [f"{n} kg" for n in COUNT]), "ignore_columns", "mass", VALUES[0]),
        (text("cost,x,y,z", [f"EUR {n}.50" for n in COUNT]), "ignore_columns", "cost", VALUES[0]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    content, option, value, first_row, save
):
    with pytest.raises(InputError, match=rf"--config\.data\.{option}={value}"):
        read(save(content))
    assert read(save(content), **{option: value})[0][0] == first_row


def test_options_meant_for_the_other_table_do_no_harm(save):
    path = save("x,y\n1.234,2.000\n")
    assert read(path, decimal="comma", id_column="1", header="no") == ([[1.234, 2]], ("x", "y"), [])


@pytest.mark.parametrize("cell", ["", "NaN", "-inf", "1e999", "n/a", "oops", "1_0", "#DIV/0!"])
@pytest.mark.parametrize("header", ["", "x,y,z"])
@pytest.mark.parametrize("row", [0, 150])
def test_a_bad_cell_is_reported_by_file_row_and_column(cell, header, row, save):
    path = save("\n" + text(header, values=with_cell(cell, row, VALUES * 8)))
    with pytest.raises(InputError, match=rf"table\.csv, row {row + 2 + bool(header)}, column 2\b"):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        (b"PK\3\4\0\0", "not text"),
        (CLEAN + "s,1,2,3,4\n", "row 22 has 5 cells"),
        (CLEAN + '"s,1,2,3\nt,1,2,3\n', "row 22 cannot be split"),
        (CLEAN + "Total,1,2,3\n", "row 22 .* summary"),
        (text("x,y,z\nmm,kg,s"), "rows 1 and 2"),
        (text("x,y,x"), "several columns named 'x'"),
        (text("x,,z"), "column 2 has no name"),
        ("x,y\n" + "1,5,2,5\n" * 20, "row 1"),
        ("x;y\n" + "0,5;1\n" * 200 + "1.234;1\n", "row 202, column 1 .* decimal comma"),
    ],
    ids=range(10),
)
def test_refuses(content, message, save):
    with pytest.raises(InputError, match=message):
        read(save(content))


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    seed=st.integers(0, 1000),
    width=st.integers(1, 5),
    ids=st.lists(st.text('aé ,;|"#1\t', max_size=6), min_size=1, max_size=8),
    with_header=st.booleans(),
    with_ids=st.booleans(),
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_dialect_gives_the_values_or_asks(
    seed,
    width,
    ids,
    with_header,
    with_ids,
    delimiter,
    mark,
    quoting,
    line_end,
    encoding,
    tmp_path_factory,
):
    values = np.random.default_rng(seed).normal(size=(len(ids), width)).tolist()
    names = tuple(f"é {at}" for at in range(width)) if with_header else ()
    ids = [f"s{name}x{at}" for at, name in enumerate(ids)] if with_ids else []
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerow(["id", *names] if ids and names else names)
    for at, row in enumerate(values):
        writer.writerow([*ids[at : at + 1], *(str(value).replace(".", mark) for value in row)])
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(file.getvalue().encode(encoding))
    try:
        result = read(path)
    except InputError as error:
        assert "may be one number or two" in str(error)
        result = read(path, decimal="comma")
    assert result == (values, names, ids)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*'01,,;\t \n\n".-#x', "id", "1.5", "nan", "# "]), max_size=30))
def test_any_text_gives_finite_rows_or_an_input_error(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_text("".join(pieces))
    try:
        values, _, ids = read(path)
    except InputError as error:
        assert "noise.csv" in str(error)
    else:
        assert np.isfinite(values).all()
        assert len(ids) in (0, len(values))


def test_words_before_a_comma_and_a_space_are_no_word_vectors(save):
    assert read(save("ann, 1, 2\nbob, 3, 4\n")) == ([[1, 2], [3, 4]], (), ["ann", "bob"])


def test_a_decimal_mark_is_judged_where_it_first_appears(save):
    whole = "x\ty\n" + "833\t5\n" * 150
    assert read(save(whole + "0,5\t7\n"))[0][-1] == [0.5, 7]
    assert read(save(whole + "0.5\t7\n"))[0][-1] == [0.5, 7]
    with pytest.raises(InputError, match=r"'2\.978' may .*decimal=comma"):
        read(save(whole + "2.978\t7\n"))
    assert read(save(whole + "2.978\t7\n"), decimal="comma")[0][-1] == [2978, 7]


@pytest.mark.parametrize("style", ["{half}{letter}", "PAT {at}", "09:{at:02}"])
def test_codes_in_order_are_ids(style, save):
    ids = [style.format(at=at, half=at // 2, letter="AB"[at % 2]) for at in range(20)]
    assert read(save(text("probe,größe,y,z", ids))) == (VALUES, NAMES, ids)


@pytest.mark.parametrize(
    "style", ["{}.5 ± 0.3", "{}.5 mL/min/1.73m2", "{} m2", '"{},10,100"', "{}-", "{}V"]
)
def test_amounts_are_no_ids(style, save):
    with pytest.raises(InputError, match="ignore_columns=amount"):
        read(save(text("amount,x,y,z", list(map(style.format, COUNT)))))


@pytest.mark.parametrize("delimiter", ["\t", ";", "|"])
@pytest.mark.parametrize("mark", ".,")
def test_three_digits_after_every_mark_are_asked_about(delimiter, mark, save):
    path = save(
        "id Preis Menge\nk1 2.137 7\nk2 3.274 3\n".replace(" ", delimiter).replace(".", mark)
    )
    with pytest.raises(InputError, match=r"'2[.,]137' may .*decimal=point.*decimal=comma"):
        read(path)
    own, other = ("point", "comma") if mark == "." else ("comma", "point")
    assert read(path, decimal=own)[0] == [[2.137, 7], [3.274, 3]]
    assert read(path, decimal=other)[0] == [[2137, 7], [3274, 3]]


def test_one_column_does_not_show_its_decimal_mark(save):
    with pytest.raises(InputError, match="decimal=comma"):
        read(save("Preis\n2.137\n3.274\n"))
    with pytest.raises(InputError, match="decimal=comma"):
        read(save("Preis\n" + "833\n" * 150 + "2.137\n"))
    assert read(save("Preis\n2.137\n0.274\n"))[0] == [[2.137], [0.274]]


@pytest.mark.parametrize(
    ("content", "row", "values"),
    [
        ("x\n1.5\n\n2.5\n3.5\n\n\n", 3, [1.5, np.nan, 2.5, 3.5]),
        ("x\n\n1.5\n2.5\n", 2, [np.nan, 1.5, 2.5]),
        ('x\n1.5\n2.5\n""\n', 4, [1.5, 2.5, np.nan]),
        ("1.5\n" * 150 + "\n" * 40 + "2.5\n", 151, [1.5] * 150 + [np.nan] * 40 + [2.5]),
    ],
    ids=["inside", "first", "last, from pandas", "across chunks"],
)
def test_an_empty_cell_of_one_column_is_missing(content, row, values, save, monkeypatch):
    monkeypatch.setattr("mcm.io.table._CELLS_PER_CHUNK", 2)
    with pytest.raises(InputError, match=rf"row {row}, column 1.*drop_missing"):
        read(save(content))
    np.testing.assert_array_equal(np.ravel(read(save(content), drop_missing=True)[0]), values)


def test_a_first_item_without_its_value_is_no_header(save):
    with pytest.raises(InputError, match=r"row 2, column 2 \('x'\) is empty"):
        read(save("id,x\ns0,\ns1,1.5\ns2,2.5\n"))


def test_letters_past_the_judged_bytes_are_not_garbled(save, monkeypatch):
    monkeypatch.setattr("mcm.io.text.dialect._DECODED_BYTES", 64)
    ids = [*IDS[:-1], "Müller"]
    assert read(save(text("id,x,y,z", ids)))[2] == ids
    with pytest.raises(InputError, match="as CSV in UTF-8"):
        read(save(text("id,x,y,z", ids).encode("cp1252")))


def test_a_very_wide_table_is_judged_on_few_rows():
    rows = (Row(line, ["0.5"] * 50_000) for line in range(1, 200))
    assert len(cells.sample(rows)) == 13
    assert next(rows).line == 14
