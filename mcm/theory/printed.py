"""The statements of the paper on invariant networks, as printed, in natural logarithms.

They are here for comparison and certify nothing: the paper gives no values for its constants,
which default to 1, and Theorem 2 is false for a network chosen from the samples. Here p = nd.
"""

import math
from typing import NamedTuple

import numpy as np

from mcm.errors import InputError
from mcm.theory import _checks


class _Theorem2(NamedTuple):
    log_gap: float
    log_i1: float
    log_i2: float
    probability: float


class _Theorem4(NamedTuple):
    log_layers: float
    log_weights: float


def printed_lemma1(*, n: int, d: int, epsilon: float, c: float = 1.0) -> float:
    """log(C / (n! epsilon^p)), the claimed bound on the fundamental domain's covering number.

    At a fixed epsilon it fails for every C once n is large enough.
    """
    n, d = _checks.integer("n", n), _checks.integer("d", d)
    epsilon, c = _checks.positive("epsilon", epsilon), _checks.positive("c", c)
    return math.log(c) - math.lgamma(n + 1) - n * d * math.log(epsilon)


def printed_theorem2(
    *,
    n: int,
    d: int,
    m: int,
    epsilon: float,
    lipschitz: float = 1.0,
    bound: float = 1.0,
    c1: float = 1.0,
    c2: float = 1.0,
) -> _Theorem2:
    """The claimed gap I_1 + I_2, as `log_gap`, `log_i1`, `log_i2` and `probability`.

        I_1 = sqrt(2 c_1 / (n! m epsilon^p))
        I_2 = sqrt((2 log(2 c_2 B / epsilon) + 2 log(1 / (2 epsilon))) / m)
        probability = max(1 - 2 L epsilon, 0)

    For networks without invariance (Remark 1), give n = 1 and d = p.
    """
    log_m = math.log(_checks.integer("m", m))
    log_cells = printed_lemma1(n=n, d=d, epsilon=epsilon, c=_checks.positive("c1", c1))
    log_i1 = (math.log(2) + log_cells - log_m) / 2
    scale = _checks.positive("c2", c2) * _checks.positive("bound", bound)
    if (logarithms := 2 * math.log(scale) - 4 * math.log(epsilon)) <= 0:
        raise InputError(f"I_2 is not positive. Give an epsilon below {math.sqrt(scale):g}.")
    log_i2 = (math.log(logarithms) - log_m) / 2
    probability = max(0.0, 1 - 2 * _checks.positive("lipschitz", lipschitz) * epsilon)
    return _Theorem2(float(np.logaddexp(log_i1, log_i2)), log_i1, log_i2, probability)


def printed_theorem3(*, n: int, d: int, delta: float, bound: float = 1.0, c: float = 1.0) -> float:
    """log(c / (n! delta^p) + log(2 c B / delta)), the claimed bound on log log N.

    N covers the invariant L-Lipschitz networks at radius 2 L delta. The second logarithm is needed
    because log N itself overflows.
    """
    span = 2 * _checks.positive("c", c) * _checks.positive("bound", bound)
    delta = _checks.positive("delta", delta, below=span)
    main = printed_lemma1(n=n, d=d, epsilon=delta, c=c)
    return float(np.logaddexp(main, math.log(math.log(span / delta))))


def printed_theorem4(*, n: int, d: int, epsilon: float, alpha: float) -> _Theorem4:
    """The size claimed to approximate an invariant alpha-Holder function to within epsilon.

    Up to constants, it is log(1 / epsilon) layers and epsilon^(-p / alpha) log(1 / epsilon)
    non-zero weights, returned as `log_layers` and `log_weights`. Invariance gains nothing here.
    """
    p = _checks.integer("n", n) * _checks.integer("d", d)
    layers = -math.log(_checks.positive("epsilon", epsilon, below=1))
    log_layers = math.log(layers)
    return _Theorem4(log_layers, p / _checks.positive("alpha", alpha) * layers + log_layers)
