"""The closed forms, which are also the report's classical baselines, against references."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import exposure

from mcm.data.builtin import photos
from mcm.evaluation.patches import PatchEvaluator, Side
from mcm.kinds.images import crops, fitting, rungs
from mcm.networks import local
from mcm.networks.local import LocalMapping

A = photos.part("a")[:40].astype(np.float32) / 255
B = photos.fade(photos.part("b")[:40]).astype(np.float32) / 255


def fitted(part, a, b, straight=False):
    sides = (Side(x, *[np.arange(len(x))] * 2, slice(0), pixels=x) for x in (a, b))
    params = fitting.closed_form([part], *sides, None, straight=straight)
    return LocalMapping(3, (part,), valid=True).apply({"params": params}, a)


def test_free_curves_are_histogram_matching():
    # Without ties, which scikit-image sends to the highest of their matches and not to their mean.
    a = 0.1 + 0.8 * A + np.random.default_rng(0).normal(0, 0.01, A.shape).astype(np.float32)
    expected = exposure.match_histograms(a, B, channel_axis=3)
    assert np.abs(fitted("curves", a, B) - expected).mean() < 0.5 / 255


def test_a_gain_equates_means_and_deviations():
    axes = (0, 1, 2)
    a, b = A.astype(float), B.astype(float)
    expected = (a - a.mean(axes)) / a.std(axes) * b.std(axes) + b.mean(axes)
    np.testing.assert_allclose(fitted("tone", A, B, straight=True), expected, atol=0.003)


def test_the_affine_rung_finds_a_symmetric_mixing_of_colours():
    mixed = A @ np.float32([[0.6, 0.2, 0], [0.2, 0.5, 0.1], [0, 0.1, 0.7]]) + 0.1
    np.testing.assert_allclose(fitted("affine", A, mixed[::-1]), mixed, atol=0.005)


@pytest.mark.parametrize(("side", "expected"), [(64, 52), (49, 69), (20, 40)])
def test_windows_have_a_margin_and_come_from_one_crop(side, expected):
    flat = np.arange(5.0)[:, None, None, None] * np.ones((5, side, side, 1))
    windows = fitting.windows(lambda: flat, side, 10)[
        np.random.default_rng(0).integers(2**62, size=50)
    ]
    assert windows.shape == (50, expected, expected, 1)
    assert not np.ptp(windows, axis=(1, 2, 3)).any() and set(windows[:, 0, 0, 0]) == {*range(5)}


def test_noise_alone_finds_its_level_and_leaves_the_outputs_as_they_are():
    generator = np.random.default_rng(0)
    a, b = (
        ndimage.gaussian_filter(generator.normal(0.5, 1, (200, 16, 16)), (0, 3, 3), mode="wrap")
        + generator.normal(0, level, (200, 16, 16))
        for level in (0.03, 0.05)
    )
    task = crops.task("noisier", list(a.clip(0, 1)), list(b.clip(0, 1)))
    evaluator = PatchEvaluator(Side.of(task.a), Side.of(task.b))
    ladder = rungs.LocalRungs(task, evaluator, steps=150, seed=0)
    fit = ladder.fit(rungs.NOISE, None)
    inputs = task.a.held_out()
    np.testing.assert_allclose(fit.map_encoded(inputs), inputs, atol=1e-6)
    assert np.mean(local.noise_levels(fit.weights["params"])) == pytest.approx(0.04, rel=0.2)
