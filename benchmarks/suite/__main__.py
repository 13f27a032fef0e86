"""Runs mcm with no settings on tasks with known answers, and compares its verdicts with the truth.

    python -m benchmarks.suite [TASK ...] --data=FOLDER [--half=tuning] [--workdir=DIR]

FOLDER holds clones of the public tasks' repositories, and the folder "embeddings" that
`benchmarks.embed` writes. A repeat skips the runs that are finished, and several processes can
share one workdir.
"""

import argparse
import contextlib
import itertools
import sys
from pathlib import Path

import filelock

import mcm
from benchmarks.suite import running, summary
from benchmarks.suite.tasks import HALVES, TASKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}; by default all")
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--workdir", type=Path, default=Path("runs/suite"))
    parser.add_argument("--half", choices=HALVES)
    parser.add_argument("--seeds", type=int, default=3, help="how many runs of each task")
    parser.add_argument("--again", action="store_true", help="judge finished runs again")
    flags = parser.parse_args()
    if unknown := set(flags.tasks) - set(TASKS):
        parser.error(f"There is no task {min(unknown)!r}. Use any of: {', '.join(TASKS)}.")
    mcm.tune_process()
    names = [name for name in flags.tasks or TASKS if name in HALVES.get(flags.half, TASKS)]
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
            if found := running.outcome(TASKS[name], case):
                print(f"{name}, seed {seed}: {found['verdict']}, {found['score']}", file=sys.stderr)
    for half, tasks in HALVES.items():
        outcomes: dict[str, list[running.Record]] = {}
        for (name, _), case in cases.items():
            if name in tasks and (found := running.outcome(tasks[name], case)):
                outcomes.setdefault(name, []).append(found)
        if outcomes:
            tables = (f(outcomes) for f in (summary.by_task, summary.confusion, summary.foresight))
            print(f"\nThe {half} half", *tables, sep="\n\n")
    if missing:
        sys.exit(f"Not run, for lack of their files: {', '.join(sorted(missing))}.")


if __name__ == "__main__":
    main()
