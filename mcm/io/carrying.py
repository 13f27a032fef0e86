"""Where mapped values go among all that their input holds, and what an output must not lose.

Each function takes an output: the input's `Table`, with the width, names and values of B.

Each of B's columns takes the place of the input's column of that name, or else the first place that
is left, and any more follow the last of them. An unmapped column that has one of B's names gets
"_input" added to its own.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from mcm.errors import InputError
from mcm.io.table import Chunk, Table, listing, plain, whole

Cell = TypeVar("Cell")

_ROUNDING = 1e-4  # of a column's deviation, which a narrower type may lose


def named(table: Table) -> Table:
    """A mapping that knows no names leaves the input's own."""
    names = tuple(table.headings[place] for place in table.places)
    if table.columns or table.is_by_name or not (all(names) and len(set(names)) == table.width):
        return table
    return table._replace(columns=names) if len(names) == table.width else table


def without_others(table: Table) -> Table:
    """Only its ids and values, as --nokeep_columns asks."""
    ids = slice(table.id_name is not None)
    return table._replace(
        others=table.others[ids], other_places=table.other_places[ids], keeps_others=False
    )


def namesakes(table: Table) -> list[int | None]:
    """For each of B's columns, the place of one that was read under its name, in any case."""
    if not table.columns:
        return [None] * table.width
    exact, of_b = {table.headings[place]: place for place in table.places}, set(table.columns)
    folded = {name.casefold(): place for name, place in exact.items() if name not in of_b}
    return [
        exact[name] if name in exact else folded.pop(name.casefold(), None)
        for name in table.columns
    ]


def value_places(table: Table, *, as_trained: bool = False) -> list[int]:
    """Each of B's columns takes the place of its namesake, or else the first that is left.

    Those for which none is left share the last. With `as_trained`, or where B has no names to tell
    its columns by, the places are handed out in the order of the training table's columns.
    """
    taken = namesakes(table)
    used, last = set(taken), max(table.places)
    places = table.places if as_trained or not table.columns else sorted(table.places)
    spare = (place for place in places if place not in used)
    return [next(spare, last) if place is None else place for place in taken]


def order(table: Table, other_places: Sequence[int]) -> list[int]:
    """Sorts a row of the values, followed by the cells from `other_places`, as the input was."""
    if table.keeps_others and table.places:
        places = [*value_places(table), *other_places]
    else:  # Only the ids come before the values.
        places = [0] * table.width + [-1] * len(other_places)
    return np.argsort(places, kind="stable").tolist()


def row_order(table: Table) -> list[int]:
    """`order` for the values, followed by the cells under `other_names`."""
    return order(table, table.other_places or [-1] * (table.id_name is not None))


def in_order(table: Table, values: Iterable[Cell], others: Iterable[Cell]) -> list[Cell]:
    cells = [*values, *others]
    return [cells[at] for at in row_order(table)]


def numbers(table: Table, chunk: Chunk) -> list[list[float]]:
    """The rows of values, with only the digits that the output's type holds."""
    if table.dtype == chunk.values.dtype:
        return chunk.values.tolist()
    return chunk.values.astype(table.dtype).astype(str).astype(float).tolist()


def as_vector_cells(table: Table, chunk: Chunk) -> np.ndarray:
    """A column of cells with a row of values in each, as JSON."""
    cells = [json.dumps(row, separators=(",", ":")) for row in numbers(table, chunk)]
    return np.array(cells, object).reshape(-1, 1)


def other_names(table: Table) -> list[str]:
    """Distinct names for the ids and other columns, none of which the values have."""
    has_ids, used = table.id_name is not None, set(table.value_names)
    wanted = [table.id_name or "id"] if has_ids else []
    for name, place in zip(table.others[has_ids:], table.other_places[has_ids:], strict=True):
        wanted.append(name or ("index" if any(table.headings) else f"column_{place + 1}"))
    names = []
    for at, name in enumerate(wanted):
        while name in used:
            name += "_id" if has_ids and at == 0 else "_input"
        used.add(name)
        names.append(name)
    return names


def other_columns(table: Table, chunk: Chunk) -> list[list[Any]]:
    """The cells under `other_names`, in the types that their source gave them."""
    if not len(chunk.values):
        return [[] for _ in other_names(table)]
    if table.others and chunk.others is not None:
        return chunk.others[:, : len(table.others)].T.tolist()
    ids = [] if table.id_name is None else [chunk.ids]
    if places := _carried_places(table):
        return ids + plain(_source_rows(table, chunk)[:, places]).T.tolist()
    return ids


def as_array(cells: list[Any]) -> np.ndarray:
    """A column as numbers if they hold it exactly, and otherwise as text."""
    if all(isinstance(cell, int | float) or cell is None for cell in cells):
        array = np.array([np.nan if cell is None else cell for cell in cells])
        pairs = zip(array.tolist(), cells, strict=True)
        if array.dtype != object and all(x == cell or np.isnan(x) for x, cell in pairs):
            return array
    return np.array(["" if cell is None else str(cell) for cell in cells], str)


def check_nothing_lost(table: Table, output: str, *, holds_columns: bool = True) -> None:
    """For an `output`, as messages call it, that is not made from a copy of its input."""
    if table.code_page:
        raise InputError(
            f"{table.source} is not in UTF-8, so its letters could come out garbled in another "
            "format. Save it again as CSV in UTF-8, or give an --output that ends in .csv."
        )
    others = other_names(table)[table.id_name is not None :]
    _refuse_loss(table, output, [] if holds_columns else others)


