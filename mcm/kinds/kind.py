"""All that experiments need to know about a kind of data."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcm.data.domains import Format, Task
from mcm.evaluation.discrepancy import Distance
from mcm.networks.families import Architecture
from mcm.reporting.panels import Draw
from mcm.runtime.mapping import Mapping
from mcm.runtime.stage import Start


class Kind(NamedTuple):
    """The networks, distance and pictures that suit one kind of data.

    Attributes:
        defaults: Values for the config keys that were left unset, by dotted name.
        min_depth, depth_step: The depths that exist.
        mapping: A plain network, from the target's format, `depth` and `width`.
        deepen: A network of `depth` that computes the same as a given one, from its weights.
        critic: A critic, from its `width`.
        code_shape: The shape of a mapping's innermost activations.
        distance: What discrepancy is measured with.
        draw: Makes a PNG of labelled batches.
        adopt: Fits a task to a mapping that was trained elsewhere.
        search: Where random weights will not do, finds the least depth's weights from a task
            and a seed. Each deeper network then starts from the one before it.
    """

    defaults: Callable[[Task], dict[str, Any]]
    min_depth: int
    depth_step: int
    mapping: Callable[[Format, int, int], Architecture]
    deepen: Callable[[Mapping, int], Architecture]
    critic: Callable[[int], Architecture]
    code_shape: Callable[[Mapping], tuple[int, ...]]
    distance: Distance
    draw: Draw
    adopt: Callable[[Task, Mapping], Task] = lambda task, mapping: task
    search: Callable[[Task, int], Start] | None = None
