"""Prediction 2, Tables 1, 2a and 6: matching B and alignment against depth."""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "edges2shoes") -> ConfigDict:
    config = defaults()
    config.experiment = "depth_sweep"
    config.data.task = task
    config.num_seeds = 3
    return config
