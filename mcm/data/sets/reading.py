"""Opens sets from an array, a .npy file or a .npz file."""

import os
import zipfile
import zlib
from pathlib import Path

import numpy as np

from mcm.data.sets.format import as_sets
from mcm.errors import InputError

SUFFIXES = (".npy", ".npz")

Source = str | os.PathLike[str] | np.ndarray


def open_sets(
    source: Source, *, name: str, npz_key: str = "", shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """A .npy file stays on disk until it is indexed. `name` stands for the source in errors."""
    if isinstance(source, str | os.PathLike):
        source = _load(Path(source).expanduser(), npz_key)
    return as_sets(source, source=name, shape=shape)


def _load(path: Path, npz_key: str) -> np.ndarray:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_file() or path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is no file of sets. Save an N x n x D array as .npy or .npz.")
    try:
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return stored
        with stored:
            names = [npz_key] if npz_key in stored else stored.files
            arrays = {name: array for name in names if np.ndim(array := stored[name]) == 3}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}. Check its permissions.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, is no NumPy file, or holds pickled objects, as sets of unequal "
            "size are. Save one N x n x D array with np.save."
        ) from None
    if len(arrays) != 1:
        raise InputError(
            f"{path} holds {len(arrays)} arrays with three axes, of {names}. Save one N x n x D "
            "array, or name it with the npz_key option."
        )
    return next(iter(arrays.values()))
