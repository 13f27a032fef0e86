"""How each kind of data gets from users' files into a task, and from a mapping back to files."""

import dataclasses
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from mcm.data.domains import Format, Pairs, Task
from mcm.data.images import mapping_files as image_files
from mcm.data.images import sources as images
from mcm.data.images.format import ImageFormat
from mcm.data.images.options import ImageOptions
from mcm.data.sets import mapping_files as set_files
from mcm.data.sets import sources as sets
from mcm.data.sets.format import SetFormat
from mcm.data.tables import mapping_files as table_files
from mcm.data.tables import sources as tables
from mcm.data.tables.format import TableFormat
from mcm.data.tables.options import TableOptions
from mcm.data.tables.reading import TABLE_SUFFIXES
from mcm.errors import InputError

Loaded = tuple[Task, Pairs | None]


class Reader(NamedTuple):
    """One kind's files.

    Attributes:
        format: The class of its sides' formats.
        name, item: What messages call the data, and one item of it.
        options: The `data.*` keys that apply.
        load_sides: Takes `(a, b, options, *, pairs_a, pairs_b)`, with those keys' values.
        map_files: Takes `(function, flags, *, source, target, input, output, overwrite)`, where
            `flags` are the other flags of `mcm.apply`. Returns the number of items written.
    """

    format: type[Format]
    name: str
    item: str
    options: Collection[str]
    load_sides: Callable[..., Loaded]
    map_files: Callable[..., int]


def _map_images(
    function: Any, flags: dict[str, Any], *, target: Format, input: Path, **keys: Any
) -> int:
    if input.suffix.lower() in TABLE_SUFFIXES and input.is_file():
        raise InputError(
            f"This mapping takes image files, and {input} is not one. Give an image or a "
            "folder; for an array of images, call mcm.load(...)(array) in Python."
        )
    skip = flags["skip_bad_files"]
    return image_files.map_files(function, input=input, skip_bad_files=skip, **keys)


def _map_tables(function: Any, flags: dict[str, Any], **keys: Any) -> int:
    options = TableOptions(**{key: flags[key] for key in TABLES.options if key in flags})
    return table_files.map_files(function, options=options, **keys)


IMAGES = Reader(
    format=ImageFormat,
    name="images",
    item="image",
    options=dataclasses.asdict(ImageOptions()),
    load_sides=lambda a, b, options, **pairs: images.load_sides(
        a, b, options=ImageOptions(**options), **pairs
    ),
    map_files=_map_images,
)
TABLES = Reader(
    format=TableFormat,
    name="tables",
    item="row",
    options=dataclasses.asdict(TableOptions()),
    load_sides=lambda a, b, options, **pairs: tables.load_sides(
        a, b, options=TableOptions(**options), **pairs
    ),
    map_files=_map_tables,
)
SETS = Reader(
    format=SetFormat,
    name="sets",
    item="set",
    options=sets.OPTIONS,
    load_sides=lambda a, b, options, **pairs: sets.load_sides(a, b, **options, **pairs),
    map_files=lambda function, flags, **keys: set_files.map_files(
        function, npz_key=flags["npz_key"], **keys
    ),
)
