"""Streams tables through a mapping."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcm import progress
from mcm.errors import InputError
from mcm.io import carrying, formats
from mcm.io.table import Chunk, Table, Tally, joined, rows_per_chunk
from mcm.kinds.kind import Mapper
from mcm.kinds.tables.format import column_name
from mcm.kinds.tables.loading import TableOptions, open_table

if TYPE_CHECKING:
    from mcm.runtime.mapping import Mapping

_ROWS_PER_CALL = 512  # A mapping pads fewer rows, and takes as long over them.
_LARGEST = 1e18  # standard deviations, whose square float32 still holds
_logger = logging.getLogger(__name__)


def mapper_of(mapping: "Mapping", noise: int = 0) -> Mapper:
    """Its function knows no training ranges, so that `mapped` alone warns, once for a table."""
    source: Any = mapping.source
    silent = dataclasses.replace(mapping, source=dataclasses.replace(source, low=()))
    return Mapper(functools.partial(silent, noise=noise), source, mapping.target)


def convert(
    mapper: Mapper,
    folder: Path,
    names: list[str],
    options: TableOptions,
    *,
    float32: bool = False,
    keep_columns: bool = True,
) -> Iterator[tuple[str, Table]]:
    """Maps each table a chunk at a time, and carries through all else that it holds."""
    is_transposed = mapper.source.reading(options).transpose == "yes"
    dtype = np.float32 if float32 else np.float64

    def output_for(name: str) -> Table:
        table = open_table(folder / name, options, mapper.source)._replace(tally=Tally())
        output = table._replace(
            width=mapper.target.shape[0],
            columns=mapper.target.columns,
            chunks=mapped(mapper, table, dtype),
            dtype=dtype,
            is_by_name=bool(mapper.source.columns),
        )
        return carrying.named(output if keep_columns else carrying.without_others(output))

    for name in names[1:]:  # A folder's files are refused before anything is written.
        output, check = output_for(name), formats.codecs(name)["table"].check
        if check and not is_transposed:
            check(output)
    for name in names:
        output = output_for(name)
        yield name, carrying.turned_back(output) if is_transposed else output


def opened(
    mapper: Mapper, folder: Path, names: list[str], options: TableOptions
) -> Iterator[tuple[str, Table]]:
    for name in names[1:]:  # A wrong layout is reported before anything is written.
        open_table(folder / name, options, mapper.source)
    for name in names:
        yield name, open_table(folder / name, options, mapper.source)


def mapped(mapper: Mapper, table: Table, dtype: type[np.floating] = np.float64) -> Iterator[Chunk]:
    calls = rows_per_chunk(max(table.width, *mapper.target.shape)) // _ROWS_PER_CALL
    warning, tally = "", table.tally or Tally()
    with progress.rows("Mapping", table.source, table.length) as bar:
        for chunk in regrouped(table.chunks, max(calls, 1) * _ROWS_PER_CALL, table.width):
            bar.update(len(chunk.values))
            is_complete = ~np.isnan(chunk.values).any(axis=1)
            tally.dropped += (tally.read + 1 + np.flatnonzero(~is_complete)).tolist()
            tally.read += len(is_complete)
            if not is_complete.any():
                continue
            chunk = chunk if is_complete.all() else chunk.take(np.flatnonzero(is_complete))
            if not warning and (warning := mapper.source.unfamiliar(chunk.values)):
                _logger.warning(f"Unfamiliar values in {table.source}: {warning}")
            mapper.source.check_codes_fit(chunk.values, dtype)
            mapper.on_inputs(chunk.values)
            yield chunk._replace(values=_outputs(mapper, chunk, table.source))
    if lost := len(tally.dropped):
        _logger.warning(
            f"Missing values: {lost:,} of the {tally.read:,} rows of {table.source} were left out."
        )


def _outputs(mapper: Mapper, chunk: Chunk, source: str) -> np.ndarray:
    measured = mapper.source.measurements(chunk.values)
    with np.errstate(over="ignore"):
        sizes = abs(measured - mapper.source.mean) / mapper.source.factors
    if sizes.max() > _LARGEST:
        row, column = np.unravel_index(sizes.argmax(), sizes.shape)
        raise InputError(
            f"{source}, row {chunk.lines[row]}, {column_name(mapper.source.columns, int(column))} "
            f"is {chunk.values[row, column]:g}, too far from the training rows to be mapped. "
            "Correct it or remove the row."
        )
    return np.asarray(mapper.function(chunk.values), np.float64)


def regrouped(chunks: Iterable[Chunk], size: int, width: int) -> Iterator[Chunk]:
    """The same rows, in chunks of `size` but for the last."""
    parts, count = list[Chunk](), 0
    for chunk in chunks:
        parts.append(chunk)
        if (count := count + len(chunk.values)) >= size:
            whole, places = joined(parts, width), np.arange(count)
            *full, rest = map(whole.take, np.split(places, range(size, count + 1, size)))
            parts, count = [rest], len(rest.values)
            yield from full
    if count:
        yield joined(parts, width)
