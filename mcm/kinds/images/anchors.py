"""What a few known pairs of images say of a local mapping, and the affine map that they give."""

import functools
from collections.abc import Sequence

import numpy as np

from mcm import align
from mcm.data import splits
from mcm.data.domains import Task
from mcm.runtime.mapping import Mapping
from mcm.search import Estimate

_SIDE, _PIXELS = 128, 2**20  # of a crop, and in all of them
_STRIDE = 3  # between the pixels of a fit; odd, so as not to keep to one place in JPEG's grid
_PARTS, _PENALTIES = 4, np.logspace(-6, -1, 6)


class AlignedCrops:
    """A task's anchors as encoded crops, for maps in one direction.

    Errors are squared, and over that of pixels paired at random, so the mean colour scores 0.5.
    """

    def __init__(self, task: Task, *, reverse: bool) -> None:
        assert task.anchors
        count, height, width = task.anchors.a.shape[:3]
        # A lone anchor is cut in two, so that a fit to one part can be scored on another.
        tall, wide = min(_SIDE, max(height // 2, 1) if count == 1 else height), min(_SIDE, width)
        places = np.array([*np.ndindex(count, height // tall, width // wide)])
        places = places[splits.evenly_spaced(len(places), _PIXELS // (tall * wide))]
        sides = (task.a.format, task.anchors.a), (task.b.format, task.anchors.b)
        self.inputs, self.targets = (
            form.encode(
                np.stack([x[n, i * tall :, j * wide :][:tall, :wide] for n, i, j in places])
            )
            for form, x in sides[:: -1 if reverse else 1]
        )
        # Crops of one image share its colours, so they are left out together.
        self._parts = places[:, 0] % _PARTS if count > 1 else 2 * places[:, 1] // (height // tall)
        self._images = places[:, 0]
        self._unit = 2 * float(self.targets.var((0, 1, 2), float).mean()) + 1e-12

    def error(self, fits: Sequence[Mapping]) -> Estimate:
        """That of some fits which have not seen the anchors."""
        misses = [np.square(fit.map_encoded(self.inputs) - self.targets) for fit in fits]
        return self._by_image(np.mean([each.mean((1, 2, 3)) for each in misses], 0))

    def ridge(self, fold: int | None) -> align.Affine:
        """The affine map of colours that best predicts half of the anchors, or all."""
        rows = (self._parts % 2 == fold) | (fold is None)
        return align.ridge(*self._pixels(rows), penalty=self._validated[1])

    @property
    def ridge_error(self) -> Estimate:
        """That of `ridge`, on anchors that it was not fitted to."""
        return self._validated[0]

    @functools.cached_property
    def _validated(self) -> tuple[Estimate, float]:
        """The lowest error on parts that are left out in turn, and the penalty that gives it."""
        errors = np.zeros((len(_PENALTIES), len(self.inputs)))
        for left_out in (self._parts == part for part in np.unique(self._parts)):
            known, inputs = self._pixels(~left_out), self.inputs[left_out]
            for index, penalty in enumerate(_PENALTIES):
                matrix, offset = map(np.float32, align.ridge(*known, penalty=penalty))
                misses = (inputs @ matrix + offset).clip(0, 1) - self.targets[left_out]
                errors[index, left_out] = np.square(misses).mean((1, 2, 3))
        best = errors.mean(1).argmin()
        return self._by_image(errors[best]), float(_PENALTIES[best])

    def _by_image(self, squared_errors: np.ndarray) -> Estimate:
        """From one value for each crop. Those of one image count as one."""
        means = [squared_errors[self._images == image].mean() for image in np.unique(self._images)]
        return Estimate.of_mean(np.array(means, float) / self._unit)

    def _pixels(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = (crops[rows, ::_STRIDE, ::_STRIDE] for crops in (self.inputs, self.targets))
        return x.reshape(-1, x.shape[3]).astype(float), y.reshape(-1, y.shape[3]).astype(float)
