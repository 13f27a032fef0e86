"""The pictures of a run's report."""

from collections.abc import Sequence

import numpy as np

from mcm.data.domains import Pairs
from mcm.experiments.context import Context
from mcm.reporting import curves
from mcm.reporting.report import Section
from mcm.runtime import history
from mcm.runtime.mapping import Mapping
from mcm.runtime.stage import Trained

_UNCERTAIN_ITEMS = 12
_TABLE_COLUMNS = 8


def training(stages: Sequence[Trained]) -> list[Section]:
    directories = [stage.directory for stage in stages]
    histories = {path.name: records for path in directories if (records := history.read(path))}
    caption = "Judge progress by the held-out discrepancy: the losses need not fall."
    return [Section("Training", caption, curves.training(histories))] if histories else []


def samples(context: Context, mappings: dict[str, Mapping], pairs: Pairs | None) -> Section:
    task = context.task
    inputs = context.inputs if pairs is None else task.a.format.encode(pairs.inputs)
    outputs = {label: mapping.map_encoded(inputs) for label, mapping in mappings.items()}
    if pairs is not None:
        outputs["truth"] = task.b.format.encode(pairs.targets)
    caption = f"The first {'held-out' if pairs is None else 'test'} inputs, under each network."
    return Section("Samples", caption, context.draw(inputs, outputs))


def least_certain(context: Context, seeds: Sequence[Mapping], disagreement: np.ndarray) -> Section:
    """`disagreement` has one value for each of the context's inputs."""
    worst = np.argsort(-disagreement)[:_UNCERTAIN_ITEMS]
    inputs, source = context.inputs[worst], context.task.a.format
    heading = "Least certain inputs"
    caption = (
        f"The held-out inputs on which the seeds disagree most, from {disagreement[worst[0]]:.2f} "
        f"to {disagreement[worst[-1]]:.2f}. The mean is {disagreement.mean():.2f}."
    )
    if inputs.ndim == 2:  # a few points say little in a plot, but their values identify them
        names = getattr(source, "columns", ()) or range(1, inputs.shape[1] + 1)
        table = [["disagreement", *map(str, names[:_TABLE_COLUMNS])]]
        for value, row in zip(disagreement[worst], context.task.a.validation[worst], strict=True):
            table.append([f"{value:.2f}", *(f"{cell:.6g}" for cell in row[:_TABLE_COLUMNS])])
        return Section(heading, caption, table=table)
    outputs = {f"g, seed {mapping.seed}": mapping.map_encoded(inputs) for mapping in seeds}
    return Section(heading, caption, context.draw(inputs, outputs))
