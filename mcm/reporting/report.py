"""The report: one HTML file with its pictures inside."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from mcm import files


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


def write(path: Path, *, summary: dict[str, Any], sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = environment.get_template("report.html").render(summary=summary, sections=sections)
    files.write_bytes(path, page.encode(errors="replace"))
