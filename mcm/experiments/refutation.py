"""Puts a run's final mapping to the test of its true pairs, once every choice has been made."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from mcm.data.domains import Pairs
from mcm.evaluation.checks import pairs as pair_checks
from mcm.evaluation.verdict import Check, Word
from mcm.experiments import evidence
from mcm.experiments.study import Result, Study
from mcm.kinds.opening import load_mapping
from mcm.kinds.tables import names
from mcm.kinds.tables.format import TableFormat, column_name
from mcm.reporting.tables import Row
from mcm.runtime import verdicts
from mcm.runtime.rows import map_rows


def examine(study: Study, final: Result, pairs: Pairs | None, rows: Sequence[Row]) -> None:
    if pairs is None:
        study.examine(lambda: _earlier(final))
        return
    if study.task.kind == "vectors":
        study.examine(lambda: _of_table(final, pairs))
        return
    unchanged = evidence.without_mapping(rows)
    study.examine(lambda: pair_checks.of_scores(final.metrics, unchanged))


def _earlier(final: Result) -> list[Check]:
    """Leaving the pairs out of a repeated command does not undo what they showed."""
    judged = verdicts.attached(final.mapping, final.export, load_mapping).judged
    word: Word = "reject" if final.mapping.source.kind == "vectors" else "check"
    refuted = (reason for reason in judged.reasons if reason.startswith("Refuted:"))
    return [Check(word, reason, pair_checks.STEP) for reason in refuted]


def _of_table(final: Result, pairs: Pairs) -> Iterator[Check]:
    source, target = (cast(TableFormat, f) for f in (final.mapping.source, final.mapping.target))
    pairing = names.pair_columns(source, target)
    unchanged: dict[int, np.ndarray] = {}
    if pairing.by_name or {"gain", "curves"} & set(final.mapping.architecture.get("parts", ())):
        unchanged = dict(zip(pairing.target, pairs.inputs.T[list(pairing.source)], strict=True))
    outputs = map_rows(final.mapping, final.mapping.map_encoded, pairs.inputs)
    spreads = target.spreads.copy()
    for at, _ in target.codes:
        spreads[at] = pairs.targets[:, at].std() or 1
    # A value that only one side of a pair lacks says nothing of the mapping.
    is_missing = target.is_unmeasured(pairs.targets) != target.is_unmeasured(outputs)
    outputs = np.where(is_missing, pairs.targets, outputs)
    headings = [column_name(target.columns, at) for at in range(target.shape[0])]
    return pair_checks.of_rows(outputs, pairs.targets, unchanged, spreads, headings)
