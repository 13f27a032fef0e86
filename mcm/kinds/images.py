"""Images: DiscoGAN's networks, judged by Frechet distance."""

from typing import Any

from mcm.data.domains import Format, Task
from mcm.evaluation import distances
from mcm.kinds.kind import Kind
from mcm.networks import images
from mcm.networks.families import Architecture
from mcm.reporting import sheets
from mcm.runtime.mapping import Mapping


def _defaults(task: Task) -> dict[str, Any]:
    return {
        "recipe": "discogan",
        "depths": (2, 4, 6, 8),
        "lam": 3.0,
        "network.width": 16,
        "network.critic_width": 16,
        "train.steps": 3000,
        "train.h_steps": 3000,
        "train.batch_size": 16,
        "train.learning_rate": 4e-3,
        "train.critic_learning_rate": 4e-3,
        "loss.adversarial": 0.1,
        "loss.feature_matching": 0.9,
        "loss.intensity": 10.0,
        "loss.circularity": 5.0,
    }


def _mapping(target: Format, depth: int, width: int) -> Architecture:
    size, _, output_channels = target.shape
    return {
        "family": "encoder_decoder",
        "channels": images.encoder_channels(depth=depth, size=size, width=width),
        "output_channels": output_channels,
        "bypasses": [],
    }


def _deepen(shallow: Mapping, depth: int) -> Architecture:
    kept = shallow.architecture["channels"]
    added = _mapping(shallow.target, depth, kept[0])["channels"][len(kept) :]
    bypasses = [*shallow.architecture["bypasses"], len(kept)]
    return shallow.architecture | {"channels": kept + added, "bypasses": bypasses}


def _code_shape(mapping: Mapping) -> tuple[int, ...]:
    channels = mapping.architecture["channels"]
    return images.code_shape(size=mapping.source.shape[0], channels=channels)


KIND = Kind(
    defaults=_defaults,
    min_depth=2,
    depth_step=2,
    mapping=_mapping,
    deepen=_deepen,
    critic=lambda width: {"family": "image_critic", "width": width},
    code_shape=_code_shape,
    distance=distances.frechet,
    draw=sheets.draw,
)
