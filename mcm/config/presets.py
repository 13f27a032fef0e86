"""The published networks and hyperparameters, which `preset=paper` selects."""

from typing import Any

from ml_collections import ConfigDict

NAMES = ("", "paper")
DATA = {"data.image_size": 64, "data.channels": 3}  # needed before the data are read

_COMMON = {
    "start_from_g": False,
    "network.width": 64,
    "network.critic_width": 64,
    "train.steps": 30_000,
    "train.batch_size": 64,
    "train.average_decay": 0.0,
    "train.evaluate_every": 1000,
    "train.checkpoint_every": 1000,
    "loss.intensity": 0.0,
}
_DISCOGAN = {
    "train.turns": (1, 2),
    "train.learning_rate": 2e-4,
    "train.critic_learning_rate": 2e-4,
    "train.betas": (0.5, 0.999),
    "train.weight_decay": 1e-5,
    "loss.adversarial": 0.1,
    "loss.feature_matching": 0.9,
    "loss.published_features": True,
    "loss.circularity": 1.0,
    "loss.curriculum": 6667,  # the mappings' two thirds of 10,000 iterations
}
# The paper gives no settings for these runs, so they follow each method's own, with the
# exceptions that docs/papers.md lists.
_WASSERSTEIN = {
    "train.turns": (5, 1),
    "loss.adversarial": 1.0,
    "loss.feature_matching": 0.0,
    "loss.circularity": 1.0,
}
_BY_RECIPE: dict[str, dict[str, Any]] = {
    "gan_only": _DISCOGAN,
    "discogan": _DISCOGAN,
    "wgan": {
        **_WASSERSTEIN,
        "train.optimizer": "rmsprop",
        "train.learning_rate": 5e-5,
        "train.critic_learning_rate": 5e-5,
        "loss.clip": 0.01,
    },
    "wgan_gp": {
        **_WASSERSTEIN,
        "train.learning_rate": 1e-4,
        "train.critic_learning_rate": 1e-4,
        "train.betas": (0.0, 0.9),
    },
    "cyclegan": {
        "train.steps": 200_000,
        "train.batch_size": 1,
        "train.learning_rate": 2e-4,
        "train.critic_learning_rate": 2e-4,
        "train.decay_share": 0.5,
    },
}
_DEPTHS = {"gan_only": (8,), "norms": (4, 6, 8, 10, 12)}
_K1 = 6  # of every task in Table 4


def values(config: ConfigDict) -> dict[str, Any]:
    """The preset's values by dotted key, for a config whose recipe is known."""
    if not config.preset:
        return {}
    least = 2 if config.recipe == "cyclegan" else 4
    depths = _DEPTHS.get(config.experiment, tuple(range(least, least + 12, 2)))
    chosen = _COMMON | _BY_RECIPE.get(config.recipe, {}) | {"depths": depths}
    # A supplied g has a depth of its own, and whoever gives depths wants them searched.
    if config.experiment == "alg1" and not config.g and config.depths is None:
        chosen["k1"] = _K1
    return chosen
