import numpy as np
import pytest

from mcm.kinds.tables import columns


@pytest.mark.parametrize("width", [3, 8, 40])
def test_only_the_true_order_of_unlike_columns_is_confirmed(width):
    generator = np.random.default_rng(width)
    x, y = generator.gamma(2, size=(2, 600, width)) @ generator.normal(size=(width, width))
    assert columns.order_is_confirmed(x, 3 * y + 1, "rescaling")
    assert not columns.order_is_confirmed(x, np.roll(y, 1, axis=1), "rescaling")


def test_what_a_method_fits_confirms_nothing():
    x, y = np.random.default_rng(0).normal(size=(2, 600, 5)) * [1, 2, 4, 8, 16]
    assert columns.order_is_confirmed(x, y + 1, "shift")
    assert not columns.order_is_confirmed(x, y + 1, "rescaling")
