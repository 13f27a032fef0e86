"""Plain, augmented, sorted and Deep Sets models across n and m, beside the bounds.

    python -m mcm.main --config=configs/generalization.py

Expect the sorted model to need far fewer samples than the plain one. The task supplies the two
collections of sets to tell apart.
"""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "bags2shoes_clouds") -> ConfigDict:
    config = defaults()
    config.experiment = "generalization"
    config.data.task = task
    config.num_seeds = 5
    return config
