"""The rows of a run's table."""

from collections.abc import Callable

import jax
import numpy as np

from mcm.data.domains import Pairs
from mcm.data.images import labels
from mcm.errors import InputError
from mcm.evaluation import alignment, verdict
from mcm.experiments.context import Context
from mcm.reporting.tables import Row
from mcm.runtime.stage import Trained


def trained_row(context: Context, role: str, stage: Trained, pairs: Pairs | None) -> Row:
    mapping = stage.mapping
    outputs = mapping.map_encoded(context.inputs)
    metrics = context.evaluator(outputs) | _against_truth(context, mapping, pairs)
    if (unchanged := _unchanged(context)) is not None:
        change = float(verdict.item_gaps(outputs, unchanged).mean())
        metrics["change"] = change / verdict.typical_gap(context.reference)
    return {
        "role": role,
        "depth": mapping.depth,
        "seed": mapping.seed,
        "mapping": stage.export.relative_to(context.workdir).as_posix(),
        "parameters": sum(leaf.size for leaf in jax.tree.leaves(mapping.weights["params"])),
        "code": list(context.kind.code_shape(mapping)),
        "metrics": metrics,
    }


def reference_rows(context: Context, pairs: Pairs | None) -> list[Row]:
    """What doing nothing scores, where A's items can stand for B's, and what B itself scores."""
    scores = {}
    if (unchanged := _unchanged(context)) is not None:
        target = context.task.b.format
        truth = _against_truth(context, lambda items: target.decode(target.encode(items)), pairs)
        scores["do_nothing"] = context.evaluator(unchanged) | truth
    scores["floor"] = context.evaluator.floor
    return [
        {"role": role, "depth": None, "seed": None, "mapping": None, "metrics": metrics}
        for role, metrics in scores.items()
    ]


def _unchanged(context: Context) -> np.ndarray | None:
    """A's held-out items, taken as if they were B's."""
    source, target = context.task.a.format, context.task.b.format
    try:
        return target.encode(source.decode(context.inputs))
    except InputError:  # tables of different widths
        return None


def _against_truth(
    context: Context, function: Callable[[np.ndarray], np.ndarray], pairs: Pairs | None
) -> dict[str, float]:
    if pairs is None:
        return {}
    target = context.task.b.format
    outputs, targets = function(pairs.inputs), target.decode(target.encode(pairs.targets))
    scores = alignment.score_pairs(outputs, targets)
    if getattr(target, "palette", ""):
        scores["pixel_accuracy"] = labels.pixel_accuracy(outputs, targets)
    return scores
