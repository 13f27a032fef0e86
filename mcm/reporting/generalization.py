"""The generalisation study's tables, pictures and findings."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcm.data.problems import TARGET_LIMIT
from mcm.reporting.figures import Panel, grouped, lines
from mcm.reporting.report import Section
from mcm.reporting.tables import SPREAD, Row, Table, over_seeds
from mcm.theory import bounds

_LOSSES = ("training_loss", "test_loss", "gap")
_FAILURE_PROBABILITY = 0.05
_PRINTED_EPSILON = 0.1


class Results(NamedTuple):
    """One row a seed: for each n and m, other targets, other widths, and classification."""

    grid: list[Row]
    targets: list[Row]
    sizes: list[Row]
    clouds: list[Row]


def samples_needed(errors: dict[int, float], goal: float) -> float:
    """Interpolates between logarithms. 0 if the least m is enough, and infinity if none is."""
    counts = sorted(errors)
    enough = next((at for at, m in enumerate(counts) if errors[m] <= goal), None)
    if not enough:
        return math.inf if enough is None else 0
    around = counts[enough], counts[enough - 1]
    log_m = np.interp(math.log(goal), np.log([errors[m] for m in around]), np.log(around))
    return math.exp(log_m)


def tables(results: Results, error: float) -> list[Table]:
    def table(name: str, caption: str, rows: list[Row], by: str, *metrics: str) -> Table:
        return over_seeds(name, f"{caption} {SPREAD} over seeds.", metrics, rows, by.split())

    alike, losses = {(row["n"], row["m"]) for row in results.targets}, (*_LOSSES, "test_error")
    targets = [row for row in results.grid if (row["n"], row["m"]) in alike] + results.targets
    return [
        _gains(results.grid, error),
        table("targets", "By target.", targets, "target n m model", "test_error"),
        table("size", "By network size.", results.sizes, "model parameters", "test_error"),
        table("clouds", "Telling A from B.", results.clouds, "model m", "accuracy"),
        table("losses", "The pairwise target.", results.grid, "n model m", *losses, "lipschitz"),
    ]


def pictures(results: Results, error: float) -> list[Section]:
    if not results.grid:
        return []
    sizes, counts = (sorted({row[key] for row in results.grid}) for key in "nm")
    panels = []
    for n in sizes:
        for metric in _LOSSES:
            title = f"n = {n}: {metric.replace('_', ' ')}"
            guides = _bounds(n, counts) if metric == "gap" else {}
            panels.append(Panel(title, "samples", _means(results.grid, metric, "m", n=n), guides))
    needed: dict[str, dict[int, float]] = {}
    for n in sizes:
        for model, errors in _means(results.grid, "test_error", "m", n=n).items():
            needed.setdefault(model, {})[n] = samples_needed(errors, error)
    others = [
        Panel(f"samples for a test error of {error:g}", "n", needed),
        Panel("test error", "parameters", _means(results.sizes, "test_error", "parameters")),
        Panel("A or B: accuracy", "samples", _means(results.clouds, "accuracy", "m"), {}, "linear"),
    ]
    return [
        Section(
            "Losses and bounds",
            "Means over seeds, on the pairwise target. The bounds are for a Lipschitz constant of "
            f"1, and say nothing above 1. Theorem 2 is as printed, with epsilon = "
            f"{_PRINTED_EPSILON:g} and constants of 1; it certifies nothing.",
            lines(panels),
        ),
        Section(
            "Samples, size and point clouds",
            "A model is left out of the first panel where its need lies outside the m's tried.",
            lines(others),
        ),
    ]


def findings(results: Results) -> list[str]:
    if not results.sizes:
        return []
    n = results.sizes[0]["n"]
    errors, found = _means(results.grid, "test_error", "m", n=n), []
    if "plain" in errors and "sorted" in errors:
        most = max(errors["plain"])
        plain = errors["plain"][most]
        better = [m for m, error in errors["sorted"].items() if error < plain]
        outcome = better and f"beats it with {better[0]:,}: {errors['sorted'][better[0]]:.3f}"
        found.append(
            f"At n = {n}, the plain model's test error with {most:,} samples is {plain:.3f}. "
            f"The sorted one {outcome or 'does not beat it'}."
        )
    certified = min(map(_certified_gap, results.grid), default=math.inf)
    meaning = "says nothing, as the loss is at most 1" if certified >= 1 else "is informative"
    found.append(
        f"With each trained network's own Lipschitz bound, the least bound on a gap is "
        f"{certified:.3g}, which {meaning}."
    )
    return found


def _means(rows: Sequence[Row], metric: str, against: str, **fixed: Any) -> dict[str, Any]:
    """For each model, the mean over seeds at each value of `against`."""
    chosen = [row for row in rows if fixed.items() <= row.items()]
    groups = grouped(chosen, metric, against, lambda row: row["model"])
    return {name: {at: statistics.fmean(line[at]) for at in line} for name, line in groups.items()}


def _bounds(n: int, counts: Sequence[int]) -> dict[str, dict[int, float]]:
    def printed(m: int) -> float:
        return math.exp(bounds.printed_theorem2(n=n, d=1, m=m, epsilon=_PRINTED_EPSILON).log_gap)

    return {
        "bound, plain": {m: bounds.gap_bound(n=n, d=1, m=m, invariant=False) for m in counts},
        "bound, invariant": {m: bounds.gap_bound(n=n, d=1, m=m, invariant=True) for m in counts},
        "Theorem 2": {m: printed(m) for m in counts},
    }


def _certified_gap(row: Row) -> float:
    """A constant read off the weights is rounded up to 2^j, which takes a share of the risk."""
    j = math.ceil(math.log2(max(row["metrics"]["lipschitz"], 1)))
    return bounds.gap_bound(
        n=row["n"],
        d=1,
        m=row["m"],
        invariant=row["model"] not in ("plain", "augmented"),
        lipschitz=2.0**j,
        bound=TARGET_LIMIT + 1,  # clipping a prediction there changes no loss
        failure_probability=_FAILURE_PROBABILITY / ((j + 1) * (j + 2)),
    )


def _gains(grid: list[Row], error: float) -> Table:
    rows = []
    for n in sorted({row["n"] for row in grid}):
        errors, gaps = (_means(grid, metric, "m", n=n) for metric in ("test_error", "gap"))
        row: Row = {"n": n, "n!": _power(math.lgamma(n + 1))}
        for model, each in errors.items():
            m = samples_needed(each, error)
            row[model] = {0: f"<= {min(each):,}", math.inf: f"> {max(each):,}"}.get(m) or round(m)
        plain, ordered = gaps.get("plain", {}), gaps.get("sorted", {})
        ratios = [plain[m] / ordered[m] for m in plain if ordered.get(m, 0) > 0]
        metrics = {"gap_ratio": statistics.median(ratios) if ratios else math.nan}
        rows.append(row | {"root_of_n!": _power(math.lgamma(n + 1) / 2), "metrics": metrics})
    models = dict.fromkeys(row["model"] for row in grid)
    caption = f"The samples that each model needs for a test error of {error:g}, and the gain."
    return over_seeds("gains", caption, ["gap_ratio"], rows, ("n", *models, "n!", "root_of_n!"))


def _power(logarithm: float) -> str:
    return f"{math.exp(logarithm):.3g}" if logarithm < 700 else f"1e+{logarithm / math.log(10):.0f}"
