import functools
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import mcm
from mcm.kinds import loading
from mcm.runtime.mapping import teacher_cache

IMAGES = np.random.default_rng(0).integers(0, 256, (300, 16, 16, 1), np.uint8)

load = functools.partial(mcm.load, allow_rejected=True)  # as so short a run is


@pytest.fixture(scope="module")
def mapping(tiny_run):
    return load(tiny_run[0])


@pytest.fixture
def export(tiny_run, tmp_path):
    workdir, summary = tiny_run
    return shutil.copytree(workdir / summary["mapping"], tmp_path / "moved")


def test_an_item_maps_the_same_alone_in_a_batch_and_in_a_padded_last_batch(mapping):
    together = mapping(IMAGES)
    assert together.std(0).max() > 1e-3
    for index in (0, 100, 299):
        np.testing.assert_allclose(
            mapping(IMAGES[index : index + 1])[0], together[index], atol=1e-6
        )


def test_inputs_and_outputs(mapping):
    outputs = mapping(IMAGES[:4])
    assert (outputs.dtype, outputs.shape) == (np.float32, (4, 16, 16, 1))
    assert 0 <= outputs.min() < outputs.max() <= 1
    np.testing.assert_allclose(mapping(IMAGES[:4] / 255), outputs, atol=1e-6)
    assert mapping(IMAGES[:0]).shape == (0, 16, 16, 1)
    photos = np.zeros((2, 50, 70, 3), np.uint8)
    assert mapping(photos).shape == (2, 50, 70, 1)
    assert mapping(photos, full_size=False).shape == (2, 16, 16, 1)
    with pytest.raises(mcm.InputError):
        mapping(IMAGES[:4].astype(float))


def test_an_export_opens_alone(mapping, export):
    np.testing.assert_array_equal(load(export)(IMAGES), mapping(IMAGES))


def test_a_run_reverses_through_g_and_h_does_not(tiny_run):
    workdir, summary = tiny_run
    g, h = (workdir / row["mapping"] for row in summary["rows"][:2])
    backward = load(workdir, reverse=True)(IMAGES)
    for path in (g, g.parent):
        np.testing.assert_array_equal(load(path, reverse=True)(IMAGES), backward)
    assert np.abs(load(g)(IMAGES) - backward).mean() > 0.01
    with pytest.raises(mcm.InputError, match="A to B only"):
        load(h, reverse=True)


@pytest.mark.parametrize("name", ["weights.npz", "mapping.json"])
@pytest.mark.parametrize("damage", ["truncate", "alter"])
def test_a_damaged_export_is_refused(export, name, damage):
    content = bytearray((export / name).read_bytes())
    if damage == "truncate":
        del content[len(content) // 2 :]
    else:
        content[content.index(b"255") if name == "mapping.json" else len(content) // 2] ^= 1
    (export / name).write_bytes(content)
    with pytest.raises(mcm.InputError, match="damaged"):
        load(export)


def test_a_later_format_is_refused(export):
    record = json.loads((export / "mapping.json").read_text())
    (export / "mapping.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(mcm.InputError, match="Upgrade"):
        load(export)


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(mcm.InputError, match="holds no run"):
        load(tmp_path)
    with pytest.raises(mcm.InputError, match="does not exist"):
        load(tmp_path / "missing")


def test_the_portable_file_runs_without_mcm(tiny_run, mapping, command, tmp_path):
    done = command(
        "mcm.export", f"--mapping={tiny_run[0]}", "--allow_rejected", f"--output={tmp_path}/h.jax"
    )
    assert done.returncode == 0, done.stderr
    np.save(tmp_path / "x.npy", IMAGES[:5].astype(np.float32) / 255)
    script = (
        "import sys; sys.modules['mcm'] = sys.modules['flax'] = None; import jax, numpy as np\n"
        "f = jax.export.deserialize(bytearray(open('h.jax', 'rb').read()))\n"
        "np.save('y.npy', f.call(np.load('x.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), mapping(IMAGES[:5]), atol=1e-5)
    with pytest.raises(mcm.InputError, match="exists"):
        mcm.export_file(mapping, tmp_path / "h.jax")


def test_a_teacher_cache_holds_gs_outputs_by_row_where_that_saves_work(mapping):
    a, rows = loading.builtin("edges2bags", size=16)[0].a, np.array([2000, 3, 3])
    assert teacher_cache(mapping, a, items_drawn=len(a.train)) is None
    cache = teacher_cache(mapping, a, items_drawn=10**5)
    np.testing.assert_allclose(cache[rows], mapping(a.train[rows]), atol=1e-6)
