"""Prediction 1: a shallow network aligns without circularity.

    python -m mcm.main --config=configs/gan_only.py[:bags2shoes]

Expect aligned outputs for edges to shoes, and a similarity near chance for bags to shoes.
"""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "edges2shoes") -> ConfigDict:
    config = defaults()
    config.experiment = "gan_only"
    config.data.task = task
    config.num_seeds = 1
    return config
