"""Each library's side of each race. A contestant imports only its own library."""

from typing import Any

import numpy as np

from benchmarks.racing import Block

_BLOCKS = 1000


def mcm_training(name: str, *, steps: int) -> Block:
    from benchmarks import workloads

    progress = workloads.prepare(workloads.WORKLOADS[name]).train(range(1, _BLOCKS * steps, steps))
    return lambda: next(progress)[1]["critic/loss"]


def pytorch_training(
    weights: dict[str, np.ndarray],
    settings: dict[str, Any],
    sides: dict[str, np.ndarray],
    *,
    steps: int,
    compiled: bool,
) -> Block:
    from benchmarks import pytorch_version

    trainer = pytorch_version.Trainer(weights, settings, compiled=compiled)
    count, done = settings["train.batch_size"] * (sum(settings["train.turns"]) or 1), 0

    def block() -> float:
        nonlocal done
        for _ in range(steps if done else 1):  # as in mcm's loop, the first block is one step
            losses = trainer.step(
                {
                    side: x[np.random.default_rng([0, done, index]).integers(len(x), size=count)]
                    for index, (side, x) in enumerate(sides.items())
                }
            )
            done += 1
        return float(losses["critic/loss"])

    return block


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

    @torch.no_grad()
    def block() -> float:
        chunks = map(pytorch_version.images, np.split(pixels, len(pixels) // chunk_size))
        outputs = torch.cat([generate(chunk).permute(0, 2, 3, 1) for chunk in chunks])
        return float(outputs.cpu().numpy()[0].std())

    return block
