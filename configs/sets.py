"""Algorithm 1 on point clouds, and the solutions that plain and equivariant networks find.

    python -m mcm.main --config=configs/sets.py

Expect an aligned equivariant mapping, and plain networks that match B in as many ways as there are
seeds.
"""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "spirals") -> ConfigDict:
    config = defaults()
    config.experiment = "sets"
    config.data.task = task
    return config
