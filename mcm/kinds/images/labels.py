"""Cityscapes label maps: drawing them, reading classes back from colours, and scoring."""

import numpy as np
from PIL import Image

from mcm.errors import InputError

PALETTE = "cityscapes"
IGNORED = -1

# The scored classes in order of train id, each with its label id and colour.
CLASSES = {
    "road": (7, (128, 64, 128)),
    "sidewalk": (8, (244, 35, 232)),
    "building": (11, (70, 70, 70)),
    "wall": (12, (102, 102, 156)),
    "fence": (13, (190, 153, 153)),
    "pole": (17, (153, 153, 153)),
    "traffic light": (19, (250, 170, 30)),
    "traffic sign": (20, (220, 220, 0)),
    "vegetation": (21, (107, 142, 35)),
    "terrain": (22, (152, 251, 152)),
    "sky": (23, (70, 130, 180)),
    "person": (24, (220, 20, 60)),
    "rider": (25, (255, 0, 0)),
    "car": (26, (0, 0, 142)),
    "truck": (27, (0, 0, 70)),
    "bus": (28, (0, 60, 100)),
    "train": (31, (0, 80, 100)),
    "motorcycle": (32, (0, 0, 230)),
    "bicycle": (33, (119, 11, 32)),
}
# Any other id is drawn black, even one that officially shares a scored class's colour, so that
# the colours alone say what is scored.
_IGNORED_CLASSES = {
    "unlabelled": (0, (0, 0, 0)),
    "dynamic": (5, (111, 74, 0)),
    "ground": (6, (81, 0, 81)),
    "parking": (9, (250, 170, 160)),
    "rail track": (10, (230, 150, 140)),
    "guard rail": (14, (180, 165, 180)),
    "bridge": (15, (150, 100, 100)),
    "tunnel": (16, (150, 120, 90)),
    "caravan": (29, (0, 0, 90)),
    "trailer": (30, (0, 0, 110)),
}
_COLOURS = dict((CLASSES | _IGNORED_CLASSES).values())


def draw(label_ids: Image.Image) -> Image.Image:
    """Colours a map of label ids."""
    image = label_ids.convert("L")
    image.putpalette([value for id in range(256) for value in _COLOURS.get(id, (0, 0, 0))])
    return image.convert("RGB")


def nearest_classes(images: np.ndarray) -> np.ndarray:
    """Returns each pixel's train id, or `IGNORED`. Takes RGB, as uint8 or floats in [0, 1]."""
    if images.shape[-1] != 3:
        raise InputError("Label maps need their colours. Set --config.data.channels=3.")
    pixels = images.reshape(-1, 3)
    scale = 1 if images.dtype == np.uint8 else 255
    colours = np.array(list(_COLOURS.values()), np.float32)
    nearest = np.empty(len(pixels), np.int8)
    for start in range(0, len(pixels), 65536):
        chunk = pixels[start : start + 65536].astype(np.float32) * scale
        # Squared distances, less the term that all colours share.
        distances = np.square(colours).sum(1) - 2 * chunk @ colours.T
        nearest[start : start + 65536] = distances.argmin(1)
    return np.where(nearest < len(CLASSES), nearest, IGNORED).reshape(images.shape[:-1])


def score(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Table 6's metrics, over the targets' scored pixels and the classes that occur in them."""
    truth, guesses = nearest_classes(targets).ravel(), nearest_classes(outputs).ravel()
    truth, guesses = truth[truth != IGNORED], guesses[truth != IGNORED]
    if not len(truth):
        return {}
    actual, claimed, right = (
        np.bincount(classes, minlength=len(CLASSES))
        for classes in (truth, guesses[guesses != IGNORED], truth[truth == guesses])
    )
    occurs = actual > 0
    return {
        "pixel_accuracy": float(right.sum() / actual.sum()),
        "class_accuracy": float((right[occurs] / actual[occurs]).mean()),
        "class_iou": float((right[occurs] / (actual + claimed - right)[occurs]).mean()),
    }
