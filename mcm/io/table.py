"""An opened table, whatever holds it: a file of any format, or an array."""

import collections
import dataclasses
import mmap
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mcm import memory
from mcm.errors import InputError
from mcm.io.options import Options, UnsettledError, flag

MAX_COLUMNS = 4096

_CELLS_PER_CHUNK = 2**17
_CHUNKS_PER_RELEASE = 16


@dataclasses.dataclass(frozen=True)
class ReadOptions(Options):
    """What a table's file leaves open. With `drop_missing`, readers give NaN for a gap."""

    header: Literal["auto", "yes", "no"] = "auto"
    decimal: Literal["auto", "point", "comma"] = "auto"
    id_column: str = "auto"
    ignore_columns: str = ""
    array: str = ""
    delimiter: Literal["auto", "comma", "semicolon", "tab", "bar", "space", "none"] = "auto"
    transpose: Literal["auto", "yes", "no", "a", "b"] = "auto"
    drop_missing: bool = False

    @property
    def ignored(self) -> list[str]:
        return names_in(self.ignore_columns)

    def part_among(self, names: Iterable[str], source: str) -> str:
        """The part of a file that `array` asks for, or nothing if it asks for none."""
        names = list(names)
        found = first_named(self.array, names)
        if self.array and not found:
            raise UnsettledError(
                f"{source} has no {self.array!r}, but has {listing(names, 12)}. Name one for each "
                f"table, as in {flag('array', f'{self.array},{names[0]}')}."
            )
        return found


def first_named(option: str, names: Collection[str]) -> str:
    """The first of an option's names that is among `names`, or nothing. A name may hold commas."""
    return next((name for name in (option, *names_in(option)) if name in names), "")


def names_in(option: str) -> list[str]:
    return [name.strip() for name in option.split(",") if name.strip()]


class Expected(NamedTuple):
    """The training table's columns, which a later table is matched to."""

    width: int
    columns: tuple[str, ...]
    id_column: str


class Chunk(NamedTuple):
    """Rows as finite float64 values, with their ids if the table has any.

    `lines` number the rows as a user counts them: from 1, and with any header. `others` is an
    array of objects, with a column for each of the table's `others`.
    """

    values: np.ndarray
    ids: list[str]
    lines: Sequence[int] = ()
    others: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Chunk":
        ids, lines = ([part[at] for at in rows.tolist()] if part else [] for part in self[1:3])
        others = None if self.others is None else self.others[rows]
        return Chunk(self.values[rows], ids, lines, others)


def joined(chunks: Sequence[Chunk], width: int) -> Chunk:
    values = np.concatenate([np.empty((0, width)), *(chunk.values for chunk in chunks)])
    others = [chunk.others for chunk in chunks if chunk.others is not None]
    return Chunk(
        values,
        [name for chunk in chunks for name in chunk.ids],
        [line for chunk in chunks for line in chunk.lines],
        np.concatenate(others) if others else None,
    )


def whole(table: "Table") -> Chunk:
    """All its rows, for what cannot be streamed. They are held about three times over."""
    work, fix = f"Holding all of {table.source}", "Split it, or use .npy or .parquet files."
    memory.require(24 * (table.length or 0) * table.width, work, fix)
    chunks, size, limit = [], 0, memory.limit()
    for chunk in table.chunks:
        chunks.append(chunk)
        if (size := size + 24 * chunk.values.size) > limit:
            memory.require(size, f"Holding the first rows of {table.source}", fix)
    return joined(chunks, table.width)


# Takes the number of rows that come next and their ids, and returns the places of those to read.
Choose = Callable[[int, list[str]], np.ndarray]


@dataclasses.dataclass
class Tally:
    """How many items have been read so far, and the numbers from 1 of those that were left out."""

    read: int = 0
    dropped: list[int] = dataclasses.field(default_factory=list)


