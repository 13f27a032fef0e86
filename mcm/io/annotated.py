"""AnnData, in memory or in a .h5ad file. The table is X, one of its layers, or an embedding."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

from mcm.io.libraries import explained, optional
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Chunk, Expected, ReadOptions, Table, open_array, whole


class _Part(NamedTuple):
    data: Any
    name: str


def is_annotated(items: Any) -> bool:
    return type(items).__name__ == "AnnData"


def open_h5ad(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    anndata = optional("anndata", "AnnData's files")
    with explained(path, "AnnData"), warnings.catch_warnings(action="ignore"):
        with optional("h5py", "AnnData's files").File(path) as file:
            backed = "r" if "X" in file else None  # Only X can stay on disk.
        data = anndata.read_h5ad(path, backed=backed)
        return open_annotated(data, source=str(path), options=options, expected=expected)


def open_annotated(
    data: Any, *, source: str, options: ReadOptions, expected: Expected | None
) -> Table:
    others = [*filter(None, data.layers), *data.obsm]  # Newer versions list X as the layer None.
    name = options.part_among(["X", *others], source) or "X"
    columns = list(map(str, data.var_names))
    if name == "X" or name in data.layers:
        matrix = data.X if name == "X" else data.layers[name]
    else:
        matrix = data.obsm[name]
        columns = list(map(str, getattr(matrix, "columns", ())))
        matrix = matrix.to_numpy() if columns else matrix
    if matrix is None:
        parts = [*others, "NAME"]
        raise UnsettledError(
            f"{source} has no X. Name another part, as in {flag('array', parts[0])}."
        )
    if getattr(matrix, "format", "") == "csc" and hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()  # Each block of rows would read the whole file.
    table = open_array(
        matrix,
        source=source,
        options=options,
        expected=expected,
        columns=columns,
        ids=list(map(str, data.obs_names)),
    )
    return table._replace(notes=(f"from {name}", *table.notes), template=_Part(data, name))


def like_input(table: Table, rows: Chunk) -> Any:
    """The input's annotations, with these rows in place of the part that was read.

    If they have other columns, what describes the input's columns no longer applies.
    """
    anndata = optional("anndata", "AnnData's files")
    values = rows.values.astype(table.dtype)
    if not isinstance(table.template, _Part):
        has_ids = table.id_name is not None
        names, labels = table.label_names(())[has_ids:], table.labels(rows)[has_ids:]
        obs = {name: list(map(str, x)) for name, x in zip(names, labels, strict=True)}
        made = anndata.AnnData(values, obs=obs or None)
        made.obs_names, made.var_names = rows.ids or made.obs_names, table.value_names
        return made
    data, name = table.template
    data = data.to_memory(copy=True)
    if len(values) < data.n_obs:
        data = data[[line - 1 for line in rows.lines]].copy()
    if name != "X" and name not in data.layers:
        data.obsm[name] = values
        return data
    if table.columns and data.var_names.is_unique and set(table.columns) <= set(data.var_names):
        data = data[:, list(table.columns)].copy()
    if table.width != data.n_vars or table.columns not in ((), tuple(data.var_names)):
        kept = {key: getattr(data, key) for key in ("obs", "obsm", "obsp", "uns")}
        data = anndata.AnnData(values, **kept)
        data.var_names = table.value_names
    elif name == "X":
        data.X = values
    if name != "X":
        data.layers[name] = values
    return data


def write_h5ad(table: Table, path: Path) -> int:
    with warnings.catch_warnings(action="ignore"):  # of repeated names, which are the input's
        data = like_input(table, whole(table))
        data.write_h5ad(path)
    return data.n_obs
