"""Maps table files to table files, a chunk at a time."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mcm.data import destinations
from mcm.data.tables.format import TableFormat
from mcm.data.tables.options import TableOptions
from mcm.data.tables.reading import TABLE_SUFFIXES, open_table
from mcm.data.tables.table import Chunk, Table
from mcm.data.tables.writing import write_table


def map_files(
    function: Callable[[np.ndarray], np.ndarray],
    *,
    source: TableFormat,
    target: TableFormat,
    input: Path,
    output: Path,
    overwrite: bool = False,
    options: TableOptions | None = None,
) -> int:
    """Maps a table, or each table under a folder, and returns the number of rows.

    `function` maps an N x D batch in the source's units to the target's units.
    """

    def read(path: Path) -> Table:
        return open_table(path, options=options or TableOptions(), expected=source)

    def write(table: Table, path: Path) -> int:
        chunks = (Chunk(np.asarray(function(rows), np.float64), ids) for rows, ids in table.chunks)
        mapped = Table(table.source, target.shape[0], chunks, target.columns, table.id_name)
        return write_table(mapped, path)

    return destinations.map_each(
        read, write, input=input, output=output, suffixes=TABLE_SUFFIXES, overwrite=overwrite
    )
