"""Reruns the rule and the verdict on the candidates that the suite recorded. It trains nothing.

    python -m benchmarks.suite.recorded [LIMIT=VALUE ...]

It lists each task on which the choice of g, or the verdict that the three figures give, differs
from the recorded one. A LIMIT is a field of `mcm.search.Limits`. `benchmarks.suite --record` writes
the record.
"""

import argparse
import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.suite import outcomes
from benchmarks.suite.tasks import TASKS
from mcm import search

Record = dict[str, Any]

FILE = Path(__file__).with_name("recorded.jsonl")
_DIGITS = 4


class Rung(NamedTuple):
    """All of a rung that the rule reads."""

    name: str
    complexity: int
    reverse: bool


def read() -> dict[str, Record]:
    lines = FILE.read_text(encoding="utf-8").splitlines() if FILE.exists() else []
    return {record["task"]: record for record in map(json.loads, lines)}


def update(cases: Mapping[str, Path]) -> None:
    """Replaces the records of those tasks whose cases are finished."""
    found = read()
    for name, case in cases.items():
        outcome = outcomes.of_case(TASKS[name], case)
        if outcome:
            record = json.loads((case / "run/search.json").read_bytes())
            truth = {
                key: getattr(outcome, key) for key in ("verdict", "is_right", "effect", "can_gain")
            }
            found[name] = {"task": name, **truth, **_compressed(record)}
    lines = [json.dumps(found[name], separators=(",", ":")) for name in TASKS if name in found]
    FILE.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def rerun(record: Record, **changes: Any) -> tuple[str, str]:
    """The rung that is chosen for g, and the verdict on the recorded final mapping."""
    limits = dataclasses.replace(search.Limits(**record["limits"]), **changes)
    tried = []
    for each in record["tried"]:
        rung: Any = Rung(each["rung"], each["complexity"], each["reverse"])
        tried.append(search.Candidate(rung, (), search.Score.from_json(each["score"])))
    judgement = search.judge(search.Evidence.from_json(record["evidence"]), limits)
    return search.select(tried, limits).rung.name, judgement.word


def _compressed(record: Record) -> Record:
    """Without each item's influence, as only the errors of scores and of their gaps matter."""
    scores = [each["score"] for each in record["tried"]]
    for key in ("distance", "anchor_error"):
        estimates = [score[key] for score in scores if score[key]]
        for length in {len(influence) for _, influence in estimates}:
            _shorten([each for each in estimates if len(each[1]) == length])
    match = record["evidence"]["match"]
    _shorten([match["distance"]])
    kept = {key: record[key] for key in ("limits", "tried", "g", "evidence", "word")}
    return _rounded(kept)


def _shorten(estimates: Sequence[list[Any]]) -> None:
    """Rotates the influences into as few coordinates as there are estimates."""
    triangle: Any = np.linalg.qr(np.array([influence for _, influence in estimates]).T, "r")
    for estimate, column in zip(estimates, triangle.T, strict=True):
        estimate[1] = column.tolist()


def _rounded(value: Any, key: str = "") -> Any:
    if key in ("limits", "closure"):  # A closure can be exactly at its limit.
        return value
    if isinstance(value, dict):
        return {name: _rounded(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value


def _differences(changes: Mapping[str, float]) -> Iterator[str]:
    for name, record in read().items():
        g, word = rerun(record, **changes)
        truth = "right" if record["is_right"] else "wrong"
        if g != record["g"]:
            yield f"{name}: g is {g}, and was {record['g']} ({truth})."
        elif word != record["word"]:
            yield f"{name}: the verdict on a {truth} mapping is {word}, and was {record['word']}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("limits", nargs="*", metavar="LIMIT=VALUE")
    try:
        pairs = (each.split("=") for each in parser.parse_args().limits)
        changes: dict[str, Any] = {name: float(value) for name, value in pairs}
        search.Limits(**changes)
    except (TypeError, ValueError):
        names = ", ".join(field.name for field in dataclasses.fields(search.Limits))
        parser.error(f"Give each limit as NAME=NUMBER, with one of the names {names}.")
    print(*_differences(changes), f"{len(read())} tasks were rerun.", sep="\n")


if __name__ == "__main__":
    main()
