"""Maps table files to table files, a chunk at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mcm.data import destinations
from mcm.data.tables.format import TableFormat
from mcm.data.tables.options import TableOptions, UnsettledError
from mcm.data.tables.reading import TABLE_SUFFIXES, open_table
from mcm.data.tables.table import Chunk, Table
from mcm.data.tables.writing import write_table
from mcm.errors import InputError

Function = Callable[[np.ndarray], np.ndarray]


def map_files(
    function: Function,
    *,
    source: TableFormat,
    target: TableFormat,
    input: Path,
    output: Path,
    overwrite: bool = False,
    options: TableOptions | None = None,
) -> int:
    """Maps a table, or each table under a folder, and returns the number of rows.

    `function` maps an N x D batch in the source's units to the target's units. Messages name
    `options` as the flags of `mcm.apply`: `--decimal`, not `--config.data.decimal`.
    """
    options = options or TableOptions()
    try:
        jobs = destinations.plan(input, output, suffixes=TABLE_SUFFIXES, overwrite=overwrite)
        # Opening them all first reports a wrong layout before anything is written.
        for path in list(jobs)[1:]:
            open_table(path, options=options, expected=source)
        count = 0
        for path, destination in jobs.items():
            table = open_table(path, options=options, expected=source)
            count += write_table(_mapped(table, function, target), destination)
        return count
    except UnsettledError as error:
        raise InputError(str(error).replace(error.FLAG_PREFIX, "--")) from None
    except OSError as error:
        raise InputError(
            f"Cannot map {input} to {output}: {error}. Check the permissions and free space."
        ) from None


def _mapped(table: Table, function: Function, target: TableFormat) -> Table:
    def chunks() -> Iterator[Chunk]:
        for values, ids in table.chunks:
            yield Chunk(np.asarray(function(values), np.float64), ids)

    return Table(table.source, target.shape[0], chunks(), target.columns, table.id_name)
