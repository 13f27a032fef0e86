"""Algorithm 1: find the shallowest mapping that matches B, then train a deeper one near it.

    python -m mcm.main --config=configs/alg1.py[:TASK]

The default task takes 5 to 8 minutes on 2 CPU cores. Expect k1 = 4, and a top-1 retrieval above
0.9 for both g and h.
"""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "edges2shoes") -> ConfigDict:
    config = defaults()
    config.data.task = task
    return config
