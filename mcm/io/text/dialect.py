"""A text file as rows of cells. Libraries unpack it, decode it, find its delimiter and split it.

A file in a code page other than Windows-1252 is read as that one. Its outputs keep its bytes, but
messages and reports show its letters rightly only once it is saved as UTF-8.
"""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import chardet
from xopen import xopen

from mcm.errors import InputError
from mcm.io.libraries import explained
from mcm.io.text import vectors, words
from mcm.io.text.header import Row
from mcm.io.text.numbers import is_number

# The first three rarely occur inside cells, and so come first where several would do.
DELIMITERS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DECODED_BYTES, _SNIFFED_LINES, _SNIFFED_CHARACTERS = 2**26, 60, 2**20


class Dialect(NamedTuple):
    """`skipped` is 1 after a first line such as "sep=;", or word2vec's counts.

    In a file of `words` and their vectors, a quote is a word like any other. Its rows have `width`
    cells, and it may have `declared` their number.
    """

    encoding: str
    delimiter: str = ","
    skipped: int = 0
    words: bool = False
    width: int = 0
    declared: int | None = None

    def lines(self, path: Path) -> Generator[str, None, None]:
        advice = "Save it again as CSV in UTF-8"
        with (
            explained(path, f"text in {self.encoding}", advice),
            xopen(path, "rb", threads=0) as raw,
            io.TextIOWrapper(raw, self.encoding) as file,
        ):
            lines = itertools.islice(file, self.skipped, None)
            if self.delimiter == " ":
                yield from (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
            else:
                yield from lines

    def rows(self, lines: Iterable[str], before: int, source: str) -> Iterator[tuple[Row, int]]:
        """Each row, with the number of its last line. `before` lines came before these."""
        quoting: Any = csv.QUOTE_NONE if self.words else csv.QUOTE_MINIMAL
        reader = csv.reader(
            lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=True, strict=True
        )
        line = before
        try:
            for cells in reader:
                if self.words:
                    cells = words.with_whole_word(cells, self.width)
                yield Row(line + 1, cells), (line := before + reader.line_num)
        except csv.Error as error:
            raise InputError(
                f"{source}, row {line + 1} cannot be split into cells ({error}). "
                "Check that each opening quote is closed at the end of its cell."
            ) from None

    def columns(self, lines: list[str], types: Mapping[int, str], mark: str) -> list[Any] | None:
        """Arrow's columns, if each line is a row of just these `types`. That is far faster."""
        import pyarrow as pa  # slow to import
        from pyarrow import csv as arrow

        text, names = "".join(lines), list(map(str, range(len(types))))
        if not self.words and '"' in text and (text.count('"') % 2 or ' "' in text):
            return None  # Arrow would close the quote by itself, or keep it.
        size = 2**18 + 64 * len(lines[0])  # of a block that fits the cache
        with contextlib.suppress(pa.ArrowInvalid):
            table = arrow.read_csv(
                pa.py_buffer(text.encode()),
                arrow.ReadOptions(column_names=names, use_threads=False, block_size=size),
                arrow.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char=not self.words and '"',
                    ignore_empty_lines=False,
                ),
                arrow.ConvertOptions(
                    column_types={str(at): name for at, name in types.items()},
                    null_values=[],
                    decimal_point=mark,
                ),
            )
            return table.columns if table.num_rows == len(lines) else None
        return None


def sniff(path: Path, delimiter: str) -> Dialect:
    """`delimiter` is the option, which holds if the file has that character."""
    with explained(path, "text"), xopen(path, "rb", threads=0) as raw:
        start = raw.read(_DECODED_BYTES)
    found = chardet.detect(
        start, max_bytes=_DECODED_BYTES, include_encodings=("ascii", *_ENCODINGS)
    )
    if not found["encoding"]:
        raise InputError(f"{path} is not text. Give it its own extension, or export it as CSV.")
    # What is ASCII so far may go on in UTF-8.
    dialect = Dialect(found["encoding"].replace("ascii", "utf-8"))
    with contextlib.closing(dialect.lines(path)) as every:
        lines = _first_lines(every)
    if lines and (declared := re.match(r'"?sep=([\t;|, ])', lines[0], re.IGNORECASE)):
        return dialect._replace(delimiter=declared[1], skipped=1)
    is_vec = re.search(r"\.vec(\.(gz|bz2|xz))?$", path.name, re.IGNORECASE)
    count = words.declared_count(lines)
    if count is not None or is_vec or words.are_word_vectors(lines):
        skipped = int(count is not None)
        width = words.usual_width(lines[skipped:])
        return Dialect(dialect.encoding, " ", skipped, words=True, width=width, declared=count)
    if lines and lines[-1].strip() == vectors.STAND_IN:  # Unquoted lists have commas of their own.
        return dialect._replace(delimiter="\t")
    if (given := DELIMITERS.get(delimiter)) and lines and given in lines[-1]:
        return dialect._replace(delimiter=given)
    return dialect._replace(delimiter=_delimiter(lines))


def _first_lines(lines: Iterable[str]) -> list[str]:
    """Those that are not empty, and fewer of them where they are long.

    A vector counts as one number, even if NumPy has printed it over many lines.
    """
    found: list[str] = []
    size, start = 0, ""
    for line in lines:
        size += len(line)
        line, start = start + line, ""
        if vectors.is_unfinished(line) and size < _SNIFFED_CHARACTERS:
            start = line
        elif line.strip(",;| \t\n"):
            found.append(vectors.with_stand_ins(line))
        if len(found) == _SNIFFED_LINES or (size > _SNIFFED_CHARACTERS and len(found) > 3):
            break
    return found


def _delimiter(lines: list[str]) -> str:
    """Judged on the later lines, which are no titles, among the characters that part numbers."""
    bare = [re.sub(" +", " ", re.sub('"[^"]*"|[\'"]', "0", x)).strip(" \n") for x in lines]
    later = bare[len(bare) // 2 :][-10:]

    def parts_numbers(each: str) -> bool:
        rows = (line.split(each) for line in later if each in line)
        return 2 * sum(any(is_number(cell.strip()) for cell in row) for row in rows) > len(later)

    candidates = list(filter(parts_numbers, DELIMITERS.values()))
    with_commas = (token for line in bare for token in line.split(" ") if "," in token)
    if " " in candidates and all(is_number(token) and token[-1] != "," for token in with_commas):
        candidates = [each for each in candidates if each != ","]  # They are decimal marks.
    sniffer = csv.Sniffer()
    sniffer.preferred = candidates
    with contextlib.suppress(csv.Error):  # of one column, or of rows that end early
        return sniffer.sniff("\n".join(later), "".join(candidates)).delimiter
    return next(iter(candidates), ",")
