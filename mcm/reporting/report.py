"""The report: one HTML file with its pictures inside, and the sections that experiments share."""

import base64
import dataclasses
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from mcm.data.domains import Domain
from mcm.evaluation import verdict
from mcm.io import files
from mcm.reporting import figures, privacy, tables
from mcm.reporting.metrics import METRICS
from mcm.reporting.tables import Row, Table

_UNCERTAIN_ITEMS = 12
_SHARES = (0.5, 0.9, 0.99, 1.0)
_ROLES = (
    "g is the simplest map that the search kept, and h a deeper one that g guided. A candidate was "
    "not kept. Do nothing leaves A as it is, and the floor is other items of B. A rung's "
    "discrepancy is cross-validated, and from B to A if it runs that way. An h that undoes g "
    "predicts only what can be predicted, so it is smoother than B. No seed is picked for its "
    "score."
)


class Section(NamedTuple):
    """A heading and a caption, over a PNG or a table whose first row holds its headings.

    `terms` are explained under it, and `sources` are texts to copy, each by its label.
    """

    heading: str
    caption: str
    picture: bytes = b""
    table: Sequence[Sequence[str]] = ()
    terms: Sequence[tuple[str, str]] = ()
    sources: Sequence[tuple[str, str]] = ()


@dataclasses.dataclass(frozen=True)
class Page:
    """A written report, as notebooks display it."""

    path: Path

    def _repr_html_(self) -> str:
        page = self.path.read_text(encoding="utf-8")
        return page[page.index("<main") : page.rindex("</main>") + len("</main>")]


def write(
    path: Path,
    *,
    summary: dict[str, Any],
    sections: Sequence[Section],
    lead: Sequence[Section] = (),
    command: str = "",
) -> None:
    """The verdict and `lead` come first, with `command` after lead's first. Empty sections go."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: privacy.without_folders(value) if type(value) is str else value,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    lead, sections = (
        [s for s in some if s.picture or len(s.table) > 1] for some in (lead, sections)
    )
    page = environment.get_template("report.html").render(
        summary=summary, lead=lead, sections=sections, command=command, meanings=verdict.MEANINGS
    )
    files.write_bytes(path, page.encode(errors="replace"))


def apply_command(workdir: str) -> str:
    place = privacy.run_place(workdir) or "RUN"
    flags = [f"--mapping={shlex.quote(place)}", "--input=NEW", "--output=MAPPED"]
    return " ".join(["python -m mcm.apply", *flags])


def results(rows: Sequence[Row]) -> Section:
    terms = [METRICS[name] for name in tables.shown_metrics(rows)]
    return Section("Results", _ROLES, table=tables.result_cells(rows), terms=terms)


def of_table(table: Table) -> Section:
    return Section(
        table.name.replace("_", " ").capitalize(),
        table.caption,
        table=tables.cells(table),
        terms=[METRICS[metric] for metric in table.metrics],
        sources=[(label, render(table)) for label, render in tables.FORMATS.values()],
    )


def ladder(
    points: Mapping[str, tuple[float, float]], chosen: str, threshold: float, unit: str, method: str
) -> Section:
    """`points` are each rung's distance and standard error, by its name, from the simplest."""
    caption = f"{method} Lower is better, and the bars are standard errors."
    return Section(
        "The ladder", caption, figures.ladder(points, chosen, threshold, unit) if points else b""
    )


def training(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> Section:
    logged = {stage: records for stage, records in histories.items() if records}
    caption = "Judge progress by the held-out discrepancy: the losses need not fall."
    return Section("Training", caption, figures.training(logged) if logged else b"")


def least_certain(
    source: Domain, disagreement: np.ndarray, draw: Callable[[np.ndarray], bytes]
) -> Section:
    """`disagreement` has a value for each held-out item, and `draw` takes some of their numbers."""
    if len(source.item_shape) == 1:  # a report gets passed on, so it prints none of the rows
        table = [["Share of the held-out rows", "Disagreement is at most"]]
        table += [[f"{share:.0%}", f"{np.quantile(disagreement, share):.2f}"] for share in _SHARES]
        caption = "To score each of your own rows, give --uncertainty to mcm.apply."
        return Section("Disagreement between seeds", caption, table=table)
    worst = np.argsort(-disagreement)[:_UNCERTAIN_ITEMS]
    caption = (
        f"The held-out inputs on which the seeds disagree most, from {disagreement[worst[0]]:.2f} "
        f"to {disagreement[worst[-1]]:.2f}. The mean is {disagreement.mean():.2f}."
    )
    return Section("Least certain inputs", caption, draw(worst))
