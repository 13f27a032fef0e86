"""The papers' tables: rows grouped over seeds, as text cells, Markdown, CSV and LaTeX."""

import csv
import io
import re
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from mcm.data.tables.cells import protect
from mcm.reporting.metrics import METRICS
from mcm.reporting.tables import Row, cell, role_name

_HEADINGS = {"role": "", "lam": "lambda"}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"±": r"$\pm$", "\n": " "},
}


class _Line(NamedTuple):
    """What a group's rows have in common, and each metric's value for each of its seeds."""

    facts: list[Any]
    values: dict[str, list[float]]


class Table(NamedTuple):
    """`name` is that of its files."""

    name: str
    caption: str
    facts: list[str]
    metrics: list[str]
    lines: list[_Line]


def over_seeds(
    rows: Sequence[Row], *, name: str, caption: str, by: Sequence[str], metrics: Sequence[str]
) -> Table:
    """Groups the rows that agree in the keys `by`. What no row has is left out."""
    rows = [row for row in rows if row["metrics"].keys() & set(metrics)]
    facts = [key for key in by if any(row.get(key) is not None for row in rows)]
    shown = [metric for metric in metrics if any(metric in row["metrics"] for row in rows)]
    groups: dict[str, _Line] = {}
    for row in rows:
        common = [role_name(row[key]) if key == "role" else row.get(key) for key in facts]
        line = groups.setdefault(repr(common), _Line(common, {metric: [] for metric in shown}))
        for metric in row["metrics"].keys() & line.values.keys():
            line.values[metric].append(row["metrics"][metric])
    return Table(name, caption, facts, shown, list(groups.values()))


def cells(table: Table) -> list[list[str]]:
    """The heading row, then each line's mean and standard deviation."""
    headings = [_HEADINGS.get(fact, fact.replace("_", " ")) for fact in table.facts]
    rows = [[*headings, *(METRICS[metric][0] for metric in table.metrics)]]
    for line in table.lines:
        spreads = (" ± ".join(map(cell, _spread(values))) for values in line.values.values())
        rows.append([*map(_fact, line.facts), *spreads])
    return rows


def as_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$])", r"\\\1", text).replace("\n", " ")

    headings, *rows = ([escaped(text) for text in row] for row in cells(table))
    lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)]
    return "\n".join([*lines, "", escaped(table.caption), ""])


def as_latex(table: Table) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in text)

    headings, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in cells(table))
    columns = "l" * len(table.facts) + "r" * len(table.metrics)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{escaped(table.caption)}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", headings, r"\hline", *rows]
    return "\n".join([*lines, r"\end{tabular}", r"\end{table}", ""])


def as_csv(table: Table) -> str:
    """At full precision, with each standard deviation in a column of its own."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = (metric + suffix for metric in table.metrics for suffix in ("", "_std"))
    writer.writerow([*table.facts, "seeds", *columns])
    for facts, values in table.lines:
        shown = (fact if type(fact) is int else protect(_fact(fact)) for fact in facts)
        numbers = (n for each in values.values() for n in [*_spread(each), "", ""][:2])
        writer.writerow([*shown, max(map(len, values.values())), *numbers])
    return text.getvalue()


FORMATS = {"md": ("Markdown", as_markdown), "csv": ("CSV", as_csv), "tex": ("LaTeX", as_latex)}


def _spread(values: list[float]) -> list[float]:
    """The mean and the standard deviation, as far as there are values for them."""
    if len(values) < 2:
        return values
    return [statistics.fmean(values), statistics.stdev(values)]


def _fact(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else cell(value)