def as_bare(table: Table, output: str) -> Table:
    """For an `output` that is only a matrix. Columns that lose their names come in B's order."""
    if table.array is not None and table.id_name is None and not any(table.headings):
        _refuse_loss(table, output, [])
        return table
    _refuse_loss(table, output, other_names(table))
    return without_others(table)


def _refuse_loss(table: Table, output: str, columns: list[str]) -> None:
    if not table.keeps_others:
        return
    lost = [f"the columns {listing(columns)}"] if columns else []
    if lost := [*lost, *table.extras()]:
        raise InputError(
            f"{output} cannot hold what {table.source} has beside its values: {'; '.join(lost)}. "
            "Give an --output in the input's own format, or pass --nokeep_columns to leave it out."
        )


def matrix(table: Table, rows: Chunk, dtype: Any = None) -> Any:
    """The values among the unmapped columns of the input's matrix, and sparse if that is."""
    from scipy import sparse  # slow to import

    dtype = dtype or table.dtype
    values, places = rows.values.astype(dtype), _carried_places(table)
    is_sparse = getattr(table.array, "format", "") == "csr"
    if places:
        carried = _exactly(_source_rows(table, rows)[:, places], dtype, table.source)
        if is_sparse:
            values = sparse.hstack([sparse.csr_array(values), carried], format="csr")
        else:
            values = np.hstack([values, carried])
    if table.array is not None and (sorting := order(table, places)) != sorted(sorting):
        values = values[:, sorting]
    return sparse.csr_array(values).sorted_indices() if is_sparse else values


def matrix_names(table: Table) -> list[str]:
    """Those of the columns of `matrix`."""
    if table.array is None:
        return table.value_names
    names, places = table.value_names, _carried_places(table)
    of_b, distinct = set(names), other_names(table)[table.id_name is not None :]
    for place, name in zip(places, distinct, strict=True):
        heading = table.headings[place]  # It may repeat another's, but not one of B's.
        names.append(heading if heading and heading not in of_b else name)
    return [names[at] for at in order(table, places)]


def matrix_like_input(table: Table, rows: Chunk) -> Any:
    """`matrix` in the input's own type, if that loses nothing and no other was asked for.

    Beside unmapped columns, whose type it is, a rounding of the values counts as nothing.
    """
    own = table.array.dtype
    with np.errstate(all="ignore"):
        errors = abs(rows.values.astype(own).astype(float) - rows.values)
    allowed = 0.0
    if own == np.float32 and _carried_places(table) and len(errors):
        deviations = rows.values.std(axis=0)
        allowed = _ROUNDING * np.where(deviations > 0, deviations, abs(rows.values[0]))
    fits = table.dtype == np.float64 and (errors <= allowed).all()
    return matrix(table, rows, own if fits else None)


def turned_back(table: Table) -> Table:
    """The output for a `transposed` input, with an item in each column again."""
    stored, labels = table.template
    rows = whole(table)
    values = plain(matrix(table, rows, np.float64)).T
    names = matrix_names(table)
    output = stored._replace(dtype=table.dtype, tally=table.tally)
    output = output if table.keeps_others else without_others(output)
    has_its_rows = names == labels.ids if labels.ids else len(values) == len(labels.lines)
    if has_its_rows and len(rows.values) == stored.width:
        return output._replace(chunks=iter([labels._replace(values=values)]))

    # It has other rows or fewer columns than the input, and so is written anew.
    if table.keeps_others and (lost := stored.extras()):
        raise InputError(
            f"The output for {table.source} has other rows or fewer columns, and so cannot hold "
            f"{'; '.join(lost)}. Pass --nokeep_columns to leave that out."
        )
    output = output._replace(
        width=len(rows.values),
        columns=tuple(rows.ids),
        template=None,
        array=None,
    )
    if not has_its_rows:
        if table.keeps_others and (others := stored.others[stored.id_name is not None :]):
            raise InputError(
                f"B has other rows than {table.source}, whose columns {listing(others)} would not "
                "describe them. Pass --nokeep_columns to leave those out."
            )
        has_names = bool(table.columns or labels.ids)
        labels = Chunk(values, names if has_names else [], range(1, len(values) + 1))
        id_name = (stored.id_name or "id") if has_names else None
        output = output._replace(id_name=id_name, others=(), other_places=())
    return output._replace(chunks=iter([labels._replace(values=values)]))


def _carried_places(table: Table) -> list[int]:
    """Those of the unmapped columns in the input's matrix."""
    if table.array is None:
        return []
    return list(table.other_places[table.id_name is not None :])


def _source_rows(table: Table, rows: Chunk) -> Any:
    """A matrix on disk gives only slices."""
    places = np.asarray(rows.lines, int) - 1
    first, last = (int(places[0]), int(places[-1])) if len(places) else (0, -1)
    block = table.array[first : last + 1]
    return block if block.shape[0] == len(places) else block[places - first]


def _exactly(carried: Any, dtype: Any, source: str) -> Any:
    changed = carried.astype(dtype)
    if carried.dtype.kind in "iu" and (changed.astype(carried.dtype) != carried).sum():
        raise InputError(
            f"{source} has unmapped whole numbers that would lose digits in a matrix of "
            f"{np.dtype(dtype)}. Give an --output that ends in .parquet, or pass --nokeep_columns."
        )
    return changed
