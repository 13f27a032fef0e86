"""Prediction 2, Tables 1, 2a and 6: matching B and alignment against depth.

    python -m mcm.main --config=configs/depth_sweep.py [--config.recipe=wgan|wgan_gp|cyclegan]

It takes about an hour on one CPU core. Expect alignment at depths 4 and 6, and none at 2 or from 8.
"""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "edges2shoes") -> ConfigDict:
    config = defaults()
    config.experiment = "depth_sweep"
    config.data.task = task
    config.num_seeds = 3
    return config
