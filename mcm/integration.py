"""Maps any number of batches onto one of them, each by a run of its own."""

import dataclasses
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcm import api, learning, progress
from mcm.config import keys
from mcm.data.domains import array_digest
from mcm.data.splits import MIN_ITEMS
from mcm.errors import InputError, McmError, RejectedError
from mcm.io import annotated_batches, frames
from mcm.io.batches import Batched, Outcome, without_unknown
from mcm.io.table import listing

_SETTINGS = {"data.same_columns": "yes"}


def integrate(
    adata: Any,
    key: str,
    reference: object = None,
    *,
    labels: str | None = None,
    basis: str = "X_pca",
    adjusted_basis: str = "X_mcm",
    allow_rejected: bool = False,
    workdir: api.PathLike | None = None,
    **settings: Any,
) -> None:
    """Maps each batch of cells onto a reference batch, and adds the result to `adata`.

    The mapped cells go into `obsm["X_mcm"]`, and each batch's verdict into `uns["mcm"]["batches"]`.
    Nothing is overwritten, and after an error `adata` is as it was.

    That frame has each batch's `rows`, its `verdict` (or "reference"), the chosen `rung`, the
    `reasons`, and any kept `run`, which `mcm.load` opens to map more cells. `uns["mcm"]["params"]`
    records the arguments. A view becomes an object of its own, and the file of a backed object is
    not changed.

    A batch without labels is mapped without any, and one whose labels are all missing from the
    reference is rejected. `data.same_columns` is "yes" unless you set it.

    Args:
        adata: An AnnData object.
        key: The column of `obs` that names each cell's batch.
        reference: The batch that stays as it is. By default, the largest.
        labels: A column of `obs` with the types of some or all cells, to match like with like.
        basis: The entry of `obsm` to map.
        adjusted_basis: The new entry of `obsm`. Without its "X_", it also names the one of `uns`.
        allow_rejected: Use rejected mappings, and leave a batch that cannot be mapped as it is.
        workdir: Where to keep each batch's run and report. By default, nothing is left on disk.
        **settings: Config keys, as for `fit`.
    """
    names = annotated_batches.Names(key, labels, basis, adjusted_basis)
    cells = annotated_batches.read(adata, names)
    integrated = Integration(reference, allow_rejected, workdir, settings).of(cells)
    annotated_batches.add(adata, names, *integrated)


class Integrated(NamedTuple):
    """All the rows in their order, and each batch's outcome, with the reference's first."""

    values: np.ndarray
    outcomes: list[Outcome]


