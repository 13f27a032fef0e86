import numpy as np
import pytest

from mcm import theory
from mcm.errors import InputError
from mcm.theory import classifier_discrepancy, linear_discrepancy


def test_the_linear_discrepancy_of_two_crosses():
    assert linear_discrepancy([[1, 0], [-1, 0]], [[0, 2], [0, -2]]) == pytest.approx(16)


@pytest.mark.parametrize("seed", range(3))
def test_the_closed_form_is_the_supremum_over_pairs_of_critics(seed):
    generator = np.random.default_rng(seed)
    x, y = (generator.normal(size=(n, 2)) @ generator.normal(size=(2, 2)) + 1 for n in (20, 30))
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    critics = np.stack([np.cos(angles), np.sin(angles)], 1)
    differences = critics[:, None] - critics
    gaps = np.square(differences @ x.T).mean(-1) - np.square(differences @ y.T).mean(-1)
    assert linear_discrepancy(x, y) == pytest.approx(np.abs(gaps).max(), rel=3e-3)
    assert linear_discrepancy(x, -x) == 0


def test_the_classifier_estimates_total_variation():
    x, y = np.random.default_rng(0).normal(size=(2, 1000, 1))
    assert classifier_discrepancy(x, y) < 0.08
    assert classifier_discrepancy(x + 1, y) == pytest.approx(0.3829, abs=0.07)
    assert classifier_discrepancy(x + 20, y) == 1


@pytest.mark.parametrize(
    "name",
    [
        "linear_discrepancy",
        "classifier_discrepancy",
        "critic_discrepancy",
        "energy_distance",
        "mmd",
        "sliced_wasserstein",
    ],
)
def test_every_estimator_refuses_unusable_samples(name):
    estimate, good = getattr(theory, name), np.ones((4, 2))
    for bad, message in [
        (good[:0], "at least"),
        (good[:, :1], "one space"),
        (good * np.nan, "NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            estimate(good, bad)
