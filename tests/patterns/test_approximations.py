"""The accuracy that docs/targets.md states for the functions that LiteRT lacks."""

import math

import numpy as np
import pytest
from runtimes import interpreters, invoke

import gradlower
from gradlower.dialects import row_named
from gradlower.samples.draw import Sample

# The exact function, and the ends of the range in which it is within 8 ulps.
FUNCTIONS = {
    "Erf": (math.erf, -1e30, 1e30),
    "Erfc": (math.erfc, -1e30, 2),
    "Expm1": (math.expm1, -1e30, 4),
    "Log1p": (math.log1p, -0.999999, 1e30),
    "Softplus": (lambda x: np.logaddexp(x, 0), -4, 1e30),
    "Sinh": (math.sinh, -4, 4),
    "Cosh": (math.cosh, -4, 4),
    "Asinh": (math.asinh, -1e30, 1e30),
    "Acosh": (math.acosh, 1, 1e30),
    "Atanh": (math.atanh, -0.999999, 0.999999),
    "Tan": (math.tan, -1, 1),
    "Asin": (math.asin, -1, 1),
    "Acos": (math.acos, -1, 1),
    "Atan": (math.atan, -1e30, 1e30),
}
# Further out, the error is that of XNNPACK's EXP, which grows with the exponent, or of its COS near a zero.
WIDER_RANGES = {
    "Erfc": (2, 9),
    "Expm1": (4, 88),
    "Softplus": (-80, -4),
    "Sinh": (-89, 89),
    "Cosh": (-89, 89),
    "Tan": (-1.5, 1.5),
}


def worst_error(name, exact, low, high):
    magnitudes = np.concatenate(
        [np.geomspace(1e-30, 1e30, 2000), np.linspace(0, 5, 4000), np.linspace(5, 89, 999)]
    )
    x = np.concatenate([magnitudes, -magnitudes]).clip(low, high).astype(np.float32)
    wanted = np.array([exact(float(number)) for number in x])
    content = gradlower.compile(Sample(x).program(row_named(f"tf.{name}")))
    results = np.array([invoke(runtime, [x])[0] for runtime in interpreters(content)])
    return np.max(np.abs(results - wanted) / np.spacing(np.abs(wanted).astype(np.float32)))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_in_ulps(name):
    assert worst_error(name, *FUNCTIONS[name]) <= 8


@pytest.mark.parametrize("name", WIDER_RANGES)
def test_error_far_from_zero(name):
    assert worst_error(name, FUNCTIONS[name][0], *WIDER_RANGES[name]) <= 128
