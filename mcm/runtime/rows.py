"""How a mapping is called on the rows of a table."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from mcm.io import objects
from mcm.io.table import Chunk, ReadOptions, Table, joined, plain

Network = Callable[[np.ndarray], np.ndarray]  # from encoded rows to encoded rows

_logger = logging.getLogger(__name__)


def map_table(network: Network, source: Any, target: Any, batch: Any) -> Any:
    """An array gives an array. A frame or AnnData gives another, with its other columns."""
    if not objects.is_labelled(batch):
        rows = plain(batch)
        outputs = map_rows(network, source, target, rows)
        if why := source.unfamiliar(rows):
            _logger.warning(f"Unfamiliar values: {why}")
        return outputs
    table, chunk = _read(source, batch)
    mapped = chunk._replace(values=map_table(network, source, target, chunk.values))
    return objects.like(
        batch, table._replace(columns=target.columns, width=target.shape[0]), mapped
    )


def map_rows(network: Network, source: Any, target: Any, rows: np.ndarray) -> np.ndarray:
    """From A's units to B's."""
    return target.decode(network(source.encode(rows)))


def values_of(source: Any, batch: Any) -> Any:
    """The columns that a mapping reads, as an array."""
    return _read(source, batch)[1].values if objects.is_labelled(batch) else plain(batch)


def _read(source: Any, labelled: Any) -> tuple[Table, Chunk]:
    options = source.reading(ReadOptions())
    table = objects.open_object(labelled, label="input", options=options, expected=source.expected)
    return table, joined(list(table.chunks), table.width)
