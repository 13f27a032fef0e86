"""Kills a small run again and again, and checks that it ends with an unbroken run's weights.

python -m scripts.kill_test [--kills=20] [--seed=0]
"""

import argparse
import itertools
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_SMALL = {
    **{"k1": 4, "data.image_size": 16, "train.batch_size": 8, "train.steps": 40},
    **{"network.width": 4, "network.critic_width": 4, "train.checkpoint_every": 4},
}
# A new file shows each moment, and the kill follows it by up to so many seconds.
_MOMENTS = {
    "a save": ("stages/*/checkpoints/*tmp*", 0.05),
    "an export": ("stages/*/*mapping", 0.005),
    "training": ("stages/*/events.*", 2.0),
}
_ORDER = ("a save", "training", "an export", "a save", "training")


def run_with_kills(flags: list[str], workdir: Path, *, kills: int, seed: int) -> None:
    """Kills the run so many times, and then lets it finish."""
    line = [
        sys.executable,
        "-m",
        "mcm.main",
        "--config=alg1",
        f"--workdir={workdir}",
        "--allow_rejected",
        "--config.tensorboard",  # whose events get a new file whenever training starts
        *flags,
    ]
    generator = random.Random(seed)
    for number, moment in enumerate(itertools.islice(itertools.cycle(_ORDER), kills), 1):
        pattern, delay = _MOMENTS[moment]
        before = set(workdir.glob(pattern))
        with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            while process.poll() is None and not _has_new(workdir, pattern, before):
                time.sleep(0.001)
            time.sleep(generator.uniform(0, delay))
            process.kill()
            log = process.communicate()[1].decode()
        if process.returncode != -signal.SIGKILL:
            raise SystemExit(f"{log}The run ended by itself before kill {number}.")
        print(f"Kill {number}, in {moment}.", flush=True)
    subprocess.run(line, check=True, capture_output=True)


def _has_new(workdir: Path, pattern: str, before: set[Path]) -> bool:
    try:
        return not set(workdir.glob(pattern)) <= before
    except FileNotFoundError:  # a folder went while it was being listed
        return False


def _digests(workdir: Path) -> dict[Path, str]:
    paths = workdir.glob("stages/*/*mapping/mapping.json")
    return {path.relative_to(workdir): json.loads(path.read_text())["digest"] for path in paths}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    settings = _SMALL | {
        "num_seeds": 1 + arguments.kills // 4
    }  # so that the run outlasts the kills
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as folder:
        unbroken, killed = Path(folder, "unbroken"), Path(folder, "killed")
        run_with_kills(flags, unbroken, kills=0, seed=0)
        run_with_kills(flags, killed, kills=arguments.kills, seed=arguments.seed)
        if _digests(killed) != _digests(unbroken):
            raise SystemExit("The weights differ from an unbroken run's.")
        print(f"All {len(_digests(killed))} exports are an unbroken run's.")


if __name__ == "__main__":
    main()
