"""Maps files of sets to files of sets, a chunk at a time."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mcm.data import destinations, numpy_files
from mcm.data.sets.format import SetFormat, check_finite
from mcm.data.sets.reading import open_sets
from mcm.files import replacing

_CHUNK_VALUES = 2**20


def map_files(
    function: Callable[[np.ndarray], np.ndarray],
    *,
    source: SetFormat,
    target: SetFormat,
    input: Path,
    output: Path,
    overwrite: bool = False,
    npz_key: str = "",
) -> int:
    """Maps a file, or each file under a folder, and returns the number of sets."""

    def read(path: Path) -> Iterator[np.ndarray]:
        sets = open_sets(path, name=str(path), npz_key=npz_key, shape=source.shape)
        return _chunks(sets, source=str(path))

    def write(chunks: Iterator[np.ndarray], path: Path) -> int:
        with replacing(path) as scratch:
            count = numpy_files.write_npy(scratch, map(function, chunks), target.shape)
            if path.suffix.lower() == ".npz":
                mapped = np.load(scratch)
                with scratch.open("wb") as file:
                    np.savez(file, values=mapped)
        return count

    return destinations.map_each(
        read, write, input=input, output=output, suffixes=numpy_files.SUFFIXES, overwrite=overwrite
    )


def _chunks(sets: np.ndarray, *, source: str) -> Iterator[np.ndarray]:
    step = max(_CHUNK_VALUES // math.prod(sets.shape[1:]), 1)
    for start in range(0, len(sets), step):
        chunk = sets[start : start + step]
        check_finite(chunk, source=source, sets_before=start)
        yield chunk
