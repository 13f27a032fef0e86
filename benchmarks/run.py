"""Races mcm against PyTorch, and its sort against JAX's.

    python -m benchmarks.run --json=speed.json [--only=small,published,apply,sort] [--eager]

It needs an idle Linux machine, a C++ compiler and `pip install .[benchmark]`, and uses a GPU if
there is one. Each ratio is the rival's time over mcm's: the lowest of its cases, against the
faster of PyTorch's two modes.

The PyTorch version has the same networks, losses and updates, and before any timing both must give
the same losses and gradients from the same weights. They then take turns, each in its own process
and with the same allocator settings. mcm runs its real loop, which also draws the batches.
"""

import argparse
import json
import math
import os
import tempfile
from pathlib import Path
from typing import Any

from mcm.runtime import process

_ROWS = ("small", "published", "apply", "sort")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="where to write the ratios and all the timings")
    parser.add_argument("--only", default=",".join(_ROWS), type=lambda text: text.split(","))
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.only) - set(_ROWS):
        parser.error(f"--only takes {', '.join(_ROWS)}, not {', '.join(unknown)}")
    # Only here, as each contestant's process imports this module and must not load its rival.
    from benchmarks import races, sorting, workloads

    process.reuse_freed_memory()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the contestants share any GPU
    modes = races.modes(compiled=not arguments.eager)
    hardware, rate = races.hardware(), races.matrix_rate()
    print(f"{hardware}. A large matrix product runs at {rate / 1e9:.0f} GFLOP/s.")
    ratios: dict[str, float] = {}
    details: dict[str, Any] = {"hardware": hardware, "matrix_flops": rate}
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", cache)  # so that it really compiles
        for name in (*workloads.WORKLOADS, "apply"):
            if (row := name.partition(",")[0]) in arguments.only:
                race = races.applying if name == "apply" else races.training
                workload = workloads.WORKLOADS["published" if name == "apply" else name]
                details[name] = race(workload, modes, arguments.rounds)
                ratios[row] = min(races.ratio(name, details[name], rate), ratios.get(row, math.inf))
    if "sort" in arguments.only:
        details["sort"] = sorting.measure()
        ratios["sort"] = min(each["jnp.sort"] / each["mcm"] for each in details["sort"].values())
    print(*(f"{row}: {ratio:.2f}x" for row, ratio in ratios.items()), sep="\n")
    if arguments.json:
        arguments.json.write_text(json.dumps({**ratios, "details": details}, indent=2) + "\n")


if __name__ == "__main__":
    main()
