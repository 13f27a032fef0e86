import types

import numpy as np

from mcm.data import splits
from mcm.data.domains import Domain


def test_the_training_shape_comes_from_the_data_and_bounds_samples():
    crops = types.SimpleNamespace(shape=(4, 4), encode=lambda items: items[:, :1024, :1024])
    stored = np.broadcast_to(np.uint8(0), (50, 1100, 1100))
    domain = Domain(stored, stored, crops, "")
    assert (domain.item_shape, domain.sample_limit) == ((1024, 1024), 32)
    assert len(domain.held_out()) == 32


def test_a_disjoint_split_gives_each_shared_name_to_one_side():
    a, b = np.array([*"abcdef", "only a"]), np.array(["only b", *"fedcba"])
    keep_a, keep_b = splits.disjoint_names(list(a), list(b))
    assert sorted([*a[keep_a], *b[keep_b]]) == [*"abcdef", "only a", "only b"]
    assert sum(keep_a) == sum(keep_b)
