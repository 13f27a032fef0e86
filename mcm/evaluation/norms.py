"""The weight norms of Table 2."""

import collections
from collections.abc import Mapping

import numpy as np

NAMES = ("l1_norm", "l1_norm_per_layer", "l2_norm", "l2_norm_per_layer")


def weight_norms(weights: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Takes learned weights by "layer/name". As in the paper, a normalisation is a layer too."""
    layers = collections.defaultdict(list)
    for path, array in weights.items():
        layers[path.rpartition("/")[0]].append(np.ravel(array).astype(np.float64))
    values = [np.concatenate(arrays) for arrays in layers.values()]
    l1, l2 = (np.array([np.linalg.norm(layer, order) for layer in values]) for order in (1, 2))
    norms = l1.sum(), l1.mean(), np.linalg.norm(l2), l2.mean()
    return dict(zip(NAMES, map(float, norms), strict=True))
