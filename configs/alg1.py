"""Algorithm 1: find the shallowest mapping that matches B, then train a deeper one near it.

    python -m mcm.main --config=configs/alg1.py[:TASK] [--show_config]

On the default task, expect k1 = 4, and a top-1 retrieval above 0.9 for both g and h.

A key left as None takes the value that suits the data, which its comment gives for images and for
tables. To change one, edit a copy of this file or pass --config.KEY=VALUE. --show_config prints
every value with its origin, and the reference that `make docs` builds describes every key.
"""

from ml_collections import ConfigDict

from mcm.config import defaults


def get_config(task: str = "edges2shoes") -> ConfigDict:
    config = defaults()

    # A built-in task, unless data.a and data.b name two folders or files of your own.
    config.data.task = task
    config.data.a = ""
    config.data.b = ""

    # "full" tries simple maps before the paper's networks: colour maps, blurs and filters for
    # images, and rescalings and rotations for tables. It is the default for your own data. The
    # values below are those of "paper" on the built-in tasks. --show_config prints those for
    # your own images.
    config.ladder = None

    # Stage one trains each depth in turn. The first whose relative discrepancy on held-out items
    # is within the threshold is k1, and its network is g. Setting k1 skips that search.
    config.depths = None  # images: (2, 4, 6, 8); tables: (0, 1, 2, 3, 4)
    config.threshold = None  # images: 0.1; tables: 0.1
    config.k1 = None
    config.recipe = None  # images: "discogan"; tables: "transport"
    config.loss.circularity = None  # images: 5.0; tables: 0.1
    config.network.width = None  # images: 16; tables: 64

    # Stage two trains h, of depth k2 (by default k1 + 2), on discrepancy + lam * E |h - g|.
    config.k2 = None
    config.lam = None  # images: 3.0; tables: 0.4

    # Each network's training. Unless you give its steps, it stops once more would not help.
    config.train.steps = None  # images: 3000; tables: 1000
    config.train.batch_size = None  # images: 16; tables: 256
    config.train.learning_rate = None  # images: 0.004; tables: 0.002

    # g is trained from this many seeds. If they disagree, the report warns.
    config.num_seeds = 2
    config.seed = 0

    # A sweep runs all of the above once for each combination, as in {"lam": [1, 3], "k1": [4, 6]}.
    config.grid = None
    return config
