"""`tf.WhileRegion`, `tf.IfRegion` and `tf.CaseRegion`, as TensorFlow prints them."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import assert_close, interpreters, invoke

import gradlower

X, W = np.float32([0.5, -1.0, 2.0]), np.float32([0.3, 0.7, -0.2])


def nested(x, w, n):
    def step(i, y):
        scaled = y * w
        return i + 1, tf.cond(i % 2 == 0, lambda: tf.tanh(scaled) + x, lambda: -scaled)

    _, y = tf.while_loop(lambda i, _: i < tf.minimum(n, 5), step, (0, x))
    return tf.switch_case(n, [lambda: y + w, lambda: x, lambda: y * y])


@pytest.fixture(scope="module")
def program():
    text = tf.mlir.experimental.run_pass_pipeline(
        exported(nested, X, W, np.int32(0)),
        "tf-functional-control-flow-to-regions,inline,symbol-dce",
    )
    assert all(f'"tf.{name}Region"' in text for name in ("While", "If", "Case"))
    return text


def test_regions_give_tensorflows_numbers(program):
    compiled = interpreters(gradlower.compile(program))
    for n in (0, 1, 4):
        inputs = [X, W, np.array(n, np.int32)]
        expected = [nested(*map(tf.constant, inputs))]
        assert_close(gradlower.run(program, inputs).values(), expected)
        for interpreter in compiled:
            assert_close(invoke(interpreter, inputs), expected)


def test_regions_have_tensorflows_gradients(program):
    x, w = tf.constant(X), tf.constant(W)
    with tf.GradientTape() as tape:
        tape.watch([x, w])
        y = nested(x, w, tf.constant(3))
    found = gradlower.run(gradlower.grad(program), [X, W, 3, np.ones(3, np.float32)])
    assert_close(found.values(), tape.gradient(y, [x, w]))
    assert gradlower.check_gradients(program, [X, W, 3]).passed


def test_lowering_keeps_the_regions(program):
    assert '"tf.WhileRegion"' in gradlower.to_text(gradlower.lower(program, simplify=True))
