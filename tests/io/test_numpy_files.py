import zipfile

import numpy as np
import pytest

from mcm import InputError
from mcm.io import numpy_files

SETS = numpy_files.Wanted((3,), "sets", "N x n x D")
SHAPES = {(3, 4): (5, 8, 8, 3), (2,): (5, 2), (3,): (5, 4, 2)}
RAGGED = np.array([np.ones((2, 2)), np.ones((3, 2))], object)


@pytest.mark.parametrize(("axes", "shape"), SHAPES.items())
def test_an_archives_other_contents_stay_unread(axes, shape, tmp_path):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, labels=np.arange(5), notes=RAGGED, x=np.ones(shape))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("README.txt", "Five items.")
    assert numpy_files.load(path, SETS._replace(axes=axes), key="absent").shape == shape
    assert numpy_files.stored_shape(path, "") == shape
    assert numpy_files.stored_shape(path, "labels") == (5,)


@pytest.mark.parametrize(
    ("arrays", "key", "message"),
    [
        ({"x": np.ones(5)}, "", "holds none.*N x n x D"),
        ({"x": RAGGED}, "", "pickled"),
        ({"x": RAGGED, "y": np.ones((5, 4, 2))}, "x", "pickled"),
        (dict.fromkeys("xy", np.ones((5, 4, 2))), "", "'x', 'y'.*array=x"),
        (dict.fromkeys("xy", np.ones((5, 4, 2))), None, "'x', 'y'.*np.save"),
    ],
)
def test_refusals_name_the_cause_and_a_fix_that_applies(arrays, key, message, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        numpy_files.load(tmp_path / "a.npz", SETS, key=key)
