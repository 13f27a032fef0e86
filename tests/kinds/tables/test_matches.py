import dataclasses
import types

import numpy as np
import pytest

import mcm
from mcm.io import table
from mcm.kinds.tables import matches
from mcm.kinds.tables.format import TableFormat, ranges
from mcm.networks import vectors
from mcm.runtime import exports

UNITS = np.array([1000, 1, 0.01])
A = np.random.default_rng(0).normal(size=(40, 3))
B = np.random.default_rng(1).normal(size=(70, 3)) * UNITS
SOURCE = TableFormat(("x", "y", "z"), (0.0,) * 3, 1.0, **ranges(A))
TARGET = TableFormat((), (0.0,) * 3, 1.0, tuple(UNITS.tolist()))


@pytest.fixture(scope="module")
def mapping():
    """Multiplies by UNITS."""
    architecture = {"family": "dense", "depth": 0, "width": 4, "outputs": 3}
    weights = vectors.affine_weights(np.eye(3), np.zeros(3))
    return mcm.Mapping(architecture, weights, SOURCE, TARGET, depth=0, seed=0)


@pytest.fixture
def apply(command, mapping, tmp_path, save):
    exports.save(tmp_path / "export", mapping)
    save("id,z,y,x\nfirst,0,0,1\n=second,0,2,0\n", "a.csv")
    save("word,u,v,w\n@up,0,1,0\n007,1000,0,0\nfar,0,0,1\n", "b.csv")
    return lambda *flags: command("mcm.apply", "--mapping=export", *flags, cwd=tmp_path)


@pytest.mark.parametrize("k", [1, 4, 20, 100])
@pytest.mark.parametrize("score", ["cosine", "standardized", "euclidean"])
def test_agrees_with_brute_force_in_any_blocks(score, k, mapping, monkeypatch):
    monkeypatch.setattr(matches, "_TILE", 8)
    monkeypatch.setattr(matches, "_VALUES_PER_PASS", 800)
    b = B
    if score == "cosine":
        b, plain = B / UNITS, dataclasses.replace(TARGET, column_scales=())
        mapping = dataclasses.replace(mapping, target=plain)
    outputs, found = mapping(A), mcm.match(mapping, A, b, k=k, score=score)
    if score == "cosine":
        every = outputs @ b.T / np.outer(*(np.linalg.norm(x, axis=1) for x in (outputs, b)))
    else:
        every = np.linalg.norm((outputs[:, None] - b) / UNITS ** (score != "euclidean"), axis=2)
    rows = np.argsort(-every if score == "cosine" else every)[:, :k]
    np.testing.assert_array_equal(found.rows, rows)
    np.testing.assert_allclose(found.scores, np.take_along_axis(every, rows, 1), atol=1e-6)
    assert (found.score, found.ids, found.input_ids) == (score, None, None)


def test_chooses_the_score_from_b_and_gives_ids(mapping, apply, tmp_path):
    found = mcm.match(mapping, tmp_path / "a.csv", tmp_path / "b.csv", k=2)
    assert (found.score, found.input_ids.tolist()) == ("standardized", ["first", "=second"])
    assert found.ids.tolist() == [["007", "@up"], ["@up", "007"]]
    unit = dataclasses.replace(mapping, target=dataclasses.replace(TARGET, row_length=1.0))
    found = mcm.match(unit, [[0, 1, 0]], [[0, 0, 0], [0, 5, 0]])
    assert (found.score, found.scores.tolist()) == ("cosine", [[1, 0]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "whole number"),
        ({"score": "dot"}, "one of: auto, cosine"),
        ({"idcolumn": "x"}, "no option 'idcolumn'"),
        ({"b": B[:, :2]}, "Array b has 2 columns"),
        ({"b": B[:0]}, "Array b has no rows"),
        ({"a": A[:0]}, "Array a has no rows"),
        ({"mapping": types.SimpleNamespace(source=types.SimpleNamespace(kind="sets"))}, "tables"),
    ],
)
def test_refuses(arguments, message, mapping):
    with pytest.raises(mcm.InputError, match=message):
        mcm.match(**{"mapping": mapping, "a": A, "b": B} | arguments)


def test_apply_writes_ids_as_text_or_else_row_numbers(apply, tmp_path):
    done = apply("--input=a.csv", "--output=out.csv", "--matches=b.csv", "--k=1")
    assert done.stdout == "Wrote 2 matches to out.csv\n"
    expected = "id,rank,match_id,standardized\nfirst,1,007,0.0\n'=second,1,'@up,1.0\n"
    assert (tmp_path / "out.csv").read_text() == expected
    np.save(tmp_path / "a.npy", [[0, 4, 0]])
    np.save(tmp_path / "b.npy", [[3, 0, 0], [0, 3, 0]])
    apply("--input=a.npy", "--output=out/", "--matches=b.npy", "--score=euclidean")
    expected = "row,rank,match_row,euclidean\n1,1,2,1.0\n1,2,1,5.0\n"
    assert (tmp_path / "out/a.csv").read_text() == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output=b.csv --matches=b.csv --overwrite", "never replaced"),
        ("--output=out.npy --matches=b.csv", "written as text"),
        ("--output=out.csv --matches=absent.csv", "does not exist"),
        ("--output=out.csv --k=2", "go with --matches"),
    ],
)
def test_apply_refuses(flags, message, apply):
    done = apply("--input=a.csv", *flags.split())
    assert done.returncode == 1
    assert message in done.stderr


def test_apply_warns_of_other_units_once_for_a_file(apply, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(table, "_CELLS_PER_CHUNK", 300)
    np.save(tmp_path / "large.npy", np.tile(A, (40, 1)) * 1000)
    assert apply("--input=large.npy", "--output=out.npy").returncode == 0
    assert caplog.text.count("Unfamiliar values") == caplog.text.count("large.npy") == 1
