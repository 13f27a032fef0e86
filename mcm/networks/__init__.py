"""Generators and critics, as Flax Linen modules.

| Items  | Generators                              | Critics                                   |
|--------|-----------------------------------------|-------------------------------------------|
| images | EncoderDecoder, ResidualGenerator, UNet | ImageCritic, PatchCritic, ProjectedCritic |
| rows   | DenseMapping                            | DenseCritic                               |
| sets   | EquivariantMapping                      | InvariantCritic                           |

A generator returns a batch. A critic returns its logits and a list of hidden activations, for
`mcm.losses.feature_matching`. A `ProjectedCritic` reads what a frozen `Backbone` makes of images.
`sets` and `sorting` hold the permutation-invariant networks.

This trains a U-Net against a critic on pretrained features, with random pixels for images. Adding
`recipes.distillation(lam=3, thumbnail=8)` and a network "g" would hold it near g on thumbnails.

>>> import jax, numpy as np, optax
>>> from mcm import networks, recipes, training
>>> drawings, photos = np.random.default_rng(0).random((2, 16, 32, 32, 3), np.float32)
>>> backbone, frozen = networks.load_backbone("timm/resnet18.a1_in1k")  # or a folder
>>> frozen = networks.calibrate(backbone, frozen, photos)  # standardises each feature on B
>>> modules = {
...     "a_to_b": networks.UNet(levels=2, width=16, output_channels=3),
...     "backbone_b": backbone,
...     "critic_b": networks.ProjectedCritic(width=24),
... }
>>> optimizer = optax.adam(2e-3, b1=0, b2=0.99)
>>> method = training.build_method(recipes.projected_gan(), modules, optimizer)
>>> batches = training.batches({"a": drawings}, {"b": photos}, size=8)
>>> state = method.init(jax.random.key(0), next(batches), {"backbone_b": frozen})
>>> state, history = training.train(method.transform, state, batches, steps=2)
>>> history["critic/judgement_b"].shape
(2,)
"""

from mcm.networks import sets, sorting
from mcm.networks._residual import PatchCritic, ResidualGenerator
from mcm.networks.families import calibrate
from mcm.networks.images import EncoderDecoder, ImageCritic, encoder_channels
from mcm.networks.modules import bind
from mcm.networks.projected import Backbone, ProjectedCritic, augment, load_backbone, spectral_norm
from mcm.networks.set_mappings import EquivariantMapping, InvariantCritic
from mcm.networks.unet import UNet
from mcm.networks.vectors import DenseCritic, DenseMapping

__all__ = [
    "Backbone",
    "DenseCritic",
    "DenseMapping",
    "EncoderDecoder",
    "EquivariantMapping",
    "ImageCritic",
    "InvariantCritic",
    "PatchCritic",
    "ProjectedCritic",
    "ResidualGenerator",
    "UNet",
    "augment",
    "bind",
    "calibrate",
    "encoder_channels",
    "load_backbone",
    "sets",
    "sorting",
    "spectral_norm",
]
