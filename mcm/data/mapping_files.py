"""Chooses the reader and writer for applying a mapping to files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mcm.data.images import mapping_files as images
from mcm.data.images.format import ImageFormat
from mcm.data.sets import mapping_files as sets
from mcm.data.sets.format import SetFormat
from mcm.data.tables import mapping_files as tables
from mcm.data.tables.options import TableOptions
from mcm.data.tables.reading import TABLE_SUFFIXES
from mcm.errors import InputError


def map_files(
    function: Callable[[np.ndarray], np.ndarray],
    *,
    source: Any,
    target: Any,
    input: Path,
    output: Path,
    overwrite: bool,
    skip_bad_files: bool,
    table_options: dict[str, Any],
) -> int:
    """`source` and `target` are the mapping's formats. Returns the number of items written."""
    paths: dict[str, Any] = {"input": input, "output": output, "overwrite": overwrite}
    if isinstance(source, ImageFormat):
        if input.suffix.lower() in TABLE_SUFFIXES and input.is_file():
            raise InputError(
                f"This mapping takes image files, and {input} is not one. Give an image or a "
                "folder; for an array of images, call mcm.load(...)(array) in Python."
            )
        return images.map_files(function, source=source, skip_bad_files=skip_bad_files, **paths)
    options = TableOptions(**table_options)
    if isinstance(source, SetFormat):
        return sets.map_files(
            function, source=source, target=target, npz_key=options.npz_key, **paths
        )
    return tables.map_files(function, source=source, target=target, options=options, **paths)
