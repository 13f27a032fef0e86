import itertools

import jax
import numpy as np
import pytest

from mcm.errors import InputError
from mcm.networks import sorting

sort_rows = jax.jit(sorting.sort_rows)
in_domain = jax.jit(sorting.in_domain, static_argnames="unit_cube")


def _uniform(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def _orders(n):
    return np.array(list(itertools.permutations(range(n))))


def _lexicographic(rows):
    return sorted(rows.tolist(), reverse=True)


@pytest.mark.parametrize("columns", [1, 3])
def test_every_order_of_the_rows_gives_the_same_bits(columns):
    values = np.array([0.0, -0.0, 1, -1, 1e-45, np.inf, np.nan, -np.nan], np.float32)
    x = np.random.default_rng(0).choice(values, (100, 4, columns))
    bits = np.asarray(sort_rows(x[:, _orders(4)])).view(np.int32)
    assert (bits == bits[:, :1]).all()


def test_rows_stay_whole_and_in_lexicographic_order():
    x = (3 * _uniform(50, 7, 3) - 1.5).round()
    y = sort_rows(x)
    assert y.tolist() == [_lexicographic(rows) for rows in x]
    assert np.array_equal(sort_rows(y), y)
    assert in_domain(y).all() and not in_domain(x).all()


def test_later_columns_break_ties_whatever_the_sign_of_zero():
    for first, second in [(0.5, 0.5), (0.0, -0.0), (-0.0, 0.0)]:
        x = np.array([[first, 0], [second, 1]], np.float32)
        assert sort_rows(x).tolist() == sort_rows(x[::-1]).tolist() == [[first, 1], [first, 0]]


def test_the_sort_layer_jumps_where_first_entries_cross():
    with jax.enable_x64():
        above, below = (sort_rows(np.array([[0.5 + e, 0], [0.5, 1]])) for e in (1e-9, -1e-9))
        assert abs(above - below).max() == 1


def test_sorting_each_column_confuses_sets_that_the_sort_layer_tells_apart():
    a, b = np.array([[[0, 0], [1, 1]], [[0, 1], [1, 0]]], np.float32)
    assert np.array_equal(sorting.sort(a, axis=0), sorting.sort(b, axis=0))
    assert not np.array_equal(sort_rows(a), sort_rows(b))


@pytest.mark.parametrize(("dtype", "padding"), [(np.float32, np.nan), (np.int32, 99)])
def test_padding_comes_last_as_zeros(dtype, padding):
    mask = np.array(list(itertools.product([False, True], repeat=4)))
    x = np.where(mask[..., None], (4 * _uniform(16, 4, 2) - 3).round(), padding).astype(dtype)
    y = sort_rows(x, mask)
    assert y.dtype == dtype
    for rows, real, result in zip(x, mask, y.tolist(), strict=True):
        assert result == _lexicographic(rows[real]) + [[0, 0]] * (~real).sum()


def test_gradients_follow_whole_rows_and_skip_padding():
    x = np.array([[1, 0], [np.nan, np.inf], [1, 5], [2, 0], [1, 0]], np.float32)
    weights = np.arange(1.0, 11.0).reshape(5, 2)
    gradient = jax.grad(lambda x, mask: (sorting.sort_rows(x, mask) * weights).sum())
    result = jax.jit(jax.vmap(gradient))(x[None], ~np.isnan(x[None, :, 0]))
    assert result[0].tolist() == [[5, 6], [0, 0], [3, 4], [1, 2], [7, 8]]


def test_the_domain_holds_one_order_of_a_set_without_ties():
    inside = in_domain(_uniform(20, 4, 2)[:, _orders(4)], unit_cube=True)
    assert (np.sum(inside, axis=1) == 1).all()


def test_the_edges_of_the_domain():
    x = np.array([[[1, 0], [1, 1]], [[0, 0], [1, 0]], [[1, 2], [0, 0]], [[1, np.nan], [0, 0]]])
    assert in_domain(x).tolist() == [True, False, True, False]
    assert in_domain(x, unit_cube=True).tolist() == [True, False, False, False]


def test_restriction_and_extension_undo_each_other():
    def invariant(x):
        return x.max(axis=-2) - x.min(axis=-2)

    def first_row(x):
        return x[..., 0, :]

    x = _uniform(60, 3, 2)
    there_and_back = jax.jit(sorting.extend(sorting.restrict(invariant)))
    assert np.array_equal(there_and_back(x), invariant(x))

    inside = (np.diff(x[..., 0]) <= 0).all(axis=1)
    assert 0 < inside.sum() < len(x)
    back_and_there = jax.jit(jax.vmap(sorting.restrict(sorting.extend(first_row))))
    np.testing.assert_equal(
        np.asarray(back_and_there(x)), np.where(inside[:, None], first_row(x), np.nan)
    )


def test_an_extension_has_one_value_where_first_entries_tie():
    x = np.array([[0.5, 0], [0.5, 1]], np.float32)
    run = jax.jit(jax.value_and_grad(sorting.restrict(sorting.extend(lambda x: x[0, 1]))))
    value, gradient = run(x)
    assert value == 1 != x[0, 1]
    assert gradient.tolist() == [[0, 0], [0, 1]]


def test_sorting_removes_the_ambiguity_of_a_mappings_row_order():
    mapped = _uniform(30, 4, 1) ** 2
    copies = mapped[:, _orders(4)]
    assert abs(copies - mapped[:, None]).mean() > 0.1
    assert (np.asarray(sort_rows(copies)) == -np.sort(-mapped, axis=1)[:, None]).all()


@pytest.mark.parametrize("n", [2, 3, 4])
def test_sorting_brings_training_points_as_near_as_all_their_permutations(n):
    def nearest(queries, points):
        return abs(queries[:, None] - points).max(axis=-1).min(axis=1)

    x = _uniform(512, n)
    ordered = np.asarray(jax.jit(sorting.sort)(x))
    distances = nearest(ordered[256:], ordered[:256])
    assert np.array_equal(distances, nearest(x[256:], x[:256, _orders(n)].reshape(-1, n)))
    gain = nearest(x[256:], x[:256]).mean() / distances.mean()
    assert gain == pytest.approx(len(_orders(n)) ** (1 / n), rel=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sorting.sort_rows(np.ones(3)), r"x\[..., None\]"),
        (lambda: sorting.in_domain(np.ones((3, 0))), "D >= 1"),
        (lambda: sorting.sort_rows(np.ones((3, 2)), np.ones(3)), "booleans"),
        (lambda: sorting.sort_rows(np.ones((3, 2)), np.ones(2, bool)), r"shape \(3,\)"),
        (lambda: jax.jit(sorting.restrict(np.sum))(np.ones((4, 3, 2))), "one result for each"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()
