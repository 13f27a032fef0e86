"""The experiments that fill the paper's tables."""

import csv
import shutil

import numpy as np
import pytest

import mcm
from mcm.data.builtin import synthetic
from mcm.kinds import loading

ROWS = {"train.steps": 30, "train.batch_size": 32, "network.width": 8}


def _cells(summary, *keys):
    return [tuple(row.get(key) for key in keys) for row in summary["rows"] if row["mapping"]]


def _table(summary, name):
    return next(table for table in summary["tables"] if table["name"] == name)


@pytest.fixture
def run(make_config, tiny_settings, tiny_data, tiny_run, tmp_path):
    """Runs on the tiny images, with the stages of the tiny run already there."""
    shutil.copytree(tiny_run[0], tmp_path, dirs_exist_ok=True)

    def run(descriptor=None, **changes):
        config = make_config(tiny_settings, tiny_data, {"k1": None, "descriptor": "pca"}, changes)
        return mcm.run(config, tmp_path, descriptor=descriptor)

    return run


@pytest.fixture
def few_rows(monkeypatch):
    """The built-in tables have 400 rows, as searching and scoring take longer than training."""
    draw = synthetic.Law.draw
    monkeypatch.setattr(synthetic.Law, "draw", lambda law, count: draw(law, 400))


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory):
    """Small tables: one with a planted reflection, and one with no symmetry."""
    generator, folder = np.random.default_rng(0), tmp_path_factory.mktemp("mirrored")
    corners = np.array([[4, 0, 0], [0, 4, 0], [0, 0, 4], [0, 0, 0]])
    rows = generator.normal(generator.choice(corners, 2000, p=(0.55, 0.3, 0.1, 0.05)), 0.3)
    np.save(folder / "no.npy", rows)
    rows[::2, 0] *= -1
    np.save(folder / "yes.npy", rows)
    return folder


def test_a_depth_sweep_with_its_control(run, tmp_path, capsys):
    def brightness(images):
        return images.mean((2, 3))

    summary = run(brightness, experiment="depth_sweep", depths=(4,), **{"sweep.supervised": True})
    assert capsys.readouterr().err.count("already finished") == 2
    assert _cells(summary, "role", "seed") == [
        *[("g", 0), ("g", 1)],
        *[("supervised", 0), ("supervised", 1)],
    ]
    assert "25 true pairs were scored" in " ".join(summary["notes"])  # the others trained it
    assert "Descriptor: brightness" in _table(summary, "semantics")["caption"]
    assert [line[0] for line in _table(summary, "norms")["cells"][1:]] == ["A to B", "B to A"]
    with (tmp_path / "tables/alignment.csv").open() as file:
        line = next(csv.DictReader(file))
    errors = [row["metrics"]["l1"] for row in summary["rows"][:2]]
    assert float(line["l1"]) == pytest.approx(np.mean(errors))
    assert float(line["l1_std"]) == pytest.approx(np.std(errors, ddof=1))
    assert r"\begin{tabular}" in (tmp_path / "report.html").read_text()
    assert "Round trips" in (tmp_path / "report.html").read_text()
    assert len(list(tmp_path.glob("tables/*"))) == 12


@pytest.mark.slow
def test_the_control_learns_from_pairs_and_needs_them(few_rows, make_config, tmp_path):
    keys = {"experiment": "depth_sweep", "num_seeds": 1, "depths": (0,), "sweep.supervised": True}
    fast = {"train.steps": 300, "train.learning_rate": 0.02, "search": False}
    summary = mcm.run(make_config(ROWS, keys, fast, {"data.task": "squares"}), tmp_path / "pairs")
    assert summary["rows"][1]["metrics"]["relative_error"] < 0.01
    unpaired = {"data.task": "bags2shoes", "depths": (2,), "data.image_size": 16}
    with pytest.raises(mcm.InputError, match="needs 20 or more true pairs"):
        mcm.run(make_config(keys, unpaired), tmp_path / "none")


