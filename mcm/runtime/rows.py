"""How a mapping is called on the rows of a table."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from mcm.errors import InputError
from mcm.io import objects
from mcm.io.table import Chunk, ReadOptions, Table, as_rows, joined, plain
from mcm.runtime import decoding

Network = Callable[[np.ndarray], np.ndarray]  # from encoded rows to encoded rows

_logger = logging.getLogger(__name__)


def map_table(mapping: Any, network: Network, batch: Any) -> Any:
    """An array gives an array. A frame or AnnData gives another, with its other columns."""
    if not objects.is_labelled(batch):
        rows = plain(batch)
        outputs = map_rows(mapping, network, rows, strict=True)
        if why := mapping.source.unfamiliar(rows):
            _logger.warning(f"Unfamiliar values: {why}")
        return outputs
    table, chunk = _read(mapping.source, batch)
    mapped = chunk._replace(values=map_table(mapping, network, chunk.values))
    target = mapping.target
    return objects.like(
        batch, table._replace(columns=target.columns, width=target.shape[0]), mapped
    )


def map_rows(mapping: Any, network: Network, batch: Any, *, strict: bool = False) -> np.ndarray:
    """From A's units to B's. If `strict`, a value that an unfounded bound would change stops it."""
    encoded = mapping.source.encode(batch)
    rows = as_rows(batch, source="The input").astype(np.float64, copy=False)
    mapping.source.check_codes_fit(rows, np.float64)
    outputs, is_cut = decoding.decoded(mapping, rows, network(encoded))
    if strict and is_cut.any():
        column = int(is_cut.any(axis=0).argmax())
        name = repr(mapping.target.columns[column]) if mapping.target.columns else column + 1
        bound = outputs[is_cut[:, column], column][0]
        raise InputError(
            f"This mapping would force some outputs in column {name} to {bound:g}. An earlier "
            "release took that for a bound, only because B's rows happened to keep to it. Train "
            "again, in a new --workdir."
        )
    return outputs


def values_of(source: Any, batch: Any) -> Any:
    """The columns that a mapping reads, as an array."""
    return _read(source, batch)[1].values if objects.is_labelled(batch) else plain(batch)


def _read(source: Any, labelled: Any) -> tuple[Table, Chunk]:
    options = source.reading(ReadOptions())
    table = objects.open_object(labelled, label="input", options=options, expected=source.expected)
    return table, joined(list(table.chunks), table.width)
