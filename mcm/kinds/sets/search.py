"""Finds depth 0 for sets: one affine map of single rows, judged by how whole sets then match.

Rows pooled from all sets can be symmetric where the sets are not, so the tables' search only makes
a proposal. Others come from turning the whitened sets until they match B's.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, spatial, stats

from mcm import align, cancellation, progress
from mcm.data import padding
from mcm.data.domains import Task
from mcm.evaluation import distances
from mcm.networks import set_mappings
from mcm.runtime.mapping import BACKWARD, FORWARD
from mcm.runtime.stage import Start
from mcm.theory.discrepancy import squared_distances

_POOLED_ROWS, _CLOSEST_ROWS, _SAMPLED_SETS = 5000, 10_000, 5000
_COARSE_SETS, _FINE_SETS = 100, 600
_ROWS_A_SET = 256
_DIRECTIONS, _RANKS = 12, 8
_MAX_AXES, _FEW_AXES = 32, 5
_RANDOM_STARTS, _FINALISTS = 48, 6
_STRIDE, _MOMENTUM = 3, 0.7
_TIE = 3  # standard errors
_FOLDS, _CLEARLY_NEARER = 10, 0.8
_UNEXPLAINED = 0.5  # of the variance of the anchors' targets
_UNMATCHED = (
    "Unmatched anchors: no affine map carries the anchors' rows near their targets. Check that row "
    "i of each anchor in A is the same point as row i of its match in B."
)
_AMBIGUOUS = (
    "Ambiguous: the search found different affine maps that match B's sets about equally well. The "
    "data may be symmetric, too few to tell the maps apart, or far from affine."
)


def solve(task: Task, *, seed: int, margin: float = 0) -> Start:
    """With a `margin`, which is how far rows must move, the tables' search decides alone."""
    progress.say(f"Searching for an affine map, seed {seed}...")
    with progress.clock("Searching"):
        return _solve(task, seed, margin)


def _solve(task: Task, seed: int, margin: float) -> Start:
    generator, known = np.random.default_rng(seed), None
    a, b = (
        padding.cut(generator.permutation(side.sample(_SAMPLED_SETS)), _ROWS_A_SET)
        for side in (task.a, task.b)
    )
    if task.anchors:
        encoded = task.a.format.encode(task.anchors.a), task.b.format.encode(task.anchors.b)
        known = _rows(encoded[0]), _rows(encoded[1])
    x, y = (generator.permutation(_rows(sets))[:_POOLED_ROWS] for sets in (a, b))
    # Without the anchors, which could not fairly judge a proposal that was fitted to them.
    forward, ties = align.search(x, y, seed=seed, margin=margin)[0], 0
    if known and not margin:
        turned = _turned(a, b, [forward, align.ridge(*known)], generator)
        forward = _best_on_anchors([forward, *turned], *known, generator)
    elif not margin:
        forward, ties = _best_on_sets([forward, *_turned(a, b, [forward], generator)], a, b)
    centre = x.mean(0)
    inverse = np.linalg.lstsq((x - centre) @ forward.matrix, x - centre, rcond=1e-6)[0]
    maps = {FORWARD: forward, BACKWARD: align.Affine(inverse, centre - forward(centre) @ inverse)}
    weights = {name: set_mappings.affine_weights(*each) for name, each in maps.items()}
    unmatched = (
        known
        and np.square(forward(known[0]) - known[1]).mean()
        > _UNEXPLAINED * known[1].var(0).mean()
        > 0
    )
    return Start(weights, (_AMBIGUOUS,) if ties else (_UNMATCHED,) if unmatched else ())


