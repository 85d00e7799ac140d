"""The logarithm of the gamma function, and its derivatives."""

import math

import numpy as np

from gradlower.dialects.dtypes import FLOAT
from gradlower.dialects.table import op
from gradlower.dialects.tf.elementwise import broadcast, by_element, unary

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}
# From here on, the asymptotic series has the precision of f64.
_ASYMPTOTIC = 32


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # At a pole, or past the largest float.
        return math.inf


def _polygamma(order: float, x: float) -> float:
    if order < 0 or order % 1 != 0:
        return math.nan
    n = int(order)
    if x > 0:
        return _of_positive(n, x)
    if x % 1 == 0:
        return math.inf if n % 2 else math.nan
    # The reflection formula's cotangent has period 1.
    periodic = _of_positive(n, x % 1) - (-1) ** n * _of_positive(n, -x % 1)
    return float(periodic + (-1) ** n * _of_positive(n, 1 - x))


def _of_positive(n: int, x: float) -> float:
    y = np.float64(x) + _ASYMPTOTIC
    passed = np.sum((x + np.arange(_ASYMPTOTIC, dtype=np.float64)) ** -(n + 1)) + y ** -(n + 1) / 2
    series = sum(b * math.gamma(k + n) / math.factorial(k) * y ** -(k + n) for k, b in _BERNOULLI.items())
    leading = math.gamma(n) * y**-n if n else -np.log(y)
    return float((-1) ** (n + 1) * (math.gamma(n + 1) * passed + leading + series))


TABLE = [
    unary("Lgamma", by_element(_lgamma), FLOAT),
    unary("Digamma", takes=FLOAT),
    op("Polygamma", "order, x -> T", broadcast, by_element(_polygamma), takes=FLOAT),
]
