"""Finds the rows of a table of B that best match mapped rows of A, in bounded memory."""

import dataclasses
import numbers
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcm import progress
from mcm.errors import InputError
from mcm.io import formats, mapping
from mcm.io.table import Chunk, ReadOptions, Table
from mcm.kinds.kind import Mapper, Source
from mcm.kinds.tables import applying
from mcm.kinds.tables.format import TableFormat
from mcm.kinds.tables.loading import TableOptions, open_table

if TYPE_CHECKING:
    from mcm.runtime.mapping import Mapping

_NEVER = 1e30  # a handicap, by which a row of zeros is the last match of any
SCORES = ("auto", "cosine", "standardized", "euclidean")
_VALUES_PER_PASS = 2**23  # of the mapped rows and their matches, for one pass over the candidates
_TEXT = [
    name + packed for name in (".csv", ".tsv", ".txt") for packed in ("", ".gz", ".bz2", ".xz")
]
_TILE = 1024  # rows a side in one product


class Matches(NamedTuple):
    """The k best matches of each of N rows, best first.

    Attributes:
        rows: N x k row numbers among the candidates, from 0.
        ids: Their ids, as N x k strings, or None if the candidates have none.
        scores: N x k cosines, where higher is better, or distances, where lower is.
        score: Which those are: "cosine", "standardized" or "euclidean".
        input_ids: The ids of the N rows, or None if they have none.
    """

    rows: np.ndarray
    ids: np.ndarray | None
    scores: np.ndarray
    score: str
    input_ids: np.ndarray | None


def match(
    mapping: "Mapping", a: Source, b: Source, *, k: int = 5, score: str = "auto", **reading: str
) -> Matches:
    """Maps each row of `a`, and finds the `k` rows of `b` that are most like the result.

    Args:
        a, b: Rows of A, and candidates from B, each a table or its file, of any length.
        k: How many matches each row gets, unless `b` has fewer rows.
        score: "cosine"; "standardized", the distance after each column is divided by its standard
            deviation in B's training rows; or "euclidean", the distance in B's units. "auto" is
            the cosine if B's training rows had one length, and otherwise "standardized".
        **reading: How the files are read, as in `id_column="word"`.
    """
    if mapping.source.kind != TableFormat.kind:
        raise InputError(
            f"Matches are found among the rows of tables, and this mapping takes "
            f"{mapping.source.kind}. Call it on them, and compare its outputs yourself."
        )
    if unknown := reading.keys() - (known := vars(ReadOptions())).keys():
        raise InputError(
            f"match has no option {min(unknown)!r}. Use: k, score, {', '.join(known)}."
        )
    mapper, options = applying.mapper_of(mapping), TableOptions(**dict[str, Any](reading))
    search = _Search(b, options, mapper.target, k, score)
    table = open_table(a, options, mapper.source, "a")
    if not (parts := list(search.all(mapper, table))):
        raise InputError(f"{table.source} has no rows to match. Give at least one.")
    fields = (field for field in Matches._fields if field != "score")
    given = (field for field in fields if getattr(parts[0], field) is not None)
    joined: dict[str, Any] = {f: np.concatenate([getattr(p, f) for p in parts]) for f in given}
    return parts[0]._replace(**joined)


def match_files(
    mapper: Mapper,
    input: str,
    output: str,
    options: TableOptions,
    *,
    candidates: str,
    k: int,
    score: str,
    overwrite: bool,
) -> int:
    """Writes a text table of matches for each input file, and returns how many they all hold."""
    written = Path(output).expanduser().resolve()
    if formats.codecs(output) and formats.suffix(output) not in _TEXT:
        raise InputError(f"Matches are written as text, not to {output}. Give a .csv or .tsv file.")
    if overwrite and Path(candidates).expanduser().resolve().is_relative_to(written):
        raise InputError(f"{candidates} is an input, and is never replaced. Give another --output.")

    def convert(folder: Path, names: list[str]) -> Iterator[tuple[str, Table]]:
        search = _Search(candidates, options, mapper.target, k, score)
        headings = "rank", "match_id" if search.has_ids else "match_row", search.score
        for name, table in applying.opened(mapper, folder, names, options):
            id_name = "row" if table.id_name is None else table.id_name
            chunks = _as_lines(search.all(mapper, table))
            lines = Table(table.source, len(headings), chunks, headings, id_name)
            yield name, lines._replace(code_page=table.code_page or search.code_page)

    return mapping.map_files(
        convert,
        "table",
        input=input,
        output=output,
        suffix=".csv",
        overwrite=overwrite,
        command=mapper.command,
    )


