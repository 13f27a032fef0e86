"""Fits a table's rungs to encoded rows, as the settings and weights of a `TableMapping`."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from mcm import align
from mcm.kinds.tables.format import TableFormat
from mcm.kinds.tables.moments import Moments
from mcm.kinds.tables.names import Pairing

Params = dict[str, Any]
Rows = tuple[np.ndarray, np.ndarray]  # of A, and of B

_MOST_KNOTS, _CURVE_ROWS = 32, 10_000
_FALSE_DISCOVERIES = 0.05  # the share of moved columns that chance alone may account for
_ROWS_PER_AXIS = 4


class Fit(NamedTuple):
    """`settings` are those of the module, without its sizes."""

    settings: dict[str, Any]
    params: Params


def by_column(
    method: str, rows: Rows, formats: Sequence[TableFormat], pairing: Pairing, *, sparing: bool
) -> Fit:
    """A map that keeps each column's meaning. Columns that only B has follow from B's others.

    If `sparing`, a column is shifted, scaled or bent only where that is clearly more than chance.
    """
    (source, target), (a, b) = map(list, pairing[:2]), formats
    x, y = rows[0][:, source], rows[1][:, target]
    settings: dict[str, Any] = {"parts": ["curves" if method == "curves" else "gain"]}
    if source != list(range(a.shape[0])):
        settings["columns"] = source
    same_gain, same_offset = unchanged(formats, pairing)
    heaps_x, heaps_y = a.encoded_heaps()[source], b.encoded_heaps()[target]
    ours, theirs = Moments.of(x, heaps_x), Moments.of(y, heaps_y)
    (centre_x, spread_x), (centre_y, spread_y) = ours.whole, theirs.whole
    gain, sparing = same_gain, sparing and method != "transport"
    if method not in ("nothing", "shift"):
        gain = np.divide(spread_y, spread_x, out=gain * (spread_y > 0), where=spread_x > 0)
    offset = centre_y - centre_x * gain
    if method == "nothing":
        offset = same_offset
    elif sparing and method != "curves":
        as_given = ours.resampled * same_gain
        as_given[:, 0] += same_offset
        is_shifted, is_scaled = _clearly_differ(as_given, theirs.resampled)
        gain = np.where(is_scaled, gain, same_gain)
        is_moved = is_shifted | (gain != same_gain)
        offset = np.where(is_moved, centre_y - centre_x * gain, same_offset)
    params: Params = {"gain": gain, "offset": offset}
    if method == "curves":
        x_some, y_some = x[:_CURVE_ROWS], y[:_CURVE_ROWS]
        params = _curves(x_some, y_some, gain)
        settings["knots"] = len(params["knots"])
        if sparing:
            chances = stats.ks_2samp(
                x_some * same_gain + same_offset, y_some, method="asymp"
            ).pvalue
            is_bent = discoveries(chances)
            params["slopes"] = np.where(is_bent, params["slopes"], same_gain)
            unbent = params["knots"][0] * same_gain + same_offset
            params["level"] = np.where(is_bent, params["level"], unbent)
    steps = []
    if method == "transport":
        axes = min(len(x), len(y), 256 * _ROWS_PER_AXIS) // _ROWS_PER_AXIS
        rescaled = np.where(x == heaps_x, heaps_y, x * gain + params["offset"])
        steps.append(align.gaussian_transport(rescaled, y, axes=axes))
    if len(target) < b.shape[0]:
        matrix, offset = align.ridge(y, rows[1])
        matrix[:, target], offset[target] = np.eye(len(target)), 0
        steps.append(align.Affine(matrix, offset))
    if steps:
        settings["parts"].append("affine")
        params |= _dense(functools.reduce(_chained, steps))
    has_heap = np.isfinite(heaps_x) & np.isfinite(heaps_y)
    if has_heap.any():
        settings["heaps"] = np.array([source, target])[:, has_heap].tolist()
        params |= {"heap_inputs": heaps_x[has_heap], "heap_outputs": heaps_y[has_heap]}
    return Fit(settings, params)


def unchanged(formats: Sequence[TableFormat], pairing: Pairing) -> tuple[np.ndarray, np.ndarray]:
    """The gain and the offset that leave the paired columns as they are, in the user's units."""
    (source, target), (a, b) = map(list, pairing[:2]), formats
    gain = a.factors[source] / b.factors[target]
    return gain, (np.array(a.mean)[source] - np.array(b.mean)[target]) / b.factors[target]


def shared_heaps(formats: Sequence[TableFormat], pairing: Pairing) -> np.ndarray:
    """Each paired column's encoded heap in A and in B, or NaN unless both have one."""
    sides = zip(formats, pairing[:2], strict=True)
    heaps = np.array([form.encoded_heaps()[list(places)] for form, places in sides])
    return np.where(np.isfinite(heaps).all(0), heaps, np.nan)


def mixed_first(fit: Fit, mixing: align.Affine) -> Fit:
    """Mixes the paired columns of a fit by column, before any others are predicted from them."""
    if "affine" in fit.params:
        predicting = align.Affine(fit.params["affine"]["kernel"], fit.params["affine"]["bias"])
        mixing = _chained(mixing, predicting)
    settings = {name: value for name, value in fit.settings.items() if name != "heaps"}
    params = {name: value for name, value in fit.params.items() if not name.startswith("heap_")}
    return Fit(settings | {"parts": ["gain", "affine"]}, params | _dense(mixing))


def _chained(first: align.Affine, second: align.Affine) -> align.Affine:
    return align.Affine(first.matrix @ second.matrix, second(first.offset))


