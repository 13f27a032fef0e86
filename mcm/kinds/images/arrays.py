"""Collections of images held in an array, in memory or in a .npy or .npz file."""

from pathlib import Path

import numpy as np
from PIL import Image

from mcm.data import numpy_files
from mcm.data.domains import Items
from mcm.data.images import decoding
from mcm.data.images.collection import Collection, file_stamp
from mcm.data.images.rows import RowFile
from mcm.errors import InputError


def from_array(array: np.ndarray, *, label: str) -> Collection:
    return _collection(array, array, label=label, path=None)


def from_file(path: Path) -> Collection:
    array = numpy_files.load(path, "images")
    items: Items = array
    if isinstance(array, np.memmap) and array.ndim and array.flags.c_contiguous:
        with path.open("rb") as file:
            items = RowFile(
                file,
                rows=np.arange(len(array)),
                item_shape=array.shape[1:],
                dtype=array.dtype,
                offset=array.offset,
            )
    return _collection(array, items, label=str(path), path=path)


def _collection(array: np.ndarray, items: Items, *, label: str, path: Path | None) -> Collection:
    """Takes the shape and type from `array`, and the pixels from `items`."""
    try:
        decoding.check_layout(array.shape, array.dtype)
        if array.dtype.kind == "f":  # A wrong scale is one mistake, not many bad images.
            decoding.check_range(np.nan_to_num(items[np.arange(min(len(array), 16))]))
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    shape = (*array.shape[1:], 1)[:3]
    stamp = file_stamp(path) if path else ""

    def read(name: str, min_side: int) -> Image.Image:
        return decoding.from_array(items[np.array([int(name)])].reshape(shape))

    return Collection(
        label=label,
        origin=str(path.resolve()) if path else "",
        names=[str(row) for row in range(len(array))],
        read=read,
        stamp=(lambda name: stamp) if path else None,
        numbered=True,
        channels=1 if shape[2] < 3 else 3,
    )
