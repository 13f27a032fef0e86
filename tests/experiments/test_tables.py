"""Algorithm 1 on tables, through mcm.fit and the commands."""

import csv
import json

import jax
import numpy as np
import pytest

import mcm
from benchmarks.suite import tables
from tests.verdicts import doubts

pytestmark = pytest.mark.usefixtures("blank_plots")

STEPS = {"steps": 20, "h_steps": 20}
QUICK = {"train": STEPS, "num_seeds": 1}
HEADER = ["<script>x</script>", "$\\frac$ mass", "width"]


def _skewed(count, seed):
    return np.random.default_rng(seed).gamma([1, 3, 0.4], size=(count, 3)) * [4, 1, 1.5]


def _true_map(rows):
    return 100 * rows[:, ::-1] * [1, -1, 1] + 5000


def _summary(workdir):
    return json.loads((workdir / "summary.json").read_text())


def _write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    _write(folder / "a.csv", ["x", "y", "z"], _skewed(1500, 0))
    _write(folder / "b.csv", HEADER, _true_map(_skewed(1200, 1)))
    mapping = mcm.fit(folder / "a.csv", folder / "b.csv", workdir=folder / "run", train=STEPS)
    return folder / "run", mapping


def test_an_affine_map_is_found_at_depth_zero_in_the_users_units(fitted):
    workdir, mapping = fitted
    assert (_summary(workdir)["k1"], mapping.verdict) == (0, "trust")
    rows = _skewed(200, 2)
    assert np.abs(mapping(rows) - _true_map(rows)).mean() < 20  # against a spread of 100 to 400
    assert np.abs(mcm.load(workdir, reverse=True)(_true_map(rows)) - rows).mean() < 0.2


def test_apply_keeps_ids_and_writes_the_names_of_b(fitted, command, tmp_path):
    workdir, mapping = fitted
    rows = _skewed(3, 2)
    _write(
        tmp_path / "new.csv",
        ["id", "z", "y", "x"],
        [[f"s{i}", *r[::-1]] for i, r in enumerate(rows)],
    )
    done = command(
        "mcm.apply", f"--mapping={workdir}", "--input=new.csv", "--output=out.csv", cwd=tmp_path
    )
    assert done.stdout == "Mapped 3 rows to out.csv\n"
    header, *lines = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header == ["id", *HEADER]
    assert [line[0] for line in lines] == ["s0", "s1", "s2"]
    np.testing.assert_allclose(np.array([line[1:] for line in lines], float), mapping(rows))


def test_the_portable_file_holds_the_units(fitted, tmp_path):
    mcm.export_file(fitted[1], tmp_path / "h.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "h.jax").read_bytes()))
    rows = _skewed(7, 2).astype(np.float32)
    np.testing.assert_allclose(exported.call(rows), fitted[1](rows), rtol=1e-5)


@pytest.mark.renders_plots
def test_a_supplied_g_keeps_its_scaling_on_new_rows(fitted, tmp_path):
    a, b = _skewed(100, 3), _true_map(_skewed(100, 4))
    still = {"steps": 1, "h_steps": 1, "learning_rate": 0.0}
    mcm.fit(a, b, workdir=tmp_path, g=fitted[0], train=still, num_seeds=1, allow_rejected=True)
    g, h = (
        mcm.load(tmp_path / row["mapping"], allow_rejected=True)
        for row in _summary(tmp_path)["rows"][:2]
    )
    np.testing.assert_allclose(h(a), g(a), rtol=1e-6)


@pytest.mark.renders_plots
def test_forty_awkward_rows_run_and_export_with_a_warning(tmp_path):
    a, b = _skewed(40, 0) + 5e3, _skewed(40, 1)[:, :2] * [1, 0] + [0, 1700]
    mapping = mcm.fit(a, b, workdir=tmp_path, k1=1, allow_rejected=True, **QUICK)
    assert {"Few items", "Poor match"} & set(doubts(_summary(tmp_path)))
    mcm.export_file(mapping, tmp_path / "h.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "h.jax").read_bytes()))
    rows = a.astype(np.float32)
    np.testing.assert_allclose(exported.call(rows)[:, 0], mapping(rows)[:, 0], atol=1e-3)


@pytest.mark.slow
@pytest.mark.trains_long
@pytest.mark.parametrize("ladder", ["paper", "full"])
def test_a_curved_map_needs_a_hidden_layer(ladder, tmp_path):
    a, b, inputs, targets, _ = tables.TASKS["curved"](np.random.default_rng(0), tmp_path)
    settings = {"ladder": ladder, "num_seeds": 1, "train": {"h_steps": 50}}
    mapping = mcm.fit(a, b, workdir=tmp_path, allow_rejected=True, **settings)

    def error(function):
        return np.square(function(inputs) - targets).mean() / (2 * targets.var(0).mean())

    assert error(mcm.align.ridge(inputs, targets)) > 0.25
    assert _summary(tmp_path)["k1"] > 0
    assert error(mapping) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("ladder", ["paper", "full"])
def test_a_symmetric_domain_warns(ladder, tmp_path):
    a, b, *_ = tables.TASKS["symmetric"](np.random.default_rng(0), tmp_path)
    mcm.fit(a, b, workdir=tmp_path, ladder=ladder, allow_rejected=True, **QUICK)
    assert "Ambiguous" in doubts(_summary(tmp_path))


def test_copying_the_input_warns(tmp_path, capsys):
    mcm.fit(_skewed(600, 0), _skewed(600, 1), workdir=tmp_path, k1=0, **QUICK)
    assert "Warning: Copying" in capsys.readouterr().err


@pytest.mark.renders_plots
def test_fit_raises_when_no_depth_passes(tmp_path):
    b = np.random.default_rng(1).integers(2, size=(3000, 2))
    with pytest.raises(mcm.NoDepthPassedError, match=r"report\.html"):
        mcm.fit(_skewed(3000, 0), b, workdir=tmp_path, depths=[0], threshold=0.02, **QUICK)
    assert _summary(tmp_path)["k1"] is None