@pytest.mark.slow
def test_a_comparison_holds_h_nearer_to_g_as_lambda_grows(few_rows, make_config, tmp_path):
    keys = {"compare": True, "num_seeds": 1, "k1": 0, "sweep.k2": (1,), "sweep.lam": (0, 10)}
    summary = mcm.run(make_config(ROWS, keys, {"data.task": "ramps"}), tmp_path)
    assert _cells(summary, "role", "depth", "lam") == [
        *[("g", 0, None), ("baseline", 1, None)],
        *[("h", 1, 0), ("h", 1, 10)],
    ]
    free, held = (row["metrics"]["distance_to_g"] for row in summary["rows"][2:4])
    assert held < free / 2
    assert summary["mapping"] == summary["rows"][3]["mapping"]
    assert _table(summary, "comparison")["cells"][0][3:7] == [
        *["similarity", "separation"],
        *["discrepancy", "distance to g"],
    ]


@pytest.mark.slow
def test_norms_are_those_of_networks_that_fit_g(few_rows, make_config, tmp_path):
    keys = {"experiment": "norms", "num_seeds": 1, "depths": (0,), "norms.depth": 2}
    fast = {"train.steps": 300, "train.learning_rate": 0.02, "data.task": "ramps"}
    summary = mcm.run(make_config(ROWS, keys, fast), tmp_path)
    assert _cells(summary, "direction", "depth")[1:] == [("A to B", 2), ("B to A", 2)]
    for row in summary["rows"][1:]:
        assert row["metrics"]["distance_to_g"] < 0.05
        with np.load(tmp_path / row["mapping"] / "weights.npz") as weights:
            total = sum(np.abs(array).sum() for array in weights.values())
        assert row["metrics"]["l1_norm"] == pytest.approx(total)


@pytest.mark.parametrize("planted", ["yes", "no"])
@pytest.mark.slow
def test_the_dpm_search_finds_a_reflection_only_where_it_is(
    make_config, mirrored, tmp_path, planted
):
    keys = {"experiment": "dpm_search", "num_seeds": 1, "depths": (0, 1)}
    summary = mcm.run(make_config(ROWS, keys, {"data.a": mirrored / f"{planted}.npy"}), tmp_path)
    assert [row["metrics"]["found"] for row in summary["rows"][:2]] == [planted == "yes"] * 2
    if planted == "yes":
        np.testing.assert_allclose(mcm.load(tmp_path)([[4, 0, 0]]), [[-4, 0, 0]], atol=0.4)


def test_a_dpm_among_few_rows_is_called_inconclusive(make_config, mirrored, tmp_path):
    np.save(tmp_path / "few.npy", np.load(mirrored / "yes.npy")[:400])
    keys = {"experiment": "dpm_search", "num_seeds": 1, "depths": (0,)}
    summary = mcm.run(make_config(ROWS, keys, {"data.a": tmp_path / "few.npy"}), tmp_path / "run")
    assert [warning.partition(":")[0] for warning in summary["warnings"]] == [
        "Inconclusive",
        "Few items",
    ]


@pytest.mark.slow
@pytest.mark.trains_long
def test_the_dpm_search_finds_the_negation_of_images(make_config, tmp_path):
    keys = {"experiment": "dpm_search", "num_seeds": 1, "depths": (4,), "data.image_size": 16}
    longer = {"data.task": "negated_shoes", "train.steps": 700, "train.evaluate_every": 700}
    mcm.run(make_config(keys, longer), tmp_path)
    images = loading.builtin("negated_shoes", size=16)[0].a.held_out()
    assert np.abs(mcm.load(tmp_path)(images) - (1 - images)).mean() < 0.1


@pytest.mark.slow
@pytest.mark.trains_long
def test_many_seeds_find_two_maps_between_the_segments(make_config, tmp_path, capsys):
    x = np.random.default_rng(0).random((2, 1500, 1))
    for name, rows in {"a": np.pad(x[0], [(0, 0), (0, 1)]), "b": 3 * x[1]}.items():
        np.save(tmp_path / f"{name}.npy", rows)
    keys = {"experiment": "toy", "num_seeds": 10, "depths": (0,), "train.steps": 200}
    config = make_config(keys, {"data.a": tmp_path / "a.npy", "data.b": tmp_path / "b.npy"})
    summary = mcm.run(config, tmp_path / "run")
    assert [line["distinct_maps"] for line in summary["counts"]] == [2, 2, 2]
    assert all(line["matching_seeds"] >= 8 for line in summary["counts"])
    ends = [
        mcm.load(tmp_path / "run" / path)([[0, 0]])[0, 0] for (path,) in _cells(summary, "mapping")
    ]
    assert sorted(ends) == pytest.approx([0, 3], abs=0.2)
    assert mcm.run(config, tmp_path / "run") == summary
    assert capsys.readouterr().err.count("already finished") == 3
