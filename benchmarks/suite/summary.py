"""The suite's tables, in Markdown: a line a task, and the verdicts against the truth."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from tabulate import tabulate

from benchmarks.suite import rivals
from benchmarks.suite.running import Record
from benchmarks.suite.tasks import TASKS

Outcomes = Mapping[str, Sequence[Record]]  # by task, one for each seed

_VERDICTS = ("trust", "check", "reject")


def by_task(outcomes: Outcomes) -> str:
    """Scores and CPU seconds are medians over the seeds."""
    lines = []
    for name, runs in outcomes.items():
        task, best = TASKS[name], statistics.mode(run["best"] for run in runs)

        def rival(method: str, runs: Sequence[Record] = runs) -> str:
            return _median(run["rivals"].get(method) for run in runs)

        classical = _median(run["rivals"].get(run["best"]) for run in runs)
        lines.append(
            [
                *(name, task.kind, task.trap, task.score.name, rival(rivals.NOTHING)),
                f"{classical}, {best}" if best else "",
                *(rival("peer"), rival("true pairs"), _median(run["score"] for run in runs)),
                f"{statistics.median(run['seconds'] for run in runs):.0f}",
                ", ".join(map(_verdict, runs)),
            ]
        )
    headings = ["Task", "Kind", "Trap", "Score", "Nothing", "Best classical", "Peer", "True pairs"]
    return _table(lines, [*headings, "mcm", "Seconds", "Verdict of each seed"])


def confusion(outcomes: Outcomes) -> str:
    runs, lines = [run for each in outcomes.values() for run in each], []
    for label, is_right in {"Right": True, "Wrong": False}.items():
        verdicts = [run["verdict"] for run in runs if run["is_right"] == is_right]
        counts = map(verdicts.count, _VERDICTS)
        lines.append([label, *(f"{n} ({n / (len(verdicts) or 1):.0%})" for n in counts)])
    trusted = [run for run in runs if run["verdict"] == "trust"]
    return (
        f"{_table(lines, ['Mappings', *_VERDICTS])}\n\n{sum(run['loses'] for run in trusted)} of "
        f"the {len(trusted)} trusted mappings lose to the best classical method."
    )


def foresight(outcomes: Outcomes) -> str:
    found = [run["foresight"] for each in outcomes.values() for run in each if run["is_right"]]
    if len(known := [value for value in found if value is not None]) < 2:
        return ""
    low, middle, high = statistics.quantiles(known)
    return (
        "Within a right mapping, the rank correlation between an input's uncertainty and its true "
        f"error has a median of {middle:.2f}, and quartiles of {low:.2f} and {high:.2f}."
    )


def _verdict(run: Record) -> str:
    remarks = ["wrong"] * (not run["is_right"]) + ["loses"] * (run["is_right"] and run["loses"])
    return str(run["verdict"]) + "".join(f" ({remark})" for remark in remarks)


def _median(values: Iterable[float | None]) -> str:
    if not (known := [value for value in values if value is not None]):
        return ""
    value = statistics.median(known)
    return f"{value:.0e}" if value > 1000 else f"{value:.1f}" if value > 2 else f"{value:.3f}"


def _table(lines: Sequence[Sequence[str]], headings: Sequence[str]) -> str:
    return tabulate(lines, headings, "github", disable_numparse=True)
