"""Writes the tiny run and exports that tests/test_formats.py keeps opening in every later release.

    python -m scripts.write_format_fixture

Run it once for each new format version. It refuses to replace an earlier one's files.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import mcm
from mcm.kinds import loading
from mcm.runtime import records

_FOLDER = Path(__file__).parent.parent / f"tests/formats/version-{records.FORMAT_VERSION}"
_TINY = {
    "num_seeds": 1,
    "network.width": 2,
    "network.critic_width": 2,
    "train.steps": 4,
    "train.h_steps": 4,
    "train.batch_size": 8,
    "train.checkpoint_every": 2,
}
# With the run's own, one for each family of mappings: its task, and what selects it.
_EXPORTS: dict[str, tuple[str, dict[str, Any]]] = {
    "same_grid": ("edges2shoes", {"k1": 6, "network.family": "same_grid", "network.noise": 2}),
    "residual": ("edges2shoes", {"k1": 2, "recipe": "cyclegan"}),
    "dense": ("ramps", {"k1": 0}),
    "mlp": ("ramps", {"k1": 1, "network.family": "mlp", "search": False}),
    "equivariant": ("spirals", {"k1": 0}),
    "flat": ("spirals", {"k1": 0, "network.family": "flat"}),
}


def _sides(task: str) -> list[np.ndarray]:
    loaded, _ = loading.builtin(task, size=16 if task == "edges2shoes" else 0)
    return [side.train[np.arange(40)] for side in (loaded.a, loaded.b)]


def _record_outputs(folder: Path, mapping: mcm.Mapping, items: np.ndarray) -> None:
    np.savez(folder / "expected.npz", inputs=items[:2], outputs=mapping(items[:2]))


def main() -> None:
    _FOLDER.mkdir(parents=True)
    with contextlib.chdir(_FOLDER):  # so that the run records relative paths
        a, b = _sides("edges2shoes")
        np.save("a.npy", a)
        np.save("b.npy", b)
        keys: dict[str, Any] = _TINY | {"k1": 4}
        _record_outputs(Path("run"), mcm.fit("a.npy", "b.npy", workdir="run", **keys), a)
    # Resuming writes these again, and the events' names hold the host's.
    for pattern in ("report.html", "stages/*/samples.png", "stages/*/events.*", "stages/*/.lock"):
        for path in (_FOLDER / "run").glob(pattern):
            path.unlink()
    for marker in _FOLDER.glob("run/stages/*/checkpoints/*/commit_success.txt"):
        marker.write_text(marker.read_text().replace(f"{_FOLDER}/", ""))
    for name, (task, settings) in _EXPORTS.items():
        (a, b), export = _sides(task), _FOLDER / "exports" / name
        with tempfile.TemporaryDirectory() as workdir:
            keys = _TINY | settings
            mcm.fit(a, b, workdir=workdir, **keys)
            shutil.copytree(next(Path(workdir).glob("stages/h-*/mapping")), export)
        _record_outputs(export, mcm.load(export), a)


if __name__ == "__main__":
    main()
