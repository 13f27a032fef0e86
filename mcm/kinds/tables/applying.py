"""Streams tables through a mapping."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcm import progress
from mcm.io.table import Chunk, Table, rows_per_chunk
from mcm.kinds.kind import Mapper
from mcm.kinds.tables.loading import TableOptions, open_table

if TYPE_CHECKING:
    from mcm.runtime.mapping import Mapping

_ROWS_PER_CALL = 512  # A mapping pads fewer rows, and takes as long over them.
_logger = logging.getLogger(__name__)


def mapper_of(mapping: "Mapping", noise: int = 0) -> Mapper:
    """Its function knows no training ranges, so that `mapped` alone warns, once for a table."""
    source: Any = mapping.source
    silent = dataclasses.replace(mapping, source=dataclasses.replace(source, low=()))
    return Mapper(functools.partial(silent, noise=noise), source, mapping.target)


def convert(
    mapper: Mapper, folder: Path, names: list[str], options: TableOptions, *, float32: bool = False
) -> Iterator[tuple[str, Table]]:
    """Maps each table a chunk at a time, and keeps its ids."""
    target, dtype = mapper.target, np.float32 if float32 else np.float64
    for name, table in opened(mapper, folder, names, options):
        chunks = mapped(mapper, table)
        output = Table(table.source, target.shape[0], chunks, target.columns, table.id_name)
        yield name, output._replace(dtype=dtype)


def opened(
    mapper: Mapper, folder: Path, names: list[str], options: TableOptions
) -> Iterator[tuple[str, Table]]:
    for name in names[1:]:  # A wrong layout is reported before anything is written.
        open_table(folder / name, options, mapper.source)
    for name in names:
        yield name, open_table(folder / name, options, mapper.source)


def mapped(mapper: Mapper, table: Table) -> Iterator[Chunk]:
    calls = rows_per_chunk(max(table.width, *mapper.target.shape)) // _ROWS_PER_CALL
    warning = ""
    with progress.rows("Mapping", table.source, table.length) as bar:
        for rows, ids, _ in regrouped(table.chunks, max(calls, 1) * _ROWS_PER_CALL):
            if not warning and (warning := mapper.source.unfamiliar(rows)):
                _logger.warning(f"Unfamiliar values in {table.source}: {warning}")
            mapper.on_inputs(rows)
            yield Chunk(np.asarray(mapper.function(rows), np.float64), ids)
            bar.update(len(rows))


def regrouped(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    """The same rows and ids, in chunks of `size` but for the last."""
    parts, ids, count = list[np.ndarray](), list[str](), 0
    for chunk in chunks:
        parts.append(chunk.values)
        ids += chunk.ids
        if (count := count + len(chunk.values)) >= size:
            values, whole = np.concatenate(parts), count - count % size
            parts, count = [values[whole:].copy()], count - whole
            for start in range(0, whole, size):
                yield Chunk(values[start : start + size], ids[start : start + size])
            del ids[:whole]
    if count:
        yield Chunk(np.concatenate(parts), ids)
