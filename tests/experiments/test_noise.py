"""Section 2's noise input."""

import pathlib

import filelock
import jax
import numpy as np
import pytest

import mcm


@pytest.fixture(scope="module")
def one_to_many(shared_folder):
    """Each item of A has a line of matches in B: its own value, beside any second one."""
    generator, workdir = np.random.default_rng(0), shared_folder / "noise"
    a, first = generator.exponential(size=(2, 1500, 1))
    b = np.hstack([first, generator.normal(0, 0.7, first.shape)])
    train = {"steps": 400, "h_steps": 20, "batch_size": 128, "learning_rate": 0.005}
    network = {"noise": 2, "width": 16}
    with filelock.FileLock(shared_folder / "noise.lock"):  # a second process finds it finished
        return workdir, mcm.fit(a, b, workdir=workdir, depths=(0, 1), train=train, network=network)


@pytest.mark.slow
@pytest.mark.trains_long
def test_noise_supplies_what_a_lacks(one_to_many):
    workdir, mapping = one_to_many
    matches = np.concatenate([mapping([[2.0]], noise=draw) for draw in range(200)])
    assert matches[:, 0].mean() == pytest.approx(2, abs=0.3)
    assert matches[:, 0].std() < 0.25 < 0.4 < matches[:, 1].std()
    assert "Seeds disagree" not in (workdir / "summary.json").read_text()


@pytest.mark.slow
@pytest.mark.trains_long
def test_an_items_match_does_not_depend_on_its_batch(one_to_many):
    mapping, rows = one_to_many[1], np.array([[0.5], [1.0], [2.0]])
    np.testing.assert_allclose(mapping(rows, noise=3)[2], mapping(rows[2:], noise=3)[0], atol=1e-6)
    with pytest.raises(mcm.InputError, match=r"shape \(3, 2\)"):
        mapping(rows, noise=np.zeros(3))


@pytest.mark.slow
@pytest.mark.trains_long
def test_the_portable_file_takes_the_noise(one_to_many, tmp_path):
    mcm.export_file(one_to_many[1], path := pathlib.Path(tmp_path, "mapping.jax"))
    rows, noise = np.float32([[0.5]]), np.float32([[1, -1]])
    outputs = jax.export.deserialize(bytearray(path.read_bytes())).call(rows, noise)
    np.testing.assert_allclose(outputs, one_to_many[1](rows, noise=noise), atol=1e-4)


def test_a_mapping_without_noise_refuses_it(tiny_run):
    with pytest.raises(mcm.InputError, match="reads no noise"):
        mcm.load(tiny_run[0], allow_rejected=True)(np.zeros((1, 16, 16, 1)), noise=1)
