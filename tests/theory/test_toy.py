import numpy as np
import pytest
from numpy.testing import assert_allclose

from mcm.errors import InputError
from mcm.theory import LeakyNetwork, tent_mapping, toy_mapping, toy_weights

GRID = (np.arange(1000) + 0.5) / 1000


def _segment(first, second=0.5):
    return np.stack([first, np.full(len(first), second)], 1)


def test_the_corrected_matrix_flips_and_the_printed_one_does_not():
    points, bias = _segment([0, 0.25, 0.75]), (0.3, -0.7)
    assert_allclose(toy_mapping(points, bias=bias), _segment([0, 0.25, 0.75], 2), atol=1e-12)
    assert_allclose(toy_mapping(points, bias=bias, flipped=True), _segment([1, 0.75, 0.25], 2))
    printed = points @ (toy_weights(bias=bias, flipped=True) - [[0, 1], [0, 0]]).T + bias
    assert_allclose(np.maximum(printed, 0.2 * printed), _segment([0.5, 0.25, -0.05], 2))


@pytest.mark.parametrize(("flipped", "first"), [(False, GRID), (True, 1 - GRID)])
def test_any_bias_works_and_so_does_depth_zero(flipped, first):
    points, expected = _segment(GRID), _segment(first, 2)
    for bias in np.random.default_rng(0).normal(size=(5, 2)):
        assert_allclose(toy_mapping(points, bias=bias, flipped=flipped), expected)
    assert_allclose(LeakyNetwork([toy_weights(flipped=flipped)])(points), expected)


@pytest.mark.parametrize("slope", [0.2, 3])
def test_the_tent_folds_the_segment_and_keeps_it_uniform(slope):
    outputs = tent_mapping(_segment(GRID), slope=slope)
    assert_allclose(outputs, outputs[::-1], atol=1e-12)
    assert_allclose(np.sort(outputs, 0), _segment(GRID, 2), atol=1e-3)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="two numbers"):
        toy_weights(bias=1)
    with pytest.raises(InputError, match="Give rows"):
        tent_mapping(GRID)
