"""An opened table, whatever holds it: a file of any format, or an array."""

import dataclasses
import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.io.options import Options

_CELLS_PER_CHUNK = 2**17
_CHUNKS_PER_RELEASE = 16


@dataclasses.dataclass(frozen=True)
class ReadOptions(Options):
    """Settings for what a table's file leaves open. They hold for every table of a run.

    Attributes:
        header: Whether a first row that holds numbers names the columns.
        decimal: The decimal mark where a file does not show it.
        id_column: The column that names the rows: auto, none, a name, or a number from 1.
        ignore_columns: Columns to leave out, as comma-separated names or numbers from 1.
        npz_key: The array to take from a .npz file that holds several.
    """

    header: Literal["auto", "yes", "no"] = "auto"
    decimal: Literal["auto", "point", "comma"] = "auto"
    id_column: str = "auto"
    ignore_columns: str = ""
    npz_key: str = ""

    @property
    def ignored(self) -> list[str]:
        return [name.strip() for name in self.ignore_columns.split(",") if name.strip()]


class Expected(NamedTuple):
    """The training table's columns, which a later table is matched to."""

    width: int
    columns: tuple[str, ...]
    id_column: str


class Chunk(NamedTuple):
    """Rows as finite float64 values, with their ids if the table has any.

    `lines` number the rows as a user counts them: from 1, and with any header.
    """

    values: np.ndarray
    ids: list[str]
    lines: Sequence[int] = ()


# Takes the number of rows that come next and their ids, and returns the places of those to read.
Choose = Callable[[int, list[str]], np.ndarray]


class Table(NamedTuple):
    """`chunks` can be read once. `id_name` is None without ids, and empty for unnamed ones.

    `width` and `columns` cover the values; `headings` has an entry for every column of the file.
    `length` is the number of rows, if that is known before reading. `read_chosen` gives chunks of
    only some rows, and spends little on the others. `dtype` is the precision that it is written in.
    """

    source: str
    width: int
    chunks: Iterator[Chunk]
    columns: tuple[str, ...] = ()
    id_name: str | None = None
    headings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    length: int | None = None
    read_chosen: Callable[[Choose], Iterator[Chunk]] | None = None
    dtype: type[np.floating] = np.float64


def rows_per_chunk(width: int) -> int:
    return max(1, _CELLS_PER_CHUNK // width)


def match_columns(names: Sequence[str], expected: Expected, *, source: str) -> list[int]:
    """Returns where each training column is among `names`: exactly, or else but for case."""
    exact = {name: place for place, name in enumerate(names)}
    folded = {name.casefold(): exact[name] for name in exact.keys() - set(expected.columns)}
    places = [exact.get(name, folded.get(name.casefold(), -1)) for name in expected.columns]
    if missing := [name for name, at in zip(expected.columns, places, strict=True) if at < 0]:
        raise InputError(
            f"{source} lacks {listing(missing)} of the training table's columns; it has "
            f"{listing(names)}. Add or rename columns to match."
        )
    return places


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(repr(name[:40]) for name in names[:5]) + more


def open_array(
    array: Any,
    *,
    source: str,
    options: ReadOptions,
    expected: Expected | None,
    columns: Sequence[str] = (),
    ids: Sequence[str] | None = None,
) -> Table:
    rows = as_rows(array, source=source)
    places = list(range(rows.shape[1]))
    if expected and expected.columns and columns:
        places = match_columns(columns, expected, source=source)
    elif not expected or expected.width != rows.shape[1]:
        ignored = set(options.ignored)
        places = [at for at in places if not {str(at + 1), *columns[at : at + 1]} & ignored]

    def chunks(choose: Choose | None = None) -> Iterator[Chunk]:
        step, is_whole = rows_per_chunk(rows.shape[1]), places == list(range(rows.shape[1]))
        for start in range(0, len(rows), step):
            block, names = (
                rows[start : start + step],
                list(ids[start : start + step]) if ids else [],
            )
            lines = np.arange(len(block)) + start + 1
            if choose:
                chosen = choose(len(block), names)
                block, lines = block[chosen], lines[chosen]
                names = [names[at] for at in chosen] if names else []
            values = np.array(block if is_whole else block[:, places], np.float64, order="C")
            if not (finite := np.isfinite(values)).all():
                row, column = divmod(int(finite.argmin()), len(places))
                raise _not_finite(source, "row", lines[row], places[column], values[row, column])
            if (start // step + 1) % _CHUNKS_PER_RELEASE == 0:
                _release_pages(array)
            yield Chunk(values, names, lines.tolist())

    left_out = rows.shape[1] - len(places)
    return Table(
        source=source,
        width=len(places),
        chunks=chunks(),
        columns=tuple(columns[at] for at in places) if columns else (),
        id_name=None if ids is None else "id",
        headings=tuple(columns) or ("",) * rows.shape[1],
        notes=(f"{left_out} more columns left out",) if left_out else (),
        length=len(rows),
        read_chosen=chunks,
    )


def _release_pages(array: Any) -> None:
    """The pages that a memory map has read count as memory in use until they are given back."""
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    is_shared = isinstance(array, np.memmap) and array.mode != "c"  # A private map holds edits.
    if is_shared and isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.base.madvise(mmap.MADV_DONTNEED)


def as_rows(items: Any, *, source: str) -> np.ndarray:
    """Returns `items` as an N x D array of real numbers, without a copy where it is one."""
    if np.ma.is_masked(items):
        raise InputError(f"{source} has masked values. Fill them in or remove their rows.")
    try:
        rows = np.asarray(items)
        if rows.dtype.kind == "O":
            rows = rows.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{source} is not a table of numbers ({error}). Give rows of equal length, no text."
        ) from None
    if not np.can_cast(rows.dtype, np.float64, "same_kind"):
        raise InputError(f"{source} holds {rows.dtype} values. Give a plain array of real numbers.")
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise InputError(
            f"{source} has shape {rows.shape}, but a table is rows x columns. "
            "Reshape it: one row is (1, D) and one column is (N, 1)."
        )
    return rows


def check_finite(items: np.ndarray, *, source: str, item: str = "row", before: int = 0) -> None:
    """Names the first NaN or infinity. `before` counts the items that earlier chunks held."""
    finite = np.isfinite(items)
    if not finite.all():
        place = np.unravel_index(finite.argmin(), items.shape)
        raise _not_finite(source, item, before + place[0] + 1, place[-1], items[place])


def _not_finite(source: str, item: str, number: Any, column: Any, value: Any) -> InputError:
    return InputError(
        f"{source}, {item} {number}, column {column + 1} (counting from 1) is {value}. Fill in the "
        f"value or remove the {item}."
    )
