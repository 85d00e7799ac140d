"""`tf.debugging.check_numerics` as a statement, which is how a training step guards its weights."""

import numpy as np
import pytest
import tensorflow as tf
from control_programs import repeat

import gradlower

GOOD, BAD = np.float32([1, 2]), np.float32([1, np.nan])
TARGETS = {"litert": "net.tflite", "micro": "net.tflite", "c": "net.c"}


def compiled(guard, target, folder):
    w = tf.Variable([0.5, 0.5], name="w")

    def train(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(w * x))
        guard(loss)
        w.assign_sub(0.1 * tape.gradient(loss, w))
        return {"loss": loss}

    signatures = {
        "train": tf.function(train, autograph=False).get_concrete_function(tf.TensorSpec([2], name="x"))
    }
    gradlower.compile(signatures, folder / TARGETS[target], target=target, weights_io=True, memory="1M")
    return gradlower.Runner(folder / TARGETS[target])


def plainly(loss):
    tf.debugging.check_numerics(loss, "loss")


def in_a_loop(loss):
    repeat(100, lambda i, x: [plainly(x) or x * 0.5], loss)


def in_a_branch(loss):
    tf.cond(loss < 0, lambda: loss, lambda: plainly(loss) or loss)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("guard", [plainly, in_a_loop, in_a_branch])
def test_the_call_fails_and_changes_nothing(guard, target, tmp_path):
    model = compiled(guard, target, tmp_path)
    assert model.call("train", x=GOOD)["loss"] == 1.25
    before = model.get_weights()
    with pytest.raises(gradlower.GradlowerError):
        model.call("train", x=BAD)
    np.testing.assert_equal(model.get_weights(), before)
