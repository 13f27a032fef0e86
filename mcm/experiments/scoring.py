"""The rows of a run's table."""

from collections.abc import Callable

import jax
import numpy as np

from mcm import recipes
from mcm.data.domains import Pairs
from mcm.evaluation import alignment, norms, verdict
from mcm.experiments.context import Context
from mcm.networks import families
from mcm.reporting.tables import Row
from mcm.runtime.mapping import Mapping
from mcm.runtime.stage import Trained

_NOISE_DRAWS = 16


def limited(context: Context, pairs: Pairs | None) -> Pairs | None:
    """As many pairs as can be held at once."""
    return pairs and pairs.take(
        slice(min(context.task.a.sample_limit, context.task.b.sample_limit))
    )


def bare_row(context: Context, role: str, stage: Trained) -> Row:
    """Describes a mapping, and scores only how well it matches B."""
    mapping = stage.mapping
    return {
        "role": role,
        "depth": mapping.depth,
        "seed": mapping.seed,
        "mapping": stage.export.relative_to(context.workdir).as_posix(),
        "parameters": sum(leaf.size for leaf in jax.tree.leaves(mapping.weights["params"])),
        "code": list(context.kind.family_of(mapping).code_shape(mapping)),
        "metrics": context.evaluator(mapping.map_encoded(context.inputs)),
    }


def trained_row(context: Context, role: str, stage: Trained, pairs: Pairs | None) -> Row:
    row, outputs = bare_row(context, role, stage), stage.mapping.map_encoded(context.inputs)
    row["metrics"] |= _semantics(context, outputs) | _against_truth(context, stage.mapping, pairs)
    if (unchanged := context.unchanged) is not None:
        row["metrics"]["change"] = float(verdict.item_gaps(outputs, unchanged).mean()) / context.gap
    return row


def reference_rows(context: Context, pairs: Pairs | None) -> list[Row]:
    """What doing nothing scores, where A's items can stand for B's, and what B itself scores."""
    scores = {}
    if (unchanged := context.unchanged) is not None:
        target = context.task.b.format
        truth = _against_truth(context, lambda items: target.decode(target.encode(items)), pairs)
        scores["do_nothing"] = context.evaluator(unchanged) | _semantics(context, unchanged) | truth
    scores["floor"] = context.evaluator.floor | (context.judge.floor if context.judge else {})
    return [
        {"role": role, "depth": None, "seed": None, "mapping": None, "metrics": metrics}
        for role, metrics in scores.items()
    ]


def expected_outputs(context: Context, mapping: Mapping) -> np.ndarray:
    """Held-out outputs, averaged over any noise, as two seeds may give its values other roles."""
    shape = (_NOISE_DRAWS if mapping.noise_size else 1, len(context.inputs), mapping.noise_size)
    draws = np.random.default_rng(0).normal(size=shape)
    return np.asarray(
        sum(mapping.map_encoded(context.inputs, noise) for noise in draws) / len(draws)
    )


def distance(context: Context, first: Mapping, second: Mapping) -> float:
    """R[h, g] on held-out inputs, in the units that training uses."""
    outputs = [mapping.map_encoded(context.inputs) for mapping in (first, second)]
    return float(verdict.item_gaps(*outputs).mean())


def weight_norms(mapping: Mapping) -> dict[str, float]:
    return norms.weight_norms(families.flatten(mapping.weights["params"]))


def notes(context: Context, pairs: Pairs | None) -> list[str]:
    """Where the data came from, and how many items each score rests on."""
    held_out = (
        f"Discrepancy compares {context.evaluator.count:,} mapped held-out items of A with "
        f"{len(context.reference):,} held-out items of B."
    )
    scored = pairs and f"{len(pairs.inputs):,} true pairs were scored, and steered no choice."
    features = [f"Descriptor: {context.judge.name}."] if context.judge else []
    if context.config.descriptor and not context.judge:
        features = [
            "Similarity and separation are left out, as A and B differ in width. Give a "
            "--config.descriptor=module:function that reads both."
        ]
    counts = f"{held_out} {scored or 'No true pairs are known.'}"
    return [*context.task.notes, counts, *features, *_priors(context)]


def _priors(context: Context) -> list[str]:
    config = context.config
    trained_a_g = not config.g or config.num_seeds > 1
    if not (trained_a_g and recipes.favours_identity(config)):
        return []
    return [
        "This run favoured maps that change little, so depth is not all that aligns them. "
        "--config.loss.identity=0 turns that off."
    ]


def _semantics(context: Context, outputs: np.ndarray) -> dict[str, float]:
    return context.judge(outputs) if context.judge else {}


def _against_truth(
    context: Context, function: Callable[[np.ndarray], np.ndarray], pairs: Pairs | None
) -> dict[str, float]:
    if pairs is None:
        return {}
    target = context.task.b.format
    outputs, targets = function(pairs.inputs), target.decode(target.encode(pairs.targets))
    scores = alignment.score_pairs(outputs, targets)
    return scores | context.kind.true_scores(outputs, targets, target)
