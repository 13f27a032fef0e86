"""Prediction 1: a shallow network aligns with a GAN loss alone."""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "edges2shoes") -> ConfigDict:
    config = defaults()
    config.experiment = "gan_only"
    config.data.task = task
    config.num_seeds = 1
    return config
