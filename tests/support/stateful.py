"""Holds a step that has variables to TensorFlow."""

import numpy as np
import tensorflow as tf
from devices import all_devices
from runtimes import assert_close

import gradlower


def floats(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.2, 0.9, shape).astype(np.float32)


def named(**values):
    return [tf.Variable(value, name=name) for name, value in values.items()]


def assert_like_tensorflow(step, variables, x, devices=all_devices, steps=3):
    """Compares the results of several calls and then the variables, and gives the file."""
    traced = tf.function(step, autograph=False).get_concrete_function(tf.TensorSpec(x.shape, x.dtype, "x"))
    content = gradlower.compile({"step": traced}, weights_io=True)
    expected = [tf.nest.flatten(traced(x)) for _ in range(steps)]
    for device in devices(content):
        for wanted in expected:
            results = device("step", x=x)
            assert_close([results[f"output_{i}"] for i in range(len(wanted))], wanted)
        weights = device("get_weights")
        used = [v for v in variables if any(v is captured for captured in traced.variables)]
        assert_close([weights[v.name.removesuffix(":0")] for v in used], [v.numpy() for v in used])
    return content
