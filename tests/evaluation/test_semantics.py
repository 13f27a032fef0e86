import numpy as np
import pytest

from mcm import InputError
from mcm.evaluation import descriptors, scorer
from mcm.evaluation.descriptors import Descriptor
from mcm.kinds import loading


@pytest.fixture(scope="module")
def task():
    """B is A shifted along one column, and ten times as large."""
    a, b = np.split(np.random.default_rng(0).normal(size=(5500, 20)), [500])
    return loading.load(a=a, b=b + 8 * np.eye(20)[0])[0]


def test_only_the_true_map_is_both_similar_and_separated(task):
    judge = descriptors.Judge(Descriptor("rows", lambda rows: rows), task)
    inputs = task.a.validation
    aligned = inputs + 8 * np.eye(20)[0]
    nothing, true, shuffled = (
        judge(task.b.format.encode(rows)) for rows in (inputs, aligned, aligned[::-1])
    )
    assert (nothing["similarity"], nothing["separation"]) == pytest.approx((1, 0.5))
    assert true["separation"] == shuffled["separation"] == judge.floor["separation"] == 1
    assert true["similarity"] > 0.4
    assert abs(shuffled["similarity"]) < 0.1 > abs(true["chance_similarity"])
    for distance in ("descriptor_frechet", "descriptor_kernel"):
        assert nothing[distance] > 10 * max(true[distance], judge.floor[distance])


@pytest.mark.parametrize("describe", [lambda x: x[:, 0], lambda x: x[:3], lambda x: x * np.nan])
def test_a_descriptor_must_give_a_finite_row_for_each_item(task, describe):
    with pytest.raises(InputError, match="one row of finite numbers"):
        descriptors.Judge(Descriptor("mine", describe), task)


def test_kernel_distance():
    x, y = np.array([[1.0], [2.0]]), np.array([[0.0], [1.0]])
    assert descriptors.kernel_distance(x, y) == 27 + 1 - 2 * (1 + 8 + 1 + 27) / 4


def test_weight_norms_group_by_layer():
    weights = {"one/kernel": np.array([[3.0]]), "one/bias": [-4.0], "two/scale": np.array([12.0])}
    assert list(scorer.weight_norms(weights).values()) == [19, 9.5, 13, 8.5]
