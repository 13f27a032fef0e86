"""The reference is made of docstrings. test_public.py runs the examples of single names."""

import doctest
import importlib
import inspect

import pytest

TRAINING = [pytest.param(name, marks=pytest.mark.slow) for name in ("training", "networks")]
THEORY = ["theory", "theory.bounds", "networks.sorting", "networks.sets"]


@pytest.mark.parametrize("name", ["search", *THEORY, *TRAINING])
@pytest.mark.usefixtures("hub")
def test_a_modules_example_prints_what_it_says(name):
    text = importlib.import_module(f"mcm.{name}").__doc__
    example = doctest.DocTestParser().get_doctest(text, {"__name__": __name__}, name, None, None)
    assert any(line.want for line in example.examples)
    assert not doctest.DocTestRunner(verbose=False).run(example).failed


@pytest.mark.parametrize("name", THEORY)
def test_every_name_of_the_papers_constructions_is_described(name):
    module = importlib.import_module(f"mcm.{name}")
    for each in (getattr(module, public) for public in module.__all__):
        assert callable(each)
        assert inspect.getdoc(each), each
