import dataclasses

import numpy as np
import pytest
from skimage import metrics

from mcm.evaluation.scorer import Scorer, cosine_scores, foscttm, image_scores
from mcm.experiments.dpm_search import onto_itself
from mcm.kinds import KINDS, loading


@pytest.fixture(scope="module")
def shoes():
    return loading.builtin("edges2shoes", size=16)[0]


@pytest.fixture
def share_kept():
    """How much of the config's threshold a task is left with, before noise widens it."""

    def measure(task):
        scorer = Scorer(task, KINDS[task.kind].ladder().measures)
        return (scorer.threshold(0.1) - 2 * scorer.evaluator.noise) / 0.1

    return measure


def _dimmed(task, factor):
    b = task.b
    train, validation = ((x[:1000] * factor).astype(np.uint8) for x in (b.train, b.validation))
    return dataclasses.replace(task, a=dataclasses.replace(b, train=train, validation=validation))


def test_the_threshold_narrows_as_images_start_nearer_to_b(shoes, share_kept):
    assert share_kept(shoes) == pytest.approx(1)
    assert 0.55 < share_kept(_dimmed(shoes, 0.45)) < 0.95
    assert share_kept(_dimmed(shoes, 0.95)) == pytest.approx(0.5)


def test_a_search_from_a_to_a_keeps_its_threshold(shoes, share_kept):
    assert share_kept(onto_itself(shoes, "b")) == pytest.approx(1)


def test_tables_keep_theirs_as_their_columns_need_not_correspond(share_kept):
    task = loading.builtin("ramps")[0]
    alike = dataclasses.replace(task.b, train=task.b.train.copy())
    assert share_kept(dataclasses.replace(task, a=alike)) == pytest.approx(1)


def test_psnr_and_ssim_are_scikit_images():
    generator = np.random.default_rng(0)
    truth = generator.uniform(size=(3, 24, 30, 3))
    outputs = (
        truth + generator.normal(size=truth.shape) * [[[[0.02]]], [[[0.1]]], [[[0.3]]]]
    ).clip(0, 1)
    wang = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    pairs = list(zip(truth, outputs, strict=True))
    assert image_scores(outputs, truth) == pytest.approx(
        {
            "psnr": np.mean([metrics.peak_signal_noise_ratio(*p, data_range=1) for p in pairs]),
            "ssim": np.mean(
                [metrics.structural_similarity(*p, data_range=1, **wang) for p in pairs]
            ),
        }
    )


def test_cosine_scores_ignore_lengths():
    targets = np.array([[1.0, 0.0], [0.0, 2.0], [-3.0, 0.0]])
    outputs = np.array([[9.0, 0.0], [0.0, 0.1], [0.0, 5.0]])
    scores = cosine_scores(outputs, targets)
    assert scores == pytest.approx({"cosine": 2 / 3, "cosine_top1": 2 / 3})


def test_foscttm_counts_nearer_items_both_ways():
    targets = np.array([[0.0], [1.0], [10.0]])
    assert foscttm(targets, targets) == {"foscttm": 0}
    assert foscttm(targets * 0 + 3, targets) == {"foscttm": 0.5}
    # The first output is nearer to two other targets, and its target to two other outputs.
    assert foscttm(np.array([[20.0], [1.0], [10.0]]), targets) == {"foscttm": 4 / 12}
