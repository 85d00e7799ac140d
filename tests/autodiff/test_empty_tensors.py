"""Gradients of programs with tensors that have no elements, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import assert_close, interpreters, invoke

import gradlower

CASES = {
    "product over no terms": (lambda x: x @ tf.ones([0, 2]), [None, 0]),
    "product without rows": (lambda x: x @ tf.ones([1, 2, 3]), [1, 0, 2]),
    "square": (tf.square, [4, 0]),
    "product of two batches": (
        lambda x: tf.concat([x[:1], x[1:]], 0) @ tf.transpose(x, [0, 2, 1]),
        [None, 2, 0],
    ),
    "log softmax": (tf.nn.log_softmax, [2, 0]),
    "flattened": (lambda x: tf.reshape(x, [-1, 1]), [None, 0]),
    "-1 beside a 0": (
        lambda x: tf.concat([tf.raw_ops.Reshape(tensor=x, shape=[-1, 0]), x[:, 0]], 0),
        [2, 4, 0],
    ),
    "broadcast": (lambda x: tf.broadcast_to(x, [2, tf.shape(x)[0], 0]), [None, 0]),
    "concatenated": (lambda x: tf.concat([x, -x], 0), [None, 3, 0]),
}


@pytest.mark.parametrize(("function", "shape"), CASES.values(), ids=CASES)
def test_result_and_gradient(function, shape):
    x = tf.zeros([3 if size is None else size for size in shape])
    y = function(x).numpy()
    forward = exported(function, tf.TensorSpec(shape))
    for program, inputs, expected in ((forward, [x], y), (gradlower.grad(forward), [x, y], x)):
        arrays = list(map(np.asarray, inputs))
        assert_close(gradlower.run(program, arrays).values(), [expected])
        for interpreter in interpreters(gradlower.compile(program)):
            assert_close(invoke(interpreter, arrays), [expected])
