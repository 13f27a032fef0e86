import numpy as np
import pytest

from mcm.kinds import loading
from mcm.kinds.tables.folds import Folds
from mcm.kinds.tables.rows import UNLABELLED


def _cells(seed, types):
    generator = np.random.default_rng(seed)
    drawn = generator.choice(types, 800)
    return generator.normal(size=(800, 10)) + 20 * drawn[:, None], drawn


def _folds(a, b, labels):
    return Folds(loading.load(native=True, a=a, b=b, row_labels=labels)[0])


def test_stray_rows_of_a_class_that_only_b_has_are_not_left_for_a_to_match():
    (a, ours), (b, theirs) = _cells(0, [0]), _cells(1, [0, 1])
    b[-10:] += 3 * np.random.default_rng(0).normal(size=(10, 10))  # too far for a label to reach
    given = [np.where(np.arange(800) < 80, each, np.nan) for each in (ours, theirs)]
    folds = _folds(a, b, given)
    assert folds.formats[1].decode(folds.rows[1]).mean(1).max() < 10


@pytest.mark.parametrize(("names", "is_a_class"), [([-1, 0, 1], False), ([-1, 1, 1], True)])
def test_minus_one_means_no_label_unless_the_labels_are_signs(names, is_a_class):
    (a, ours), (b, theirs) = _cells(0, [0, 1, 2]), _cells(1, [0, 1, 2])
    folds = _folds(a, b, (np.take(names, ours), np.take(names, theirs)))
    assert ((folds.labels[0] == UNLABELLED).mean() < 0.1) == is_a_class
