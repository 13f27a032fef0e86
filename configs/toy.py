"""Section 3.1 and Theorem 1: how many distinct maps do many seeds find?

    python -m mcm.main --config=configs/toy.py[:ramps|triangles|squares]

Expect two maps between the segments at depth 0, and more at 3.
"""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "segments") -> ConfigDict:
    config = defaults()
    config.experiment = "toy"
    config.data.task = task
    config.num_seeds = 48
    return config
