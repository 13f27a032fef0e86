"""Reads labels of rows, such as cell types, and gives each label the same share on both sides."""

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mcm.data import splits
from mcm.data.domains import Domain
from mcm.errors import InputError
from mcm.io import annotated
from mcm.io.batches import without_unknown
from mcm.io.table import Table, listing, plain
from mcm.io.text.numbers import is_missing
from mcm.kinds.tables import columns
from mcm.kinds.tables.rows import UNLABELLED, Rows

_VOTERS, _COMPARED = 3, 2000
_MOST = 0.9  # of the rows
_REACH = 4  # times as many rows as would hold one labelled row, were the labels spread evenly


def in_column(table: Table, name: str) -> Sequence[Any]:
    """The cells of a column that holds no values. It uses up the table's chunks."""
    notes = annotated.notes_on_rows(table)
    if name in notes:
        return list(notes[name])
    if name not in table.others or table.array is not None:
        known = listing([*notes, *filter(None, table.headings)], 12) or "no names"
        raise InputError(
            f"--config.data.labels is {name!r}, but {table.source} has {known}. Name a column "
            "that both tables have."
        )
    at = table.others.index(name)
    return [cell for chunk in table.chunks for cell in chunk.others[:, at]]  # type: ignore[index]


def attached(sides: Sequence[Rows], given: Sequence[Any]) -> tuple[list[Rows], str]:
    """Both sides with their labels numbered, and a note on them.

    `given` has a label for each row of each whole table. A row without one takes that of the
    labelled rows around it, if there are any.
    """
    texts = [_as_texts(cells, rows) for cells, rows in zip(given, sides, strict=True)]
    both = without_unknown(np.array([*texts[0], *texts[1]])).tolist()
    texts = [both[: len(texts[0])], both[len(texts[0]) :]]
    found = [set(each) - {""} for each in texts]
    shared = sorted(found[0] & found[1])
    if not shared:
        ours, theirs = (listing(sorted(each)) or "none" for each in found)
        raise InputError(
            f"A and B share no label: A has {ours}, and B has {theirs}. Spell like labels alike."
        )
    numbers = {text: at for at, text in enumerate([*shared, *sorted(found[0] ^ found[1])])}
    labelled, guessed = [], 0
    for rows, own in zip(sides, texts, strict=True):
        labels = np.array([numbers.get(text, UNLABELLED) for text in own])
        spread = _spread(rows.values, labels)
        labelled.append(rows._replace(labels=spread))
        guessed += int((spread != labels).sum())
    note = f"Labels: {len(shared):,} on both sides."
    for side, alone in zip("AB", (found[0] - found[1], found[1] - found[0]), strict=True):
        note += f" Only {side} has {listing(sorted(alone))}." * bool(alone)
    note += f" {guessed:,} rows took the label of the rows around them." * bool(guessed)
    return labelled, note


def evened(a: Domain, b: Domain) -> tuple[Domain, Domain, str]:
    """Keeps each shared label's rows in like shares. Also gives a note.

    Rows without a label are kept too, unless they are few. The formats stay those of all the rows,
    as all will be mapped.
    """
    assert a.labels and b.labels
    labels = [np.concatenate(each[::-1]) for each in (a.labels, b.labels)]
    kept = _in_like_shares(labels)
    if cover_most_rows([own[places] for own, places in zip(labels, kept, strict=True)]):
        # Some of the rest belong to classes that were thinned out, and a map of whole tables
        # would tear rows from another class to match them.
        kept = [rows[own[rows] != UNLABELLED] for own, rows in zip(labels, kept, strict=True)]
    if min(map(len, kept)) < splits.MIN_ANCHORED_ROWS:
        return a, b, "Too few rows would be left if the labels' shares were evened out."

    def thinned(side: Domain, own: np.ndarray, places: np.ndarray) -> Domain:
        rows = np.vstack([side.validation, side.train[np.arange(len(side.train))]])
        held_out, train = np.split(places, [min(len(places) // 5, len(side.validation))])
        split = own[train], own[held_out]
        return dataclasses.replace(side, train=rows[train], validation=rows[held_out], labels=split)

    note = (
        f"The mapping is fitted to {len(kept[0]):,} rows of A and {len(kept[1]):,} of B, among "
        "which each label has the same share on both sides."
    )
    return thinned(a, labels[0], kept[0]), thinned(b, labels[1], kept[1]), note


def cover_most_rows(sides: Iterable[np.ndarray]) -> bool:
    return all((side != UNLABELLED).mean() >= _MOST for side in sides)


def _as_texts(cells: Iterable[Any], rows: Rows) -> list[str]:
    """The labels of the rows that were read, with "" for none."""
    if isinstance(cells, str) or np.ndim(listed := np.asarray(plain(cells), object)) != 1:
        raise InputError(f"The labels of {rows.source} are no list. Give one label for each row.")
    if len(listed) != rows.total:
        raise InputError(
            f"{rows.source} has {rows.total:,} rows, but {len(listed):,} labels. Give one for each "
            "row, with None where it is unknown."
        )
    return [_as_text(cell) for cell in listed[rows.places]]


def _as_text(cell: Any) -> str:
    """1, 1.0 and "1" are one label, as a missing value turns whole numbers into fractions."""
    text = (cell.decode() if isinstance(cell, bytes) else str(cell)).strip()
    if cell is None or is_missing(text):
        return ""
    with contextlib.suppress(ValueError):
        if float(text).is_integer():
            return str(int(float(text)))
    return text


def _spread(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Gives a row the commonest label of its nearest labelled rows.

    In a population that nobody labelled, many other rows are nearer than those, and it stays so.
    """
    from scipy.spatial import distance  # only now, as importing it changes the warning filters

    order = np.random.default_rng(0).permutation(len(values))
    voters, sample = order[labels[order] != UNLABELLED][:_COMPARED], order[:_COMPARED]
    waiting = np.flatnonzero(labels == UNLABELLED)
    if len(voters) <= _VOTERS or not len(waiting) or not np.ptp(values[sample], axis=0).any():
        return labels
    centre, weights = values[sample].mean(0), columns.nearness_weights(values[sample])
    known, others = ((values[rows] - centre) * weights for rows in (voters, sample))
    labels = labels.copy()
    for block in np.array_split(waiting, 1 + len(waiting) // _COMPARED):
        rows = (values[block] - centre) * weights
        gaps = distance.cdist(rows, known)
        nearer = (distance.cdist(rows, others) < gaps.min(1, keepdims=True)).sum(1)
        is_near = nearer <= _REACH * len(sample) / len(voters)
        first, second, third = labels[voters][np.argsort(gaps)[:, :_VOTERS]].T
        labels[block[is_near]] = np.where(second == third, second, first)[is_near]
    return labels


def _in_like_shares(sides: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The places of the rows to keep, among each side's labels, which are in a random order."""
    shared = np.setdiff1d(np.intersect1d(sides[0], sides[1]), UNLABELLED)
    members = [[np.flatnonzero(side == label) for label in shared] for side in sides]
    counts = np.array([list(map(len, side)) for side in members])
    totals = counts.sum(1, keepdims=True)
    wanted = np.ceil((counts / totals).min(0) * totals - 1e-9).astype(int)
    generator, kept = np.random.default_rng(0), []
    for side, groups, sizes in zip(sides, members, wanted, strict=True):
        chosen = [generator.permutation(g)[:size] for g, size in zip(groups, sizes, strict=True)]
        kept.append(np.sort(np.concatenate([*chosen, np.flatnonzero(side == UNLABELLED)])))
    return kept
