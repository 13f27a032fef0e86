"""Word vectors in the text formats of word2vec and GloVe: a word and its numbers on each line."""

import collections
import re
from collections.abc import Iterator

from mcm.errors import InputError
from mcm.io.table import Chunk
from mcm.io.text.numbers import is_number


def declared_count(lines: list[str]) -> int | None:
    """The number of words, if the first line gives it and their width, as word2vec's does."""
    counts = re.fullmatch(r"(\d{1,18})[ \t]+(\d{1,6})\s*", lines[0]) if len(lines) > 1 else None
    if counts and 1 < int(counts[2]) == usual_width(lines[1:]) - 1:
        return int(counts[1])
    return None


def usual_width(lines: list[str]) -> int:
    """How many cells most lines have. A word with spaces in it makes more."""
    counts = collections.Counter(len(re.split("[ \t]+", line.strip(" \t\n"))) for line in lines)
    return max(counts, key=lambda width: (counts[width], -width), default=0)


def are_word_vectors(lines: list[str]) -> bool:
    """As in GloVe's files: no header, and most ids are plain words."""
    rows = [line.rstrip().split(" ") for line in lines]
    if not all(row[2:] and is_number(row[-2]) and is_number(row[-1]) for row in rows):
        return False
    plain = [row for row in rows if is_number(row[1]) and not re.search(r'[\d"]', row[0])]
    return 2 * len(plain) > len(rows) and not any(row[-2].endswith(",") for row in rows)


def with_whole_word(cells: list[str], width: int) -> list[str]:
    """Joins a word such as ". . ." again. A number after it may be one value too many."""
    extra = len(cells) - width
    if extra <= 0 or is_number(cells[extra]):
        return cells
    return [" ".join(cells[: extra + 1]), *cells[extra + 1 :]]


def checked(chunks: Iterator[Chunk], declared: int | None, source: str) -> Iterator[Chunk]:
    """Passes the chunks on, and then refuses a file with more or fewer words than it declares."""
    count = 0
    for chunk in chunks:
        count += len(chunk.values)
        if chunk.ids and chunk.others is not None:
            # No spreadsheet opens such a file, so an apostrophe is part of its word.
            chunk = chunk._replace(ids=list(chunk.others[:, 0]))
        yield chunk
    if declared is not None and count != declared:
        cause = ", so it may have been cut short" if count < declared else ""
        raise InputError(
            f"{source} declares {declared:,} words in its first line, but holds {count:,}{cause}. "
            f"Get the whole file, or if these are all, begin that line with {count}."
        )
