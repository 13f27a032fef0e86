"""The mapping experiments on a user's own sets."""

import json

import jax
import numpy as np
import pytest

import mcm
from benchmarks.suite import clouds
from mcm.config import resolution
from mcm.kinds import loading

pytestmark = pytest.mark.usefixtures("blank_plots")

QUICK = {"num_seeds": 1, "train.steps": 20, "train.batch_size": 32, "network.width": 8}


@pytest.fixture(scope="module")
def spirals(tmp_path_factory):
    (task, pairs), folder = loading.builtin("spirals"), tmp_path_factory.mktemp("spirals")
    arrays = {"a": task.a.train[:600], "b": task.b.train[:600]}
    arrays |= {"pairs_a": pairs.inputs[:100], "pairs_b": pairs.targets[:100]}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return {f"data.{name}": str(folder / f"{name}.npy") for name in arrays}


@pytest.fixture(scope="module")
def summary(make_config, spirals, tmp_path_factory):
    keys = {"experiment": "sets", "sets.restarts": 4, "train.steps": 300, "train.h_steps": 20}
    config = make_config(QUICK, spirals, keys, {"threshold": 0.25})
    return mcm.run(config, tmp_path_factory.mktemp("sets"))


@pytest.mark.slow
def test_the_equivariant_mapping_keeps_each_row_in_its_place(summary, spirals):
    mapping = mcm.load(summary["workdir"])
    inputs, targets = (np.load(spirals[f"data.pairs_{side}"]) for side in "ab")
    assert np.square(mapping(inputs) - targets).mean() < 0.1 * 2 * targets.var(0).mean()
    order = np.random.default_rng(0).permutation(inputs.shape[1])
    np.testing.assert_allclose(mapping(inputs[:, order]), mapping(inputs)[:, order], atol=1e-4)


@pytest.mark.slow
def test_plain_networks_match_b_each_in_its_own_way(summary):
    _, _, matching, distinct = summary["tables"][0]["cells"][1]
    assert int(matching) == int(distinct) >= 2
    for row in summary["rows"]:
        if row.get("network") == "plain":
            assert row["metrics"]["matched_error"] < 0.6 * row["metrics"]["relative_error"]


@pytest.mark.slow
def test_apply_and_the_portable_file_match_the_mapping(summary, spirals, command, tmp_path):
    mapping, inputs = mcm.load(summary["workdir"]), np.load(spirals["data.pairs_a"])
    flags = f"--mapping={summary['workdir']}", f"--input={spirals['data.pairs_a']}"
    done = command("mcm.apply", *flags, "--output=out.npy", cwd=tmp_path)
    assert done.stdout == "Mapped 100 sets to out.npy\n"
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), mapping(inputs), atol=1e-5)
    mcm.export_file(mapping, tmp_path / "h.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "h.jax").read_bytes()))
    np.testing.assert_allclose(exported.call(np.float32(inputs)), mapping(inputs), atol=1e-4)


@pytest.mark.slow
@pytest.mark.renders_plots
def test_a_sweep_with_an_invariant_critic_and_noise(make_config, spirals, tmp_path):
    keys = {"experiment": "depth_sweep", "depths": (1,), "recipe": "gan_only", "network.noise": 1}
    metrics = mcm.run(make_config(QUICK, spirals, keys), tmp_path)["rows"][0]["metrics"]
    assert metrics["matched_error"] - 1e-12 <= metrics["relative_error"] < 0.1
    assert metrics["separation"] > 0.9
    mapping, sets = mcm.load(tmp_path), np.load(spirals["data.pairs_a"])
    np.testing.assert_allclose(mapping(sets[:, ::-1]), mapping(sets)[:, ::-1], atol=1e-4)


@pytest.mark.slow
@pytest.mark.renders_plots
def test_the_dpm_search_finds_a_mirror_image(make_config, spirals, tmp_path):
    sets = np.load(spirals["data.a"]) + np.array([3, 0])
    sets[::2, :, 0] *= -1
    np.save(tmp_path / "a.npy", sets)
    keys = {"experiment": "dpm_search", "depths": (0,), "data.a": tmp_path / "a.npy"}
    mcm.run(make_config(QUICK, keys), tmp_path / "run")
    assert np.abs(mcm.load(tmp_path / "run")(sets) - sets * [-1, 1]).mean() < 0.3


@pytest.mark.parametrize("experiment", ["sets", "generalization"])
def test_other_data_are_refused(make_config, tmp_path, experiment):
    with pytest.raises(mcm.InputError, match="needs sets"):
        mcm.run(make_config({"experiment": experiment, "data.task": "ramps"}), tmp_path)


@pytest.mark.slow
@pytest.mark.renders_plots
def test_clouds_of_unequal_size_are_fitted_with_an_anchor_and_scored(tmp_path):
    data = clouds.draw(clouds.Task(clouds.box, (10, 30), (40, 90), a_side=100, anchors=1), seed=0)
    known = {key: data[key] for key in ("pairs", "anchors")}
    settings = {"num_seeds": 1, "train": {"h_steps": 20, "batch_size": 16}}
    mapping = mcm.fit(*data["sides"], workdir=tmp_path, **known, **settings)
    (inputs, targets), ridge = data["pairs"], mcm.align.ridge(*map(np.vstack, data["anchors"]))
    error = clouds.error(mapping(inputs), targets)
    assert error <= 1.001 * clouds.error(list(map(ridge, inputs)), targets) < 0.01
    rows = json.loads((tmp_path / "summary.json").read_text())["rows"]
    assert rows[0]["metrics"]["relative_error"] == pytest.approx(error, rel=0.01)


@pytest.mark.slow
def test_a_run_that_took_zeros_for_points_goes_on_so(tmp_path):
    a, b = np.random.default_rng(0).exponential(size=(2, 60, 6, 1))
    a[::2, 4:] = b[::2, 4:] = 0
    settings = {"k1": 0, "num_seeds": 1, "train": {"h_steps": 2, "batch_size": 8}}
    settings["allow_rejected"] = True
    first = mcm.fit(a, b, workdir=tmp_path, data={"as_stored": True}, **settings)
    again = mcm.fit(a, b, workdir=tmp_path, **settings)
    np.testing.assert_array_equal(again(a), first(a))
    assert again(a)[0, 4:].all()


@pytest.mark.parametrize(("shift", "rung"), [(0, "doing nothing"), (9, "a shift of all points")])
def test_sets_that_differ_by_a_shift_at_most_are_not_turned(shift, rung, spirals, tmp_path):
    a, other = np.split(np.load(spirals["data.a"]), 2)
    mapping = mcm.fit(a, other + shift, workdir=tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["rung"] == rung
    np.testing.assert_allclose(mapping(a), a + shift, atol=0.1 * a.std() if shift else 1e-5)
    np.testing.assert_allclose(mcm.load(tmp_path, reverse=True)(mapping(a)), a, atol=1e-4)


def test_the_shipped_config_reads_its_built_in_sets(tmp_path):
    run = resolution.prepare(mcm.load_config("sets"), tmp_path, {})
    assert run.task.a.item_shape == (12, 2)
