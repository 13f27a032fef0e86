"""Maps files of sets to files of sets, a chunk at a time."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mcm.data import destinations
from mcm.data.sets.format import SetFormat, check_finite
from mcm.data.sets.reading import SUFFIXES, open_sets
from mcm.errors import InputError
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

    def read(path: Path) -> np.ndarray:
        return open_sets(path, name=str(path), npz_key=npz_key, shape=source.shape)

    def write(path: Path, destination: Path) -> int:
        sets, step = read(path), max(_CHUNK_VALUES // math.prod(source.shape), 1)
        header = {"descr": "<f8", "fortran_order": False, "shape": (len(sets), *target.shape)}
        with replacing(destination) as scratch:
            with scratch.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                for start in range(0, len(sets), step):
                    chunk = sets[start : start + step]
                    check_finite(chunk, source=str(path), sets_before=start)
                    file.write(function(chunk).astype("<f8").tobytes())
            if destination.suffix.lower() == ".npz":
                mapped = np.load(scratch)
                with scratch.open("wb") as file:
                    np.savez(file, values=mapped)
        return len(sets)

    try:
        jobs = destinations.plan(input, output, suffixes=SUFFIXES, overwrite=overwrite)
        for path in list(jobs)[1:]:  # a wrong shape is reported before anything is written
            read(path)
        return sum(write(*job) for job in jobs.items())
    except OSError as error:
        raise InputError(
            f"Cannot map {input} to {output}: {error}. Check the permissions and free space."
        ) from None
