"""Each library's side of each race. A contestant imports only its own library."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.racing import Block

_BLOCKS = 1000


def mcm_training(workload: Any, *, steps: int) -> Block:
    from benchmarks import workloads

    progress = workloads.prepare(workload).train(range(1, _BLOCKS * steps, steps))
    return lambda: next(progress)[1]["critic/loss"]


def pytorch_training(
    weights: dict[str, np.ndarray],
    settings: dict[str, Any],
    sides: dict[str, np.ndarray],
    *,
    steps: int,
    compiled: bool,
    graphed: bool = False,
) -> Block:
    """The images stay on the device, as mcm's do. If `graphed`, a step is one CUDA graph."""
    import torch

    from benchmarks import pytorch_version

    trainer = pytorch_version.Trainer(weights, settings, compiled=compiled)
    count, done = settings["train.batch_size"] * (sum(settings["train.turns"]) or 1), 0
    held = {side: torch.tensor(x, device=pytorch_version.DEVICE) for side, x in sides.items()}
    rows = torch.zeros((len(held), count), dtype=torch.long, device=pytorch_version.DEVICE)

    def plain_step() -> torch.Tensor:
        return trainer.step({s: x[rows[at]] for at, (s, x) in enumerate(held.items())})[
            "critic/loss"
        ]

    step = plain_step

    def block() -> float:
        nonlocal done, step
        numbers = range(done, done + steps if done else 1)  # as mcm's, the first block is one step
        drawn = [
            [
                np.random.default_rng([0, number, index]).integers(len(x), size=count)
                for index, x in enumerate(sides.values())
            ]
            for number in numbers
        ]
        for own in torch.tensor(np.array(drawn), device=rows.device):
            rows.copy_(own)
            loss = step()
        value = float(loss)
        if graphed and not done:
            step = _captured(plain_step)
        done += len(numbers)
        return value

    return block


def _captured(step: Callable[[], Any]) -> Callable[[], Any]:
    import torch

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # capturing needs a few steps on another stream first
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        result = step()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


def mcm_applying(mapping: Any, pixels: np.ndarray) -> Block:
    return lambda: float(mapping(pixels)[0].std())


def pytorch_applying(
    weights: dict[str, np.ndarray], pixels: np.ndarray, *, compiled: bool
) -> Block:
    import torch
    from torch._inductor import config

    from benchmarks import pytorch_version

    (network,) = pytorch_version.networks(weights).values()
    chunk_size = 32 if pytorch_version.DEVICE == "cpu" else 256
    generate: Any = pytorch_version.Generator(network).eval()
    if compiled:
        config.freezing = True  # folds the normalisations, and packs the weights once
        generate = torch.compile(generate)

    source = torch.from_numpy(pixels)
    source = source.pin_memory() if pytorch_version.DEVICE == "cuda" else source

    @torch.no_grad()
    def block() -> float:
        chunks = map(pytorch_version.images, source.split(chunk_size))
        outputs = torch.cat([generate(chunk).permute(0, 2, 3, 1) for chunk in chunks])
        return float(outputs.cpu().numpy()[0].std())

    return block