class _Slices(NamedTuple):
    """Describes a set by quantiles of its projections on D x K `directions`.

    The sets' centres and their shapes are weighted so that both vary alike among B's sets.
    Otherwise scattered sets would be told apart by place alone.
    """

    directions: np.ndarray
    centre_weight: float = 1.0

    @classmethod
    def fitted(cls, b: np.ndarray) -> "_Slices":
        # Whole orthogonal bases, so that no direction counts for more than another.
        columns = b.shape[2]
        draws = np.random.default_rng(0).normal(size=(-(-_DIRECTIONS // columns), columns, columns))
        directions = np.hstack(list(np.linalg.qr(draws)[0])).astype(np.float32)
        shapes, centres = cls(directions, 0)(b).var(0).mean(), np.nanmean(b, 1).var(0).mean()
        return cls(directions, min(float(np.sqrt(shapes / max(centres, 1e-12))), 1) or 1)

    def weighted(self, sets: np.ndarray) -> np.ndarray:
        return sets - (1 - self.centre_weight) * np.nanmean(sets, 1, keepdims=True)

    def __call__(self, sets: np.ndarray) -> np.ndarray:
        return _quantiles(self.weighted(sets), self.directions)[0]


def _quantiles(sets: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """N x (K ranks) quantiles, and the N x K x ranks numbers of the rows that stand at them."""
    projected = directions.T.astype(np.float32) @ sets.swapaxes(1, 2)
    real = padding.mask(sets)
    order = np.where(real[:, None], projected, np.inf).argsort(2)
    ranks = (np.arange(_RANKS) + 0.5) / _RANKS * real.sum(1)[:, None, None]
    chosen = np.take_along_axis(order, ranks.astype(int), 2)
    values = np.take_along_axis(projected, chosen, 2).reshape(len(sets), -1)
    return values, chosen


def _turned(
    a: np.ndarray, b: np.ndarray, proposals: list[align.Affine], generator: np.random.Generator
) -> list[align.Affine]:
    """Any invertible affine map is a rotation between the whitened sides."""
    white_a, white_b = _whitening(_rows(a)), _whitening(_rows(b))
    if not white_b.shape[1] == (axes := white_a.shape[1]) <= _MAX_AXES:
        return []
    (mean_a, frame_a), (mean_b, frame_b) = _frame(a, white_a), _frame(b, white_b)
    x, y = (
        ((s[:_FINE_SETS] - m) @ f).astype(np.float32)
        for s, m, f in ((a, mean_a, frame_a), (b, mean_b, frame_b))
    )
    given = [_polar(np.linalg.pinv(frame_a) @ each.matrix @ frame_b) for each in proposals]
    flips = itertools.product((1.0, -1.0), repeat=min(axes, _FEW_AXES))
    starts = [np.diag([*signs, *[1.0] * (axes - len(signs))]) for signs in flips]
    if 1 < axes <= _FEW_AXES:
        starts += list(stats.ortho_group.rvs(axes, _RANDOM_STARTS, random_state=generator))
    slices, few = _Slices.fitted(y), slice(_COARSE_SETS)
    coarse = [_refined(x[few], y[few], start, slices, rounds=8) for start in starts]
    turns = [turn for _, turn in sorted(coarse, key=lambda fit: fit[0])]
    rows = _rows(x[few])
    unlike = distances.distinct(
        [rows @ turn for turn in turns], unit=distances.typical_distance(rows)
    )
    finalists = [*given, *(turns[at] for at in unlike[:_FINALISTS])]
    turns = [_refined(x, y, turn, slices, rounds=15)[1] for turn in finalists]
    matrices = [frame_a @ turn @ np.linalg.pinv(frame_b) for turn in turns]
    return [align.Affine(matrix, mean_b - mean_a @ matrix) for matrix in matrices]


def _whitening(rows: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
    varying = variances > 1e-8 * variances[-1]
    return axes[:, varying] / np.sqrt(variances[varying])


def _frame(sets: np.ndarray, whitening: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean, and `whitening` turned to the axes in which sets' spreads vary most."""
    mean = _rows(sets).mean(0, dtype=np.float64)
    white = np.nan_to_num((sets[:_FINE_SETS] - mean) @ whitening)
    moments = white.swapaxes(1, 2) @ white / padding.mask(sets[:_FINE_SETS]).sum(1)[:, None, None]
    squares = np.tensordot(moments, moments, ((0, 2), (0, 2)))
    return mean, whitening @ np.linalg.eigh(squares)[1][:, ::-1]


def _refined(
    x: np.ndarray, y: np.ndarray, turn: np.ndarray, slices: _Slices, *, rounds: int
) -> tuple[float, np.ndarray]:
    """Alternates matching whole sets, and Procrustes between the matched sets' quantiles."""
    x, targets = slices.weighted(x), slices(y)
    best, plain, speed = (np.inf, turn), turn, np.zeros_like(turn)
    for _ in range(rounds):
        cancellation.check()
        values, chosen = _quantiles(x, turn @ slices.directions)
        gaps = squared_distances(values, targets)
        mine, theirs = optimize.linear_sum_assignment(gaps)
        if (cost := float(gaps[mine, theirs].mean())) >= best[0]:
            if turn is plain:
                break
            turn, speed = plain, 0 * speed
            continue
        wanted = targets[theirs].reshape(len(theirs), -1, 1, _RANKS)
        rows = x[mine[:, None, None], chosen[mine]]
        plain = _polar((wanted @ rows).sum((0, 2)).T @ slices.directions.T)
        # Procrustes takes short steps, as it holds the order of the rows fixed.
        best, speed = (cost, turn), _MOMENTUM * speed + _STRIDE * (plain - turn)
        turn = _polar(turn + speed)
    return best


def _best_on_sets(
    candidates: list[align.Affine], a: np.ndarray, b: np.ndarray
) -> tuple[align.Affine, int]:
    """The first candidate is the simplest. Also counts the unlike maps that tie with the result."""
    count = min(len(a), len(b), _FINE_SETS)
    slices = _Slices.fitted(b[:count])
    targets = slices(b[:count])

    def costs(candidate: align.Affine) -> np.ndarray:
        gaps = squared_distances(slices(candidate(a[:count]).astype(np.float32)), targets)
        return gaps[optimize.linear_sum_assignment(gaps)]

    by_set = list(map(costs, candidates))
    best = int(np.mean(by_set, 1).argmin())

    def ties_with_best(own: np.ndarray) -> bool:
        excess = own - by_set[best]
        return bool(excess.mean() <= _TIE * excess.std() / np.sqrt(count))

    tied = [each for each, own in zip(candidates, by_set, strict=True) if ties_with_best(own)]
    outputs, unit = [each(_rows(a[:count])) for each in tied], distances.typical_distance(_rows(b))
    ties, matrix = len(distances.distinct(outputs, unit=unit)) - 1, tied[0].matrix
    only_rescales = not (matrix * (1 - np.eye(*matrix.shape))).any()
    if ties or only_rescales:
        return tied[0], ties
    polished = _polished(candidates[best], slices.weighted(a), slices.weighted(b))
    polished = polished._replace(offset=_rows(b).mean(0) - _rows(a).mean(0) @ polished.matrix)
    return polished if ties_with_best(costs(polished)) else candidates[best], 0


def _polished(start: align.Affine, a: np.ndarray, b: np.ndarray) -> align.Affine:
    """Iterates closest points: with a right start, many rows settle a turn better than few sets."""
    x, y = (_rows(sets) - _rows(sets).mean(0) for sets in (a, b))
    frame_a, frame_b = _whitening(x), _whitening(y)
    if not frame_a.shape[1] == frame_b.shape[1] <= _FEW_AXES:
        return start
    x, y = (
        np.random.default_rng(0).permutation(z)[:_CLOSEST_ROWS] for z in (x @ frame_a, y @ frame_b)
    )
    turn, speed = _polar(np.linalg.pinv(frame_a) @ start.matrix @ frame_b), 0
    in_x, in_y = spatial.KDTree(x), spatial.KDTree(y)
    for _ in range(30):
        forth, back = y[in_y.query(x @ turn)[1]], x[in_x.query(y @ turn.T)[1]]
        plain = _polar(x.T @ forth / len(x) + back.T @ y / len(y))
        speed = _MOMENTUM * speed + _STRIDE / 2 * (plain - turn)
        turn = _polar(turn + speed)
    return start._replace(matrix=frame_a @ turn @ np.linalg.pinv(frame_b))


def _best_on_anchors(
    candidates: list[align.Affine], a: np.ndarray, b: np.ndarray, generator: np.random.Generator
) -> align.Affine:
    """Their ridge fit, unless a candidate clearly beats its error on rows left out."""
    errors = [np.square(each(a) - b).sum() for each in candidates]
    left_out = np.inf
    if len(a) > 1:
        folds = np.array_split(generator.permutation(len(a)), min(_FOLDS, len(a)))
        fits = (align.ridge(np.delete(a, fold, 0), np.delete(b, fold, 0)) for fold in folds)
        left_out = sum(
            np.square(fit(a[at]) - b[at]).sum() for fit, at in zip(fits, folds, strict=True)
        )
    return (
        candidates[np.argmin(errors)]
        if min(errors) < _CLEARLY_NEARER * left_out
        else align.ridge(a, b)
    )


def _rows(sets: np.ndarray) -> np.ndarray:
    return sets[padding.mask(sets)]


def _polar(matrix: np.ndarray) -> Any:
    return linalg.polar(matrix)[0]
