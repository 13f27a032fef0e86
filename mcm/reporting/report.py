"""The report: one HTML file with its pictures inside."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from mcm import files
from mcm.reporting import tables


class Section(NamedTuple):
    """A heading and a caption, over a PNG or a table whose first row holds its headings."""

    heading: str
    caption: str
    picture: bytes = b""
    table: Sequence[Sequence[str]] = ()


def write(path: Path, *, summary: dict[str, Any], sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = environment.get_template("report.html").render(
        summary=summary,
        results=tables.cells(summary["rows"]),
        glossary=[tables.METRICS[name] for name in tables.shown_metrics(summary["rows"])],
        sections=sections,
    )
    files.write_bytes(path, page.encode(errors="replace"))
