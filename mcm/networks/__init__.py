"""The papers' generators and critics, as Flax Linen modules.

| Items  | Generators                        | Critics                  |
|--------|-----------------------------------|--------------------------|
| images | EncoderDecoder, ResidualGenerator | ImageCritic, PatchCritic |
| rows   | DenseMapping                      | DenseCritic              |
| sets   | EquivariantMapping                | InvariantCritic          |

A generator returns a batch. A critic returns its logits and a list of hidden activations, for
`mcm.losses.feature_matching`. `sets` and `sorting` hold the permutation-invariant networks.
"""

from mcm.networks import sets, sorting
from mcm.networks._residual import PatchCritic, ResidualGenerator
from mcm.networks.families import calibrate
from mcm.networks.images import EncoderDecoder, ImageCritic, encoder_channels
from mcm.networks.set_mappings import EquivariantMapping, InvariantCritic
from mcm.networks.vectors import DenseCritic, DenseMapping

__all__ = [
    "DenseCritic",
    "DenseMapping",
    "EncoderDecoder",
    "EquivariantMapping",
    "ImageCritic",
    "InvariantCritic",
    "PatchCritic",
    "ResidualGenerator",
    "calibrate",
    "encoder_channels",
    "sets",
    "sorting",
]