def _as_lines(parts: Iterator[Matches]) -> Iterator[Chunk]:
    """A line for each match. Rows without ids are counted from 1."""
    done = 0
    for part in parts:
        count, k = part.rows.shape
        names = np.arange(count) + done + 1 if part.input_ids is None else part.input_ids
        found = part.rows + 1 if part.ids is None else part.ids
        for start in range(0, count, _TILE):
            some = slice(start, start + _TILE)
            cells = np.empty((*found[some].shape, 3), object)
            cells[..., 0], cells[..., 1] = np.arange(k) + 1, found[some]
            cells[..., 2] = part.scores[some]
            yield Chunk(cells.reshape(-1, 3), list(map(str, names[some].repeat(k))))
        done += count


@dataclasses.dataclass
class _Search:
    """An exact search, which reads the candidates once for each block of mapped rows."""

    candidates: Source
    options: TableOptions
    target: TableFormat
    k: int
    score: str
    has_ids: bool = dataclasses.field(init=False)
    code_page: str = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.k, numbers.Integral) or self.k < 1:
            raise InputError(f"k is {self.k!r}. Give a whole number of matches, from 1 up.")
        if self.score not in SCORES:
            raise InputError(f"The score is {self.score!r}. Use one of: {', '.join(SCORES)}.")
        if self.options.drop_missing:
            raise InputError("Matches count rows, so none can be dropped. Remove incomplete ones.")
        if self.score == "auto":
            self.score = "cosine" if self.target.row_length else "standardized"
        table = self._open()
        self.has_ids, self.code_page = table.id_name is not None, table.code_page

    def all(self, mapper: Mapper, table: Table) -> Iterator[Matches]:
        size = max(1, _VALUES_PER_PASS // (self.target.shape[0] + 8 * self.k))
        chunks = applying.mapped(mapper, table)
        for rows, ids, *_ in applying.regrouped(chunks, size, self.target.shape[0]):
            yield self._best(self._points(rows), np.array(ids, object) if ids else None)

    def _open(self) -> Table:
        return open_table(self.candidates, self.options, self.target, "b")

    def _points(self, rows: np.ndarray) -> np.ndarray:
        if self.score == "cosine":
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            return (rows / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        # Centred and in float64, as distances are found from products.
        return (rows - self.target.mean) / (
            self.target.spreads if self.score == "standardized" else 1
        )

    def _best(self, queries: np.ndarray, input_ids: np.ndarray | None) -> Matches:
        table, seen = self._open(), 0
        best = _Best.of_none(len(queries))
        with progress.rows("Searching", table.source, table.length, leave=False) as bar:
            for values, ids, *_ in applying.regrouped(
                table.chunks, max(_TILE, self.k), table.width
            ):
                points, names = self._points(values), np.array(ids or [""] * len(values), object)
                if not seen:
                    best = _Best.of_none(len(queries), min(self.k, len(values)))
                # But for a query's own length, this product is minus half the squared distance.
                offsets = 0 if self.score == "cosine" else np.square(points).sum(axis=1) / 2
                offsets = offsets + _NEVER * self.target.is_placeholder(values)
                for start in range(0, len(queries), _TILE):
                    gains = queries[start : start + _TILE] @ points.T
                    gains -= offsets
                    best.admit(start, gains, seen, names)
                seen += len(values)
                bar.update(len(values))
        if not seen:
            raise InputError(f"{table.source} has no rows to match with. Give at least one.")
        order = np.lexsort((best.rows, -best.gains))
        gains, rows, names = (np.take_along_axis(part, order, axis=1) for part in best)
        if self.score == "cosine":
            scores = np.where(gains < -_NEVER / 2, 0, np.clip(gains, -1, 1))
        else:
            scores = np.sqrt(np.maximum(np.square(queries).sum(axis=1)[:, None] - 2 * gains, 0))
            scores[gains < -_NEVER / 2] = np.inf
        return Matches(rows, names if self.has_ids else None, scores, self.score, input_ids)


class _Best(NamedTuple):
    """Each query's best candidates so far, in no order."""

    gains: np.ndarray
    rows: np.ndarray
    ids: np.ndarray

    @classmethod
    def of_none(cls, count: int, k: int = 0) -> "_Best":
        return cls(
            *(np.full((count, k), x, t) for x, t in ((-np.inf, float), (0, int), ("", object)))
        )

    def admit(self, start: int, gains: np.ndarray, first_row: int, ids: np.ndarray) -> None:
        """`gains` are for the queries from `start` on, and the candidates from `first_row` on."""
        k = self.gains.shape[1]
        improved = gains.max(axis=1) > self.gains[start : start + len(gains)].min(axis=1)
        queries = start + np.flatnonzero(improved)
        merged = np.concatenate([self.gains[queries], gains[improved]], axis=1)
        kept = np.argpartition(merged, -k, axis=1)[:, -k:]
        old, new = (queries[:, None], np.minimum(kept, k - 1)), np.maximum(kept - k, 0)
        self.gains[queries] = np.take_along_axis(merged, kept, axis=1)
        self.rows[queries] = np.where(kept < k, self.rows[old], first_row + new)
        self.ids[queries] = np.where(kept < k, self.ids[old], ids[new])
