"""Prediction 3, Table 3: a search for density-preserving maps from A to A.

    python -m mcm.main --config=configs/dpm_search.py[:negated_shoes]

Expect none for shoes, and the negation for negated_shoes.
"""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "shoes2edges") -> ConfigDict:
    config = defaults()
    config.experiment = "dpm_search"
    config.data.task = task
    config.num_seeds = 1
    return config
