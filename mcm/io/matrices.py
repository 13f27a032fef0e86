"""Tables that are one bare matrix: Matrix Market files, and safetensors."""

import gzip
import io
import itertools
from pathlib import Path
from typing import NamedTuple

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
import safetensors.numpy
from xopen import xopen

from mcm.io import carrying
from mcm.io.libraries import explained
from mcm.io.options import UnsettledError, flag
from mcm.io.table import Expected, ReadOptions, Table, listing, open_array, plain, whole


class _Market(NamedTuple):
    comment: str


class _Tensor(NamedTuple):
    path: Path
    name: str


def open_mtx(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    from scipy.io import mmread  # slow to import

    with explained(path, "a Matrix Market file"), xopen(path, "rb", threads=0) as file:
        content = file.read()
        matrix = mmread(io.BytesIO(content), spmatrix=False)
    remarks = list(itertools.takewhile(lambda line: line[:1] == b"%", io.BytesIO(content)))
    comment = "\n".join(line[1:].decode(errors="replace").rstrip() for line in remarks[1:])
    table = open_array(matrix, source=str(path), options=options, expected=expected)
    return table._replace(template=_Market(comment))


def write_mtx(table: Table, path: Path, *, is_packed: bool = False) -> int:
    from scipy import sparse
    from scipy.io import mmwrite

    table = carrying.as_bare(table, "A .mtx file")
    rows, content = whole(table), io.BytesIO()
    if isinstance(table.template, _Market):
        matrix, comment = carrying.matrix_like_input(table, rows), table.template.comment
    else:
        matrix, comment = sparse.coo_array(carrying.matrix(table, rows)), ""
    mmwrite(content, matrix, comment=comment, symmetry="general")
    path.write_bytes(gzip.compress(content.getbuffer(), 6) if is_packed else content.getbuffer())
    return len(rows.values)


def open_safetensors(path: Path, *, options: ReadOptions, expected: Expected | None) -> Table:
    with explained(path, "safetensors"), safetensors.safe_open(path, "np") as file:
        names = file.keys()
        tables = [name for name in names if len(file.get_slice(name).get_shape()) == 2]
        name = options.part_among(tables, str(path)) if len(tables) > 1 else "".join(tables)
        if not name:
            problem = f"{path} must hold one tensor of rows x columns, but holds {len(tables)}"
            choice = f": {listing(tables)}. Choose one, as in {flag('array', [*tables, ''][0])}"
            raise UnsettledError(problem + (choice if tables else ". Reshape it") + ".")
        table = open_array(
            file.get_tensor(name), source=str(path), options=options, expected=expected
        )
        others = [other for other in names if other != name]
        extras = [f"the tensors {listing(others)}"] if others else []
        if described := sorted(set(file.metadata() or ()) - {"format"}):  # which is the framework
            extras.append(f"the metadata {listing(described)}")
    return table._replace(template=_Tensor(path, name), extras=lambda: extras)


def write_safetensors(table: Table, path: Path) -> int:
    """Keeps the input's other tensors and its metadata."""
    if not isinstance(table.template, _Tensor):
        table = carrying.as_bare(table, "A .safetensors file")
    rows, name, tensors, metadata = whole(table), "values", {}, None
    if isinstance(table.template, _Tensor):
        source, name = table.template
        with explained(source, "safetensors"), safetensors.safe_open(source, "np") as file:
            length = file.get_slice(name).get_shape()[:1]
            metadata, kept = file.metadata(), [line - 1 for line in rows.lines]
            for other in set(file.keys()) - {name}:
                tensor = file.get_tensor(other)
                tensors[other] = tensor[kept] if list(tensor.shape[:1]) == length else tensor
        values = carrying.matrix_like_input(table, rows)
    else:
        values = plain(carrying.matrix(table, rows))
    tensors[name] = np.ascontiguousarray(values)  # The library writes memory as it lies.
    path.write_bytes(safetensors.numpy.save(tensors, metadata))
    return len(rows.values)
