"""Opens sets from an array, a .npy file or a .npz file."""

import os
from pathlib import Path

import numpy as np

from mcm.data import numpy_files
from mcm.data.inputs import Source
from mcm.data.sets.format import as_sets
from mcm.errors import InputError


def open_sets(
    source: Source, *, name: str, npz_key: str = "", shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """A .npy file stays on disk until it is indexed. `name` stands for the source in errors."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.exists() and not (path.is_file() and path.suffix.lower() in numpy_files.SUFFIXES):
            raise InputError(f"{path} is no file of sets. Save an N x n x D array as .npy or .npz.")
        source = numpy_files.load(path, "sets", key=npz_key)
    return as_sets(source, source=name, shape=shape)
