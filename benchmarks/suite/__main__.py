"""Runs mcm with no settings on tasks with known answers, and compares its verdicts with the truth.

    python -m benchmarks.suite [TASK or GROUP ...] --data=FOLDER [--workdir=DIR]

FOLDER holds clones of the repositories that docs/results.md lists, and the folder "embeddings" that
`benchmarks.suite.embed` writes. A repeat skips the runs that are finished, and several processes
can share one workdir.
"""

import argparse
import contextlib
import itertools
import sys
from collections.abc import Mapping
from pathlib import Path

import filelock

import mcm
from benchmarks.suite import outcomes, recorded, running, summary
from benchmarks.suite.tasks import GROUPS, TASKS


def main() -> None:
    known = ", ".join([*GROUPS, *TASKS])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["real", "planted"], help=f"any of {known}")
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--workdir", type=Path, default=Path("runs/suite"))
    parser.add_argument("--seeds", type=int, default=1, help="how many runs of each task")
    parser.add_argument("--again", action="store_true", help="judge finished runs again")
    parser.add_argument("--record", action="store_true", help=f"update {recorded.FILE.name}")
    flags = parser.parse_args()
    names = [name for given in flags.tasks for name in GROUPS.get(given, [given])]
    unknown = set(names) - set(TASKS)
    if unknown:
        parser.error(f"There is no task {min(unknown)!r}. Use any of: {known}.")
    mcm.tune_process()
    cases = {
        (name, seed): flags.workdir / f"{name}-{seed}"
        for seed, name in itertools.product(range(flags.seeds), names)
    }
    missing = set()
    for (name, seed), case in cases.items():
        case.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(case / ".lock", timeout=0):
            try:
                running.run(TASKS[name], seed, case, flags.data, again=flags.again)
            except FileNotFoundError as error:
                print(f"{name} needs a file that --data lacks: {error}", file=sys.stderr)
                missing.add(name)
            found = outcomes.of_case(TASKS[name], case)
            if found:
                scores = found.scores.get("mcm", "no mapping")
                print(f"{name}, seed {seed}: {found.verdict}, {scores}", file=sys.stderr)
    _print_tables(cases)
    if flags.record:
        recorded.update({name: case for (name, seed), case in cases.items() if seed == 0})
    if missing:
        sys.exit(f"Not run, for lack of their files: {', '.join(sorted(missing))}.")


def _print_tables(cases: Mapping[tuple[str, int], Path]) -> None:
    for group, tasks in GROUPS.items():
        finished: dict[str, list[outcomes.Outcome]] = {}
        for (name, _), case in cases.items():
            found = name in tasks and outcomes.of_case(tasks[name], case)
            if found:
                finished.setdefault(name, []).append(found)
        if finished:
            parts = (summary.by_task, summary.confusion, summary.faults, summary.foresight)
            print(f"\nThe {group} tasks", *(part(finished) for part in parts), sep="\n\n")


if __name__ == "__main__":
    main()
