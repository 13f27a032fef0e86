import numpy as np
import pytest

from mcm.evaluation import distances
from mcm.evaluation.discrepancy import Evaluator
from mcm.kinds import loading


def _evaluator(rows, distance=distances.frechet):
    b = loading.load(a=rows, b=rows)[0].b
    return Evaluator(b, distance=distance, count=len(b.validation)), b.format.encode


@pytest.mark.parametrize("distance", [distances.frechet, distances.transport])
def test_the_scale_runs_from_the_floor_to_a_constant_map(distance):
    rows, fresh = np.random.default_rng(0).normal(size=(2, 1500, 3)) * [3, 2, 1]
    evaluate, encode = _evaluator(rows, distance)
    assert 0 < evaluate.noise < 0.03
    assert abs(evaluate(encode(fresh))["relative_discrepancy"]) < 0.03
    assert evaluate(encode(fresh))["diversity"] == pytest.approx(1, abs=0.1)
    constant = evaluate(encode(0 * fresh))
    assert constant["relative_discrepancy"] == pytest.approx(1, abs=0.05)
    assert constant["diversity"] == pytest.approx(0, abs=1e-4)


def test_fewer_items_than_dimensions_still_rank_mappings():
    generator = np.random.default_rng(0)
    rows, fresh = generator.normal(size=(2, 40, 3)) @ generator.normal(size=(3, 500))
    evaluate, encode = _evaluator(rows)
    assert evaluate.count == 8
    near, far = evaluate(encode(fresh)), evaluate(encode(4 * fresh))
    assert np.isfinite([*near.values(), *far.values()]).all()
    assert far["relative_discrepancy"] > near["relative_discrepancy"] + 1


def test_the_noise_estimate_covers_fresh_samples_of_b():
    generator = np.random.default_rng(0)
    evaluate, encode = _evaluator(generator.exponential(size=(200, 3)), distances.transport)
    fresh = generator.exponential(size=(50, 40, 3))
    spread = np.std([evaluate(encode(rows))["relative_discrepancy"] for rows in fresh])
    assert 0.4 < evaluate.noise / spread < 2.5