@dataclasses.dataclass(frozen=True)
class Integration:
    """The arguments that `integrate` and the command share. With `in_flags`, advice names flags."""

    reference: object
    allow_rejected: bool
    workdir: api.PathLike | None
    settings: dict[str, Any]
    in_flags: bool = False

    def of(self, table: Batched) -> Integrated:
        members = table.members()
        reference = self._reference(members, table.source)
        in_reference = members.pop(reference)
        self._check_sizes(members)
        progress.say(f"The reference is {reference!r}, with {len(in_reference):,} rows.")

        values = table.values.astype(table.dtype)
        outcomes = [Outcome(reference, len(in_reference), "reference")]
        with progress.ticking(desc="Integrating", total=len(members), unit="batch") as bar:
            for name, rows in members.items():
                try:
                    values[rows], outcome = self._mapped(table, name, rows, in_reference)
                except McmError as error:
                    sides = f"Mapping the batch {name!r} (A) onto {reference!r} (B) failed."
                    raise type(error)(f"{sides} {error}") from None
                outcomes.append(outcome)
                progress.say(outcome.text())
                bar.update()
        self._check_verdicts(outcomes, has_labels=table.labels is not None)
        return Integrated(values, outcomes)

    def _reference(self, members: dict[str, np.ndarray], source: str) -> str:
        if len(members) < 2:
            raise InputError(
                f"{source} has fewer than two batches, so there is nothing to integrate. Check "
                f"that {self._option('key')} names the column of batches."
            )
        largest = max(members, key=lambda name: len(members[name]))
        name = largest if self.reference is None else str(self.reference)
        if name not in members:  # A column of floats holds the batch 2 as 2.0.
            name = next((each for each in members if each == f"{name}.0"), name)
        if name not in members:
            raise InputError(
                f"{source} has no batch {name!r}. Give as {self._option('reference')} one of: "
                f"{listing(list(members), 12)}."
            )
        if len(members[name]) < MIN_ITEMS:
            fix = f"Give a larger {self._option('reference')}."
            if name == largest:
                fix = f"No batch is larger. Check that {self._option('key')} names the batches."
            raise InputError(f"The reference {name!r} has under {MIN_ITEMS} rows. {fix}")
        return name

    def _check_sizes(self, members: dict[str, np.ndarray]) -> None:
        """Before any fit, so that the user does not wait for this."""
        small = [name for name, rows in members.items() if len(rows) < MIN_ITEMS]
        if small and not self.allow_rejected:
            raise InputError(
                f"These batches have under {MIN_ITEMS} rows, too few to map: {listing(small)}. "
                f"Remove or merge them, or leave them unmapped with {self._allowing}."
            )

    def _mapped(
        self, table: Batched, name: str, rows: np.ndarray, in_reference: np.ndarray
    ) -> tuple[np.ndarray, Outcome]:
        a, b = table.values[rows], table.values[in_reference]
        if len(a) < MIN_ITEMS:
            return a, _left_alone(name, len(a), f"Too few rows: a batch needs {MIN_ITEMS}.")
        if not np.ptp(a, axis=0).any():
            return a, _left_alone(name, len(a), "Constant: all its rows are equal.")
        known = None if table.labels is None else without_unknown(table.labels)
        labels = () if known is None else (known[rows], known[in_reference])
        found = [set(side.tolist()) - {""} for side in labels]
        if not all(found):
            progress.say(f"{name!r} or the reference has no labels, so it is mapped without any.")
            labels = ()
        if labels and found[0].isdisjoint(found[1]):
            ours, theirs = (listing(sorted(side)) for side in found)
            return a, _left_alone(name, len(a), f"No shared label: A has {ours}, B has {theirs}.")
        settings = _SETTINGS | keys.flatten(self.settings)
        run = self._run_directory(name, a, b, labels, [*table.columns, *sorted(settings.items())])
        batch = frames.of_values(a, table.columns)
        mapping, _, rung = learning.learn(
            batch,
            frames.of_values(b, table.columns),
            workdir=run,
            known={"labels": labels} if labels else {},
            settings=settings,
            phrase=str if self.in_flags else api.in_keywords,
        )
        outcome = Outcome(name, len(a), mapping.verdict, rung, mapping.reasons, run)
        return np.asarray(mapping(batch)), outcome

    def _run_directory(
        self, name: str, a: np.ndarray, b: np.ndarray, labels: Sequence[np.ndarray], rest: object
    ) -> str:
        """Its name holds a digest of all that the run depends on, so only that run is resumed."""
        if not self.workdir:
            return ""
        digest = array_digest(a, b, *labels, np.array([repr(rest)]))
        # A batch may be called anything, such as "../day 1".
        readable = re.sub(r"[^A-Za-z0-9_]+", "-", name)[:40].strip("-") or "batch"
        return f"{os.fspath(self.workdir).rstrip('/')}/{readable}-{digest[:8]}"

    def _check_verdicts(self, outcomes: Sequence[Outcome], *, has_labels: bool) -> None:
        rejected = [outcome for outcome in outcomes if outcome.verdict == "reject"]
        if not rejected or self.allow_rejected:
            return
        steps = f"Choose a {self._option('reference')} that shares more with each batch"
        if not has_labels:
            steps += f", or name a column of known types with {self._option('labels')}"
        lines = [
            f"Rejected: {len(rejected)} of the {len(outcomes) - 1} batches (A) that were mapped "
            f"onto {outcomes[0].batch!r} (B). No result was stored.",
            *(outcome.text(with_reasons=True) for outcome in rejected),
            f"{steps}. To use the mappings all the same, pass {self._allowing}.",
        ]
        raise RejectedError("\n".join(lines))

    def _option(self, name: str) -> str:
        return f"--{name}" if self.in_flags else f"{name}="

    @property
    def _allowing(self) -> str:
        return "--allow_rejected" if self.in_flags else "allow_rejected=True"


def _left_alone(name: str, rows: int, reason: str) -> Outcome:
    return Outcome(name, rows, "reject", "left as it was", (reason,))
