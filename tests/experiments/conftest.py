import pytest

import mcm
from mcm.experiments import stages


@pytest.fixture
def depth_two_diverges(monkeypatch):
    train = stages.train_plain

    def diverging(context, *, depth, seed):
        if depth == 2:
            raise mcm.DivergedError("depth 2 blew up")
        return train(context, depth=depth, seed=seed)

    monkeypatch.setattr(stages, "train_plain", diverging)
