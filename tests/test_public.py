"""The library's names are a promise: each is listed, documented and has an example that runs."""

import doctest
import importlib
import inspect

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from mcm import align, losses, networks, recipes, search, training

MODULES = (
    "align",
    "losses",
    "networks",
    "networks.sets",
    "networks.sorting",
    "recipes",
    "search",
    "training",
)
NAMES = [
    (module, name)
    for module in (importlib.import_module(f"mcm.{name}") for name in MODULES)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
]
# Examples may take these imports for granted.
IMPORTED = {"jax": jax, "jnp": jnp, "np": np, "nn": nn, "optax": optax}
IMPORTED |= {"losses": losses, "recipes": recipes, "training": training, "align": align}
IMPORTED |= {"search": search}
IMPORTED |= {"networks": networks, "sets": networks.sets, "sorting": networks.sorting}


@pytest.mark.parametrize(("module", "name"), NAMES, ids=[f"{m.__name__}.{n}" for m, n in NAMES])
@pytest.mark.usefixtures("hub")
def test_its_example_runs(module, name):
    text = getattr(module, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, dict(IMPORTED), name, None, None)
    assert any(line.want for line in example.examples)
    assert not doctest.DocTestRunner(verbose=False).run(example).failed
