"""The gamma functions over the whole range of f32, poles included."""

import micro
import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import interpreters, invoke

import gradlower

MAGNITUDES = np.concatenate([np.geomspace(1e-15, 1e30, 2000), np.linspace(0, 12, 4001)])
FUNCTIONS = {
    "Lgamma": (tf.math.lgamma, -1e30),
    "Digamma": (tf.math.digamma, -1e30),
    # TensorFlow takes a step for each whole number up to 0.
    "Polygamma": (lambda x: tf.math.polygamma(tf.constant(1, x.dtype), x), -1e3),
}


@pytest.mark.parametrize(("function", "least"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_error_is_as_documented(function, least):
    x = np.float32([*MAGNITUDES, *-MAGNITUDES, np.nan]).clip(least)
    text, exact = exported(function, x), function(x.astype(float)).numpy()
    results = [invoke(interpreter, [x])[0] for interpreter in interpreters(gradlower.compile(text))]
    results += micro.run(gradlower.compile(text, target="micro"), [x])
    for result in (*results, *gradlower.run(text, [x]).values()):
        np.testing.assert_allclose(result, exact, rtol=1e-6, atol=1e-6)
