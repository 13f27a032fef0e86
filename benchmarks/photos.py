"""Maps images as a user would, and scores the outputs beside the best classical method.

    python -m benchmarks.photos [TASK ...] --data=DIR --workdir=DIR --seeds=0,1,2 [--json=FILE]

The tasks are those of `benchmarks.photo_tasks`, and the built-in edges2shoes and edges2bags. By
default all but unseen_* are run. A repeat skips the cases that are finished in the workdir.
"""

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import metrics

from benchmarks import photo_tasks

_BUILT_IN = ("edges2shoes", "edges2bags")
_CONFIG = Path(__file__).parent.parent / "configs" / "alg1.py"
_SSIM = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}


def _read(folder: Path) -> Iterable[np.ndarray]:
    """In the order of their names. Grey is read as RGB, so that the sides' channels may differ."""
    for path in sorted(folder.glob("*.png")):
        with Image.open(path) as image:
            yield np.asarray(image.convert("RGB")) / 255


def score(outputs: Iterable[np.ndarray], task: Path) -> dict[str, float]:
    """Mean PSNR and SSIM against testB, after rounding to 8 bits as a file would."""
    psnr, ssim = [], []
    for output, truth in zip(outputs, _read(task / "testB"), strict=True):
        x = photo_tasks.to_bytes(output) / 255
        psnr.append(-10 * np.log10(max(metrics.mean_squared_error(x, truth), 1e-10)))
        ssim.append(metrics.structural_similarity(x, truth, data_range=1, channel_axis=-1, **_SSIM))
    return {"psnr": float(np.mean(psnr)), "ssim": float(np.mean(ssim))}


@functools.cache
def baselines(task: Path) -> dict[str, dict[str, float]]:
    """Scores classical maps fitted to trainA and trainB. They share no code with mcm's own."""
    a, b = (
        np.concatenate([x[::4, ::4].copy().reshape(-1, 3) for x in _read(task / side)])
        for side in ("trainA", "trainB")
    )
    curves = np.stack([np.quantile(x, np.linspace(0, 1, 1025), axis=0).T for x in (a, b)], axis=1)
    gain = b.std(0) / a.std(0)
    offset = b.mean(0) - gain * a.mean(0)

    def match_histograms(x: np.ndarray) -> np.ndarray:
        return np.dstack([np.interp(x[..., c], *curve) for c, curve in enumerate(curves)])

    maps = {
        "doing nothing": lambda x: x,
        "histogram matching": match_histograms,
        "Reinhard": lambda x: gain * x + offset,
        "Gaussian blur": lambda x: ndimage.gaussian_filter(x, 1, axes=(0, 1)),
    }
    return {name: score(map(f, _read(task / "testA")), task) for name, f in maps.items()}


def _run(log: Path, module: str, *flags: str) -> dict[str, float]:
    began = time.monotonic()
    with log.open("a") as file:
        line = [sys.executable, "-m", module, *flags]
        process = subprocess.Popen(line, stdout=file, stderr=file)
    _, status, usage = os.wait4(process.pid, 0)  # unlike getrusage, the peak of this child alone
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise ChildProcessError(f"{module} ended with status {process.returncode}; see {log}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": time.monotonic() - began, "peak_gb": peak / 1e9}


def measure(name: str, seed: int, task: Path | None, case: Path) -> dict[str, Any]:
    """Runs one case in the folder `case`. A built-in task has no folder `task`."""
    shutil.rmtree(case, ignore_errors=True)  # a resumed run would look faster than it is
    case.mkdir(parents=True)
    run, outputs, log = case / "run", case / "outputs", case / "log.txt"
    flags = [f"--config={_CONFIG}", f"--config.seed={seed}", f"--workdir={run}"]
    if task:
        flags += [f"--config.data.a={task / 'trainA'}", f"--config.data.b={task / 'trainB'}"]
    else:
        flags += [f"--config.data.task={name}", "--config.ladder=full"]
    cost = _run(log, "mcm.main", "--allow_rejected", *flags)
    summary = json.loads((run / "summary.json").read_text())
    result = {
        "task": name,
        "seed": seed,
        **cost,
        **{k: summary[k] for k in ("rung", "verdict", "warnings")},
    }
    if not summary["mapping"]:
        raise ChildProcessError(f"the run has no final mapping; see {log}")
    if not task:
        final = next(row for row in summary["rows"] if row["mapping"] == summary["mapping"])
        return result | {key: final["metrics"][key] for key in ("top1", "l1")}
    flags = [f"--mapping={run}", f"--input={task / 'testA'}", f"--output={outputs}"]
    _run(log, "mcm.apply", "--allow_rejected", *flags)
    return result | score(_read(outputs), task) | {"baselines": baselines(task)}


def _describe(result: dict[str, Any]) -> str:
    if "baselines" in result:
        name, best = max(result["baselines"].items(), key=lambda item: item[1]["psnr"])
        form = "{psnr:.2f} dB, SSIM {ssim:.3f}"
        scores = f"{form.format(**result)} ({name}: {form.format(**best)})"
    else:
        scores = "top-1 {top1:.3f}, L1 {l1:.4f}".format(**result)
    warnings = ", ".join(text.split()[0].rstrip(":") for text in result["warnings"]) or "no doubts"
    cost = "{seconds:.0f} s, {peak_gb:.2f} GB".format(**result)
    return f"{scores} | {result['rung']} | {result['verdict']}: {warnings} | {cost}"


def _seeds(text: str) -> list[int]:
    return [int(seed) for seed in text.split(",")]


def main() -> None:
    known = (*photo_tasks.TASKS, *_BUILT_IN)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(known)}")
    parser.add_argument("--data", type=Path, required=True, help="missing tasks are built here")
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--seeds", type=_seeds, default=[0, 1, 2])
    parser.add_argument("--json", type=Path, help="a file for the results, with every baseline's")
    parser.add_argument("--share", type=Path, default=photo_tasks.SHARE, help="the photos' place")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(known):
        parser.error(f"There is no task {min(unknown)!r}. Use any of: {', '.join(known)}.")
    results, failed = [], False
    for name in arguments.tasks or (*photo_tasks.DEVELOPMENT, *_BUILT_IN):
        built_in = name in _BUILT_IN
        task = None if built_in else photo_tasks.build(name, arguments.data, arguments.share)
        for seed in arguments.seeds:
            record = arguments.workdir / f"{name}-{seed}" / "result.json"
            try:
                if not record.exists():
                    record.write_text(json.dumps(measure(name, seed, task, record.parent)))
            except ChildProcessError as error:
                print(f"{name:15} seed {seed}: failed: {error}", flush=True)
                failed = True
                continue
            results.append(json.loads(record.read_text()))
            print(f"{name:15} seed {seed}: {_describe(results[-1])}", flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=1))
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
