"""Reads a timm ResNet from a folder, or by name from the Hugging Face hub."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
from safetensors import numpy as safetensors_numpy

from mcm.errors import InputError

DEFAULT = "timm/resnet18.a1_in1k"
_FILES = ("config.json", "model.safetensors")
_ARCHITECTURES = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")


class UnavailableError(InputError):
    """The hub could not supply the model."""


class Pretrained(NamedTuple):
    """Weights by PyTorch name, and the statistics that standardise RGB values in [0, 1]."""

    weights: dict[str, np.ndarray]
    mean: np.ndarray
    deviation: np.ndarray


def load(source: str) -> Pretrained:
    folder = Path(source).expanduser()
    if folder.is_dir():
        description_file, weights_file = (folder / name for name in _FILES)
    elif re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        description_file, weights_file = (_download(source, name) for name in _FILES)
    else:
        raise InputError(
            f"There is no model {source!r}. Give a folder, or a hub name such as {DEFAULT}."
        )
    try:
        description = json.loads(description_file.read_text())
        if description["architecture"] not in _ARCHITECTURES:
            raise ValueError(f"it is a {description['architecture']}")
        statistics = (np.float32(description["pretrained_cfg"][key]) for key in ("mean", "std"))
        return Pretrained(safetensors_numpy.load_file(weights_file), *map(np.array, statistics))
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{source} cannot be read as a ResNet ({error!r}). Give the {' and '.join(_FILES)} of "
            f"timm's {', '.join(_ARCHITECTURES)}."
        ) from None


def _download(repository: str, name: str) -> Path:
    import huggingface_hub  # most runs never need it

    try:
        return Path(huggingface_hub.hf_hub_download(repository, name))
    except Exception as error:  # its types differ between the versions of its HTTP client
        raise UnavailableError(
            f"{repository} is no folder, and the Hugging Face hub did not supply it "
            f"({type(error).__name__}). Check its spelling and the connection, or give a folder "
            f"that holds its {' and '.join(_FILES)}."
        ) from error
