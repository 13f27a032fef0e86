import jax
import numpy as np
import pytest
from scipy import ndimage

from mcm.data.builtin import photos
from mcm.evaluation import patches
from mcm.evaluation.patches import PatchEvaluator, Side

SIZE = 16


def side(crops, groups=None, *, training=0):
    groups = np.arange(len(crops)) if groups is None else groups
    return Side(crops, groups, groups, slice(training, None))


def target(crops):
    return side(crops, training=len(crops) // 2)


@pytest.fixture(scope="module")
def crops():
    """Two disjoint samples of the same photos."""
    tiles = np.concatenate([photos.part("a"), photos.part("b")]).astype(np.float32) / 255
    small = tiles.reshape(-1, 4, SIZE, 4, SIZE, 3).swapaxes(2, 3).reshape(-1, SIZE, SIZE, 3)
    return np.random.default_rng(0).permutation(small)[:4000].reshape(2, -1, SIZE, SIZE, 3)


@pytest.fixture(scope="module")
def evaluator(crops):
    return PatchEvaluator(side(crops[0]), target(crops[1]))


FAULTS = {
    "blur of one pixel": lambda x: ndimage.gaussian_filter(x, 1, axes=(1, 2)),
    "noise": lambda x: x + np.random.default_rng(0).normal(0, 0.02, x.shape).astype("f"),
    "checkerboard": lambda x: (
        x + np.float32(0.02 * (-1) ** np.indices(x.shape[1:3]).sum(0))[..., None]
    ),
    "colour cast": lambda x: x * np.float32([1, 0.9, 1]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_scores_clearly_worse_than_the_truth(evaluator, crops, fault):
    truth, faulty = (evaluator.held_out(x) for x in (crops[0], FAULTS[fault](crops[0])))
    assert abs(truth.value) < 0.003
    assert faulty.value > max(0.02, 5 * np.linalg.norm(faulty.influence - truth.influence))


def test_detail_shows_a_blur_against_a_sharp_target_even_under_noise(crops):
    blurred = ndimage.gaussian_filter(crops[0], 2, axes=(1, 2))
    disguised = FAULTS["noise"](blurred)
    for outputs in (blurred, disguised):
        by_scale = PatchEvaluator(side(crops[0]), target(crops[1])).held_out_by_scale(outputs)
        assert by_scale[patches.DETAIL].value > 2 * by_scale[1].value
        assert patches.pooled(by_scale).value > 0.1


def test_detail_is_the_energy_of_a_tiles_cosines():
    tile = np.cos(np.pi * (np.arange(8) + 0.5) * 4 / 8) * np.ones((8, 1)) / 10
    in_band = np.hypot(*np.indices((8, 8)))
    count = np.sum((in_band > 3.1) & (in_band < 5.1))
    expected = np.log1p([0, 0, np.square(255 * tile).sum() / count, 0])
    found = patches._detail(np.float32(0.5 + tile)[None, ..., None])
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-3)


def test_it_sees_layout(crops):
    """Swapping the halves of an image changes almost none of its small patches."""
    sky = np.float32(np.arange(SIZE) < SIZE // 2)[:, None, None]
    a, b = (0.5 * x[:500] + 0.5 * sky for x in crops)
    evaluator = PatchEvaluator(side(a), target(b))
    assert evaluator.held_out(a).value < 0.02
    assert evaluator.held_out(np.roll(a, SIZE // 2, axis=1)).value > 0.2


def test_small_samples_are_not_biased_and_their_error_is_the_stated_one(crops):
    values = {"same": [], "cast": []}
    evaluator = PatchEvaluator(side(crops[0, :64]), target(crops[1]))
    for sample in crops[0, :1920].reshape(-1, 64, SIZE, SIZE, 3):
        values["same"].append(evaluator.held_out(sample))
        values["cast"].append(evaluator.held_out(sample * np.float32([1, 0.7, 1])))
    assert abs(np.mean([each.value for each in values["same"]])) < 0.004  # the plain gap: 1 / 64
    stated = np.mean([np.linalg.norm(each.influence) for each in values["cast"]])
    assert stated == pytest.approx(np.std([each.value for each in values["cast"]]), rel=0.4)


def test_the_truth_matches_in_collections_of_few_images(crops):
    pairs = zip(*crops[:, :480].reshape(2, -1, 60, SIZE, SIZE, 3), strict=True)
    found = [PatchEvaluator(side(a), side(b)).cross_validated([np.asarray] * 2) for a, b in pairs]
    assert abs(np.mean([each.value for each in found])) < 0.02


def test_more_crops_of_the_same_images_add_no_certainty(crops):
    a, b, groups = crops[0, :64] / 2, target(crops[1]), np.arange(64)
    once = PatchEvaluator(side(a), b).held_out(a)
    repeated = np.tile(a, (4, 1, 1, 1))
    again = PatchEvaluator(side(repeated, np.tile(groups, 4)), b).held_out(repeated)
    assert again.value == pytest.approx(once.value, rel=1e-4)
    np.testing.assert_allclose(again.influence, once.influence, atol=1e-5)


def test_each_fit_is_scored_on_the_images_that_it_did_not_see(evaluator):
    seen = [[], []]
    evaluator.cross_validated([lambda x, fold=fold: seen[fold].append(x) or x for fold in (0, 1)])
    for fold, (scored,) in enumerate(seen):
        unseen = evaluator.source.crops[evaluator.source.rows(1 - fold)]
        assert {crop.tobytes() for crop in scored} == {crop.tobytes() for crop in unseen}


def test_the_loss_falls_towards_the_truth(evaluator, crops):
    target = jax.device_put(evaluator.wanted(patches.scales(SIZE)))

    def of_gain(gain):
        return patches.loss(gain * crops[0, :512], target, 0)

    (low, falling), (true, _), (high, rising) = map(
        jax.jit(jax.value_and_grad(of_gain)), (0.7, 1.0, 1.3)
    )
    assert true < 0.01 < min(low, high)
    assert falling < 0 < rising


def test_the_ramps_and_their_gradient_are_those_of_broken_lines():
    generator = np.random.default_rng(0)
    values = generator.normal(0, 2, size=(3, 50, 2)).astype(np.float32)
    knots = np.sort(generator.normal(size=(5, 2)), axis=0).astype(np.float32)
    weights = generator.normal(size=(3, 4, 2))

    def reference(values, knots):
        ramps = (values[:, :, None] - knots[:-1]) / np.diff(knots, axis=0)
        beyond = ramps - ramps.clip(0, 1)
        ramps = ramps.clip(0, 1).at[:, :, 0].add(beyond[:, :, 0].clip(max=0) / 4)
        return ramps.at[:, :, -1].add(beyond[:, :, -1].clip(0) / 4).mean(1)

    def with_gradient(ramps):
        return jax.jit(jax.value_and_grad(lambda x: (weights * ramps(x, knots)).sum()))(values)

    for found, wanted in zip(with_gradient(patches._ramps), with_gradient(reference), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)
