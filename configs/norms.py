"""Table 2b: the norms of 18-layer networks fitted to the mapping of each depth.

    python -m mcm.main --config=configs/norms.py

This is slow on a CPU. Expect fitted norms that hardly depend on g's depth.
"""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "edges2shoes") -> ConfigDict:
    config = defaults()
    config.experiment = "norms"
    config.data.task = task
    config.num_seeds = 1
    return config