def _clearly_differ(ours: np.ndarray, theirs: np.ndarray) -> list[np.ndarray]:
    """For each statistic and column, whether two sides differ beyond their jackknife errors."""
    error = np.sqrt(sum((len(side) - 1) * side.var(0) for side in (ours, theirs)))
    deviations = np.abs(ours.mean(0) - theirs.mean(0)) / np.maximum(error, 1e-6)
    return [discoveries(2 * stats.t.sf(each, len(ours) + len(theirs) - 2)) for each in deviations]


def discoveries(chances: np.ndarray) -> np.ndarray:
    """Among many columns some differ by chance, so the bar rises where few of them do."""
    return stats.false_discovery_control(np.nan_to_num(chances, nan=1)) <= _FALSE_DISCOVERIES


def _curves(x: np.ndarray, y: np.ndarray, gain: np.ndarray) -> Params:
    """Broken lines through matching quantiles, which lie closer together in the tails."""
    count = min(len(x), len(y))
    pieces, edge = int(np.clip(count**0.5 / 2, 3, _MOST_KNOTS)), min(count**-0.75, 0.1)
    shares = edge + (1 - 2 * edge) * (1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2
    knots = np.quantile(x, shares, axis=0, method="nearest")
    # Equal values, such as zeros, share their middle rank.
    ranks = np.array([((x < knot).mean(0) + (x <= knot).mean(0)) / 2 for knot in knots])
    levels = np.take_along_axis(np.sort(y, axis=0), (ranks * len(y)).astype(int), axis=0)
    runs, rises = np.diff(knots, axis=0), np.diff(levels, axis=0)
    slopes = np.divide(rises, runs, out=np.zeros_like(runs), where=runs > 0)
    # Beyond the data the line goes on at the slope of its last few pieces.
    first, last = (
        np.divide(rises[end].sum(0), run := runs[end].sum(0), out=gain.copy(), where=run > 0)
        for end in (slice(pieces // 8 + 1), slice(-pieces // 8 - 1, None))
    )
    starts = np.vstack([knots[:1], knots])
    return {"knots": starts, "slopes": np.vstack([first, slopes, last]), "level": levels[0]}


class View:
    """The coordinates in which a rotation is looked for, which one way of scaling gives.

    With "columns" they are the encoded ones. With "whole", each table keeps its own proportions.
    With "unit", so it does too, after each row is given one length.
    """

    def __init__(self, scaling: str, rows: Rows, formats: Sequence[TableFormat]) -> None:
        self._formats, self._unit, self._target_rows = formats, Params(), rows[1]
        self._scales = [
            np.ones(form.shape)
            if scaling == "columns"
            else form.factors / np.linalg.norm(form.factors)
            for form in formats
        ]
        if scaling == "unit":
            directions = _unit(formats[0].unconstrained.decode(rows[0]))
            spread, size = np.sqrt(directions.var(0).mean()) or 1, formats[0].factors.max()
            self._scales[0] = np.ones_like(self._scales[0])
            self._unit = {
                "unit_factor": formats[0].factors / size,
                "unit_offset": np.array(formats[0].mean) / size,
                "direction_factor": np.full(formats[0].shape, 1 / spread),
                "direction_offset": -directions.mean(0) / spread,
            }
            lengths = np.linalg.norm(formats[1].unconstrained.decode(rows[1]), axis=1)
            self._length = np.sqrt(np.square(lengths).mean())

    def of(self, rows: Rows, *, both: bool) -> Rows:
        """Unless `both`, B's rows keep their lengths."""
        x, y = rows
        if unit := self._unit:
            x = _unit(x * unit["unit_factor"] + unit["unit_offset"])
            x = x * unit["direction_factor"] + unit["direction_offset"]
        return x * self._scales[0].astype(x.dtype), self.target(y, as_unit=both)

    def target(self, y: np.ndarray, *, as_unit: bool = True) -> np.ndarray:
        if self._unit and as_unit:
            form = self._formats[1].unconstrained
            y = form.encode(self._length * _unit(form.decode(y)))
        return y * self._scales[1].astype(y.dtype)

    @functools.cached_property
    def displacement(self) -> np.ndarray:
        """How far giving B's encoded rows one length moves their mean."""
        y = self._target_rows
        return (self.target(y) - self.target(y, as_unit=False)).mean(0) / self._scales[1]

    def fit(self, found: align.Affine) -> Fit:
        ours, theirs = self._scales
        dense = _dense(align.Affine(ours[:, None] * found.matrix / theirs, found.offset / theirs))
        return Fit({"parts": ["unit"] * bool(self._unit) + ["affine"]}, self._unit | dense)

    def start(self, params: Params) -> align.Affine:
        """Undoes `fit`."""
        (ours, theirs), layer = self._scales, params["affine"]
        return align.Affine(layer["kernel"] / ours[:, None] * theirs, layer["bias"] * theirs)


def inverse(x: np.ndarray, outputs: np.ndarray) -> Fit:
    """The affine map that best returns the outputs to their rows."""
    centred = outputs - outputs.mean(0)
    products = (centred.T @ centred).astype(float)
    products[np.diag_indices_from(products)] += 1e-5 * products.diagonal().mean() + 1e-12
    matrix = np.linalg.solve(products, centred.T @ x)
    return affine(align.Affine(matrix, x.mean(0) - outputs.mean(0) @ matrix))


def affine(found: align.Affine) -> Fit:
    return Fit({"parts": ["affine"]}, _dense(found))


def _dense(found: align.Affine) -> Params:
    return {"affine": {"kernel": found.matrix, "bias": found.offset}}


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
