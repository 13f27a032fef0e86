"""The suite's tables, in Markdown: a line a task, and the verdicts against the truth."""

import statistics
from collections.abc import Callable, Mapping, Sequence

from tabulate import tabulate

from benchmarks.suite import rivals, running
from benchmarks.suite.outcomes import Outcome
from benchmarks.suite.tasks import TASKS

Outcomes = Mapping[str, Sequence[Outcome]]  # by task, one for each seed

_VERDICTS = ("trust", "check", "reject")
_FAULTS: dict[str, Callable[[Outcome], bool]] = {
    "Trusted, though no better than doing nothing where a rival gains": lambda run: (
        run.verdict == "trust" and run.effect < 1 and run.can_gain
    ),
    "Clearly worse than doing nothing, and not rejected": lambda run: (
        run.verdict != "reject" and run.effect < 0
    ),
    "Clearly better than doing nothing, but rejected": lambda run: (
        run.verdict == "reject" and run.effect > 0
    ),
}


def by_task(outcomes: Outcomes) -> str:
    """Scores and CPU seconds are medians over the seeds."""
    lines = []
    for name, runs in outcomes.items():
        task = TASKS[name]
        best = statistics.mode(run.best_classical for run in runs)
        lines.append(
            [
                f"{name} ({task.trap})" if task.trap else name,
                ", ".join(score.name for score in task.scores),
                _scores(runs, rivals.NOTHING),
                f"{_scores(runs, best)} ({best})" if best else "",
                f"{_scores(runs, running.PEER)} ({task.peer.name})",
                _scores(runs, running.TRUE_PAIRS),
                _scores(runs, "mcm"),
                f"{statistics.median(run.seconds for run in runs):.0f}",
                ", ".join(run.verdict + " (wrong)" * (not run.is_right) for run in runs),
            ]
        )
    methods = ["Nothing", "Best classical", "Peer", "True pairs", "mcm"]
    return _table(lines, ["Task (trap)", "Score", *methods, "Seconds", "Verdict"])


def confusion(outcomes: Outcomes) -> str:
    runs, lines = [run for each in outcomes.values() for run in each], []
    for label, is_right in {"Right": True, "Wrong": False}.items():
        verdicts = [run.verdict for run in runs if run.is_right == is_right]
        counts = map(verdicts.count, _VERDICTS)
        lines.append([label, *(f"{n} ({n / (len(verdicts) or 1):.0%})" for n in counts)])
    return _table(lines, ["Mappings", *_VERDICTS])


def faults(outcomes: Outcomes) -> str:
    """The runs whose verdict would mislead a user, whose other choice is to do nothing."""
    total, lines = sum(map(len, outcomes.values())), []
    for fault, applies in _FAULTS.items():
        names = [name for name, runs in outcomes.items() for run in runs if applies(run)]
        lines.append([fault, f"{len(names)} of {total}", ", ".join(dict.fromkeys(names))])
    return _table(lines, ["Fault", "Runs", "Tasks"])


def foresight(outcomes: Outcomes) -> str:
    found = [run.foresight for each in outcomes.values() for run in each if run.is_right]
    known = [value for value in found if value is not None]
    if len(known) < 2:
        return ""
    low, middle, high = statistics.quantiles(known)
    return (
        "Within a right mapping, the rank correlation between an input's uncertainty and its true "
        f"error has a median of {middle:.2f}, and quartiles of {low:.2f} and {high:.2f}."
    )


def _scores(runs: Sequence[Outcome], method: str) -> str:
    by_run = [run.scores[method] for run in runs if method in run.scores]
    return ", ".join(_number(statistics.median(each)) for each in zip(*by_run, strict=True))


def _number(value: float) -> str:
    if value > 1000:
        return f"{value:.0e}"
    return f"{value:.2f}" if value > 2 else f"{value:.3f}"


def _table(lines: Sequence[Sequence[str]], headings: Sequence[str]) -> str:
    return tabulate(lines, headings, "github", disable_numparse=True)
