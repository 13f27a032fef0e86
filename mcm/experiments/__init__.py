"""Experiments: plain functions over stages."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from mcm.data.domains import Pairs
from mcm.experiments import (
    alg1,
    comparison,
    depth_sweep,
    dpm_search,
    generalization,
    norms,
    sets,
    toy,
)
from mcm.experiments.context import Context
from mcm.kinds.kind import Kind


class Experiment(NamedTuple):
    """`run` returns the summary, and `defaults` the values of unset keys that it needs otherwise.

    One that is not `two_sided` reads A alone. One may run on `only` one kind of data.
    """

    run: Callable[[Context, Pairs | None], dict[str, Any]]
    defaults: Callable[[ConfigDict, Kind], dict[str, Any]]
    two_sided: bool = True
    only: str = ""
    draws_samples: bool = True  # while it trains


def _algorithm_1(context: Context, pairs: Pairs | None) -> dict[str, Any]:
    return (comparison if context.config.compare else alg1).run(context, pairs)


EXPERIMENTS = {
    "alg1": Experiment(_algorithm_1, comparison.defaults),
    "gan_only": Experiment(depth_sweep.run, depth_sweep.gan_only_defaults),
    "depth_sweep": Experiment(depth_sweep.run, depth_sweep.defaults),
    "norms": Experiment(norms.run, norms.defaults),
    "dpm_search": Experiment(dpm_search.run, dpm_search.defaults, two_sided=False),
    "toy": Experiment(toy.run, toy.defaults, draws_samples=False),
    "sets": Experiment(sets.run, lambda config, kind: {}, only="sets"),
    "generalization": Experiment(
        generalization.run, generalization.defaults, only="sets", draws_samples=False
    ),
}
