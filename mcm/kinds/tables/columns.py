"""Which column of A measures what which column of B does, by their names and by their values."""

import collections
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from mcm.kinds.tables.format import WIDE, TableFormat

_COMPARED_ROWS, _COMPARED_COLUMNS, _ORDERS = 2000, 512, 20
_ALIKE, _SURE = 0.1, 8  # a correlation, and deviations
_UNIT_LETTERS = 4
_LEFT = 0.25  # of the misfit under other orders, that a confirmed order may leave


class Pairing(NamedTuple):
    """Column `source[i]` of A measures what column `target[i]` of B does.

    `guessed` are the names of the pairs that only their order makes, or a first word that is
    followed by something other than a unit.
    """

    source: tuple[int, ...] = ()
    target: tuple[int, ...] = ()
    by_name: bool = False
    guessed: tuple[tuple[str, str], ...] = ()

    def reversed(self) -> "Pairing":
        pairs = sorted(zip(self.source, self.target, strict=True))
        return Pairing(tuple(b for _, b in pairs), tuple(a for a, _ in pairs), self.by_name)


def pair_columns(a: TableFormat, b: TableFormat) -> Pairing:
    """By name, then by a name's first word, as in weight_kg and weight_lb, and then in order."""
    found: dict[int, int] = {}  # A's place, by B's
    for key in (str, lambda name: name.strip().casefold(), _first_word):
        ours, theirs = (
            _unique({at: key(name) for at, name in enumerate(form.columns) if at not in taken})
            for form, taken in ((a, set(found.values())), (b, found))
        )
        found |= {theirs[name]: ours[name] for name in ours.keys() & theirs.keys() if name}
    by_name, guessed = _say_something([b.columns[at] for at in found]), {}
    if a.shape == b.shape:
        left = (sorted(set(range(a.shape[0])) - set(taken)) for taken in (found, found.values()))
        guessed = dict(zip(*left, strict=True))
    doubtful = {j: i for j, i in found.items() if not _differ_in_units(a.columns[i], b.columns[j])}
    found, guessed = found | guessed, doubtful | guessed
    is_named = _say_something(a.columns) and _say_something(b.columns)
    names = tuple((a.columns[guessed[at]], b.columns[at]) for at in sorted(guessed) if is_named)
    return Pairing(tuple(found[at] for at in sorted(found)), tuple(sorted(found)), by_name, names)


def _first_word(name: str) -> str:
    word = re.split(r"[\W_]", name.strip())[0]
    return word.casefold() if len(word) > 2 else ""


def _differ_in_units(*names: str) -> bool:
    """Whether only brackets and short words differ, unlike blood_sugar and blood_pressure."""
    words = (re.split(r"[\W_]+", re.sub(r"[(\[].*", "", name.casefold())) for name in names)
    first, second = map(set, words)
    return all(len(word) <= _UNIT_LETTERS for word in first ^ second)


def _unique(names: dict[int, str]) -> dict[str, int]:
    counts = collections.Counter(names.values())
    return {name: at for at, name in names.items() if counts[name] == 1}


def _say_something(names: Sequence[str]) -> bool:
    """Names that only count, like PC1 and PC2, do not."""
    stems = {re.sub(r"\d+$", "", name) for name in names}
    return len(stems) > 1 or (len(names) == 1 and stems == set(names))


def share_coordinates(rows: Sequence[np.ndarray], pairing: Pairing) -> bool:
    """Whether two wide tables' columns are correlated alike, far more than shuffled ones are.

    Embedding models that were tuned from one parent are, though their outputs differ.
    """
    if pairing.by_name or len(pairing.source) < WIDE:
        return False
    ours, theirs = (
        x[:_COMPARED_ROWS, list(places[:_COMPARED_COLUMNS])]
        for x, places in zip(rows, pairing[:2], strict=True)
    )
    upper = np.triu_indices(ours.shape[1], 1)
    ours, theirs = (np.cov(x.T) for x in (ours, theirs))
    generator = np.random.default_rng(0)
    orders = [np.arange(len(ours)), *(generator.permutation(len(ours)) for _ in range(_ORDERS))]
    own, *shuffled = (ours[upper] @ theirs[order][:, order][upper] for order in orders)
    size = np.linalg.norm(ours[upper]) * np.linalg.norm(theirs[upper])
    return bool(own - np.mean(shuffled) > max(_ALIKE * size, _SURE * np.std(shuffled)))


def order_is_confirmed(x: np.ndarray, y: np.ndarray, method: str) -> bool:
    """Whether columns in the same place agree far better than others, in what `method` leaves."""
    x, y = (rows[:_COMPARED_ROWS, :_COMPARED_COLUMNS].astype(float) for rows in (x, y))
    if (width := x.shape[1]) == 1:
        return True
    (ours, our_shapes), (theirs, their_shapes) = _profile(x, method), _profile(y, method)

    def misfit(order: np.ndarray) -> float:
        """About chi-squared, with a degree of freedom for each number that is compared."""
        pairs = np.square(ours - theirs[order][:, order]).sum() / 2
        shapes = np.square(our_shapes - their_shapes[order]).sum()
        return (pairs + shapes) / (1 / len(x) + 1 / len(y))

    generator, places = np.random.default_rng(0), np.arange(width)
    orders = (generator.permutation(width) for _ in range(_ORDERS))
    own, others = misfit(places), np.median([misfit(o) for o in orders if (o != places).any()])
    freedom = width * (width - 1) / 2 + our_shapes.size
    is_sure = others - own > 9 + 4 * own * np.sqrt(2 / freedom)
    return bool(is_sure and own - freedom < _LEFT * (others - freedom) + _LEFT * freedom)


def _profile(rows: np.ndarray, method: str) -> tuple[np.ndarray, np.ndarray]:
    """The rank correlations, and each column's skew and log spread unless the method fits those."""
    ranks = stats.rankdata(rows, axis=0)
    ranks = (ranks - ranks.mean(0)) / (ranks.std(0) + 1e-12)
    low, middle, high = np.quantile(rows, (0.05, 0.5, 0.95), axis=0)
    spread = high - low + 1e-3 * rows.std(0) + 1e-30
    shapes = np.column_stack(
        [(high + low - 2 * middle) / spread, np.log(spread / spread.mean() + 0.01)]
    )
    kept = {"nothing": 2, "shift": 2, "curves": 0}.get(method, 1)
    return ranks.T @ ranks / len(rows), shapes[:, :kept]
