import numpy as np
import pytest

from mcm import theory
from mcm.errors import InputError
from mcm.theory import LeakyNetwork, closeness_matrix, layerwise_distance, pointwise_distance

SEGMENT = np.stack([(np.arange(200) + 0.5) / 200, np.full(200, 0.5)], 1)


def test_only_the_pointwise_relation_sees_the_toys_flip():
    kept, flipped = (theory.toy_mapping(SEGMENT, flipped=flip) for flip in (False, True))
    assert layerwise_distance([kept], [flipped]) == pytest.approx(0, abs=1e-12)
    assert theory.sliced_wasserstein(kept, flipped) == pytest.approx(0, abs=1e-12)
    assert pointwise_distance(kept[:, 0], flipped[:, 0]) == pytest.approx(0.5)

    outputs = [kept, flipped, kept + 0.01, theory.tent_mapping(SEGMENT)]
    close = closeness_matrix(outputs, distance=pointwise_distance, epsilon=0.05)
    assert theory.covering_number(close).classes == [[0, 2], [1], [3]]


@pytest.mark.parametrize("width", [2, 4, 9])
def test_a_change_of_gauge_changes_no_distance(width):
    generator = np.random.default_rng(width)
    f, g = (LeakyNetwork(generator.normal(size=(3, width, width))) for _ in range(2))
    taus = [generator.permutation(np.diag(generator.uniform(0.1, 9, width))) for _ in range(2)]
    x = generator.normal(size=(60, width))
    f, moved, g = (network.preactivations(x) for network in (f, f.regauged(taus), g))
    g[-1] = f[-1]  # so that the hidden layers decide
    assert layerwise_distance(f, moved) == pytest.approx(0, abs=1e-9)
    assert layerwise_distance(f, g) > 0.01
    assert layerwise_distance(g, moved) == pytest.approx(layerwise_distance(f, g))


def test_shrinking_hidden_layers_does_not_hide_a_difference():
    x = np.random.default_rng(0).exponential(size=(100, 1))
    f, g = LeakyNetwork([[[1]], [[1]]]), LeakyNetwork([[[-1]], [[-5]]])  # both keep x > 0
    for scale in [1, 1e-3, 1e-6]:
        u, v = (network.regauged([[[scale]]]).preactivations(x) for network in (f, g))
        assert theory.sliced_wasserstein(u[0], v[0]) == pytest.approx(2 * scale * x.mean())
        distance = layerwise_distance(u, v, discrepancy=theory.sliced_wasserstein)
        assert distance == pytest.approx(2 * x.mean() / np.sqrt(np.square(x).mean()))


def test_different_depths_are_never_close_and_dead_units_are_harmless():
    assert layerwise_distance([SEGMENT], [SEGMENT, SEGMENT]) == np.inf
    assert layerwise_distance([0 * SEGMENT, SEGMENT], [0 * SEGMENT, SEGMENT]) == 0


def test_bad_input_is_named():
    with pytest.raises(InputError, match="same inputs"):
        pointwise_distance(SEGMENT, SEGMENT[:1])
    with pytest.raises(InputError, match="list of arrays"):
        layerwise_distance(SEGMENT, SEGMENT)
    with pytest.raises(InputError, match="items 0 and 1 is NaN"):
        closeness_matrix([0, np.nan], distance=lambda u, v: abs(u - v), epsilon=1)
