"""What a task draws: the data that a run gets, and the truth that it never sees."""

from typing import NamedTuple

import numpy as np

Items = np.ndarray | list[np.ndarray]  # rows in an array; images or clouds in a list


class Sample(NamedTuple):
    """One draw of a task. A run is given `a`, `b` and any `anchors`, and nothing else.

    Attributes:
        inputs: The items of A on which mappings are scored.
        targets: Their true matches, if they have any. Images are H x W x C bytes.
        labels, labels_b: A class or an assay for each of the inputs, and for each item of B.
        scenes: What each input shows. Crops of one scene count as one piece of evidence.
    """

    a: Items
    b: Items
    inputs: Items
    targets: Items | None = None
    anchors: tuple[Items, Items] | None = None
    labels: np.ndarray | None = None
    labels_b: np.ndarray | None = None
    scenes: list[str] | None = None

    @property
    def is_images(self) -> bool:
        return self.a[0].ndim == 3