class Table(NamedTuple):
    """`chunks` can be read once. `id_name` is None without ids, and empty for unnamed ones.

    Attributes:
        width, columns: Those of the values. `headings` has an entry for every column of the file.
        length: The number of rows, if that is known before reading.
        read_chosen: Gives chunks of only some rows, where that spares reading the rest.
        dtype: The precision that it is written in.
        others: The names of the columns that hold no values. Any ids come first.
        places, other_places: Where the values that were read, and the `others`, are among the
            `headings`. Ids that stand outside the columns are at -1.
        is_by_name: Whether its columns were matched to a training table's by their names.
        has_mixed_types: Whether the cells of one of the `others` may differ in type.
        extras: Describes what its file holds beside its columns, such as other sheets.
        keeps_others: Whether an output must hold its other columns and its extras.
        code_page: What a text file that is not Unicode was read as. Nothing shows whether that
            gives the right letters, but writing them the same way gives the same bytes.
        template: What a writer of the same format needs in order to write a file like this one.
        array: Its source, if that is a matrix. It holds the other columns, and chunks do not.
        tally: For an output, the input's items. It is complete once the chunks have been read.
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
    others: tuple[str, ...] = ()
    places: tuple[int, ...] = ()
    other_places: tuple[int, ...] = ()
    is_by_name: bool = False
    has_mixed_types: bool = False
    extras: Callable[[], Sequence[str]] = tuple
    keeps_others: bool = True
    template: Any = None
    code_page: str = ""
    array: Any = None
    tally: Tally | None = None

    @property
    def value_names(self) -> list[str]:
        return list(self.columns or map(str, range(self.width)))


def rows_per_chunk(width: int) -> int:
    return max(1, _CELLS_PER_CHUNK // width)


def check_width(width: int, source: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{source} has {width:,} columns, over the limit of {MAX_COLUMNS:,}. "
            f"If each column is an item, set {flag('transpose', 'yes')}. Otherwise reduce the "
            f"columns first, as with PCA; {flag('array', 'X_pca')} reads those that AnnData holds."
        )


def match_columns(names: Sequence[str], expected: Expected, *, source: str) -> list[int]:
    """Returns where each training column is among `names`: exactly, or else but for case.

    The first release took the "# " off a name such as "# of visits", so that is ignored too.
    """
    exact = {name: place for place, name in enumerate(names)}
    spare = sorted(exact.keys() - set(expected.columns))
    folded = {name.casefold().removeprefix("# "): exact[name] for name in spare}
    places = [exact.get(name, folded.get(name.casefold(), -1)) for name in expected.columns]
    if missing := [name for name, at in zip(expected.columns, places, strict=True) if at < 0]:
        raise InputError(
            f"{source} lacks {listing(missing)} of the training table's columns; it has "
            f"{listing(names)}. Add or rename columns to match."
        )
    return places


def listing(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:40]) for name in names[:most]) + more


def open_array(
    array: Any,
    *,
    source: str,
    options: ReadOptions,
    expected: Expected | None,
    columns: Sequence[str] = (),
    ids: Sequence[str] | None = None,
) -> Table:
    """`array` may also be sparse, or anything else with a shape that gives slices of its rows."""
    rows = array.tocsr() if hasattr(array, "tocsr") and array.ndim == 2 else array
    if isinstance(rows, np.ndarray | list) or len(rows.shape) != 2 or not rows.shape[1]:
        rows = as_rows(array, source=source)
    _check_real(rows.dtype, source)
    places = list(range(rows.shape[1]))
    if expected and expected.columns and columns:
        places = match_columns(columns, expected, source=source)
    elif not expected or expected.width != rows.shape[1]:
        ignored = set(options.ignored)
        places = [at for at in places if not {str(at + 1), *columns[at : at + 1]} & ignored]
    counts = collections.Counter(columns)
    if repeated := sorted({columns[at] for at in places if columns and counts[columns[at]] > 1}):
        raise InputError(
            f"{source} has several columns named {listing(repeated)}. Give each its own name."
        )

    is_whole = places == list(range(rows.shape[1]))

    def chunks(choose: Choose | None = None) -> Iterator[Chunk]:
        step = rows_per_chunk(rows.shape[1])
        for start in range(0, rows.shape[0], step):
            block = rows[start : min(start + step, rows.shape[0])]
            names = list(ids[start : start + step]) if ids else []
            chunk = Chunk(block, names, range(start + 1, start + 1 + block.shape[0]))
            chunk = chunk.take(choose(block.shape[0], names)) if choose else chunk
            block = plain(chunk.values)
            values = np.array(block if is_whole else block[:, places], np.float64, order="C")
            if bad := first_bad(values, options):
                where = f"{source}, row {chunk.lines[bad[0]]}, column {places[bad[1]] + 1}"
                problem = f"(counting from 1) is {values[bad]}"
                raise bad_cell(where, problem, is_missing=bool(np.isnan(values[bad])))
            if (start // step + 1) % _CHUNKS_PER_RELEASE == 0:
                _release_pages(array)
            yield chunk._replace(values=values)

    headings, has_ids = tuple(columns) or ("",) * rows.shape[1], ids is not None
    left_out = sorted(set(range(rows.shape[1])) - set(places))
    return Table(
        source=source,
        width=len(places),
        chunks=chunks(),
        columns=tuple(columns[at] for at in places) if columns else (),
        id_name=None if ids is None else "id",
        headings=headings,
        notes=(f"{len(left_out)} more columns left out",) if left_out else (),
        length=rows.shape[0],
        read_chosen=chunks,
        others=("",) * has_ids + tuple(headings[at] for at in left_out),
        places=tuple(places),
        other_places=(-1,) * has_ids + tuple(left_out),
        array=rows,
    )


def transposed(table: Table, *, options: ReadOptions, expected: Expected | None = None) -> Table:
    """Its ids become the columns' names, and those become ids.

    The template holds the table as it is stored, and its rows' labels, to turn an output back.
    """
    is_bare = hasattr(table.array, "T") and not table.others  # and so need not be read
    rows = Chunk(table.array, [], range(1, table.array.shape[0] + 1)) if is_bare else whole(table)
    turned = open_array(
        rows.values.T,
        source=table.source,
        options=options,
        expected=expected,
        columns=rows.ids,
        ids=table.columns or None,
    )
    return turned._replace(
        notes=(*table.notes, "then transposed", *turned.notes),
        headings=turned.headings + table.headings,
        dtype=table.dtype,
        template=(table, rows),
    )


def plain(items: Any) -> Any:
    """A sparse matrix, a tensor or an array of bfloat16 as a NumPy array. The rest is unchanged."""
    if isinstance(items, list | tuple) and items and hasattr(items[0], "dtype"):
        return type(items)(map(plain, items))
    if hasattr(items, "toarray"):
        return items.toarray()
    is_short = re.search("bfloat16|float8", str(getattr(items, "dtype", "")))
    if hasattr(items, "detach"):  # PyTorch is not imported for this
        tensor = items.detach().cpu().to_dense()
        return (tensor.float() if is_short else tensor).numpy()
    return np.asarray(items).astype(np.float32) if is_short else items


def first_bad(values: np.ndarray, options: ReadOptions) -> tuple[int, int] | None:
    """The place of the first value that a reader must refuse."""
    is_bad = np.isinf(values) if options.drop_missing else ~np.isfinite(values)
    return divmod(int(is_bad.argmax()), values.shape[1]) if is_bad.any() else None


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
        rows = np.asarray(plain(items))
        if rows.dtype.kind == "O":
            rows = rows.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{source} is not a table of numbers ({error}). Give rows of equal length, no text."
        ) from None
    _check_real(rows.dtype, source)
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise InputError(
            f"{source} has shape {rows.shape}, but a table is rows x columns. "
            "Reshape it: one row is (1, D) and one column is (N, 1)."
        )
    return rows


def _check_real(dtype: np.dtype, source: str) -> None:
    if not np.can_cast(dtype, np.float64, "same_kind"):
        raise InputError(f"{source} holds {dtype} values. Give a plain array of real numbers.")


def check_finite(items: np.ndarray, *, source: str, item: str = "row", before: int = 0) -> None:
    """Names the first NaN or infinity. `before` counts the items that earlier chunks held."""
    finite = np.isfinite(items)
    if not finite.all():
        place = np.unravel_index(finite.argmin(), items.shape)
        raise InputError(
            f"{source}, {item} {before + place[0] + 1}, column {place[-1] + 1} (counting from 1) "
            f"is {items[place]}. Fill in the value or remove the {item}."
        )


def bad_cell(where: str, problem: str, *, is_missing: bool) -> InputError:
    drop = f", or leave out all such rows with {flag('drop_missing', True)}" * is_missing
    return UnsettledError(f"{where} {problem}. Fill in the value or remove the row{drop}.")
