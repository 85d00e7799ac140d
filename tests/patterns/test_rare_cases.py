"""Types, attributes and sizes that the samples do not draw, against TensorFlow's kernels."""

import numpy as np
import pytest
import tensorflow as tf
from runtimes import interpreters, invoke

import gradlower

raw = tf.raw_ops
FINE = np.array([1.0009, -1.007, 1 + 1.9 * 2**-23, np.nan, np.inf])
CASES = {
    "mean of large integers": (lambda x: tf.reduce_mean(x, 0), np.full(4, 2**30, np.int32)),
    "more classes than a u8 counts": (lambda x: tf.one_hot(x, 300), np.uint8([3, 255])),
    "truncate to f16": (lambda x: raw.Cast(x=x, DstT=tf.half, Truncate=True), np.float32(FINE)),
    "truncate to bf16": (lambda x: raw.Cast(x=x, DstT=tf.bfloat16, Truncate=True), np.float32(FINE)),
    "truncate to f32": (lambda x: raw.Cast(x=x, DstT=tf.float32, Truncate=True), FINE),
    "truncate to c64": (lambda x: raw.Cast(x=x, DstT=tf.complex64, Truncate=True), FINE[:3] * (1 + 1j)),
}


def exported(function, *specs):
    return tf.mlir.experimental.convert_function(tf.function(function).get_concrete_function(*specs))


@pytest.mark.parametrize(("function", "x"), CASES.values(), ids=CASES)
def test_the_interpreter_is_exact(function, x):
    (found,) = gradlower.run(exported(function, tf.TensorSpec.from_tensor(tf.constant(x))), [x]).values()
    np.testing.assert_array_equal(found.astype(complex), function(x).numpy().astype(complex))


def test_logits_of_unknown_width_may_have_one_column():
    def loss(logits, labels):
        return raw.SoftmaxCrossEntropyWithLogits(features=logits, labels=labels)[0]

    inputs = [np.ones((2, 1), np.float32), np.full((2, 3), 1 / 3, np.float32)]
    lowered = gradlower.lower(exported(loss, tf.TensorSpec([2, None]), tf.TensorSpec([2, 3])))
    (found,) = gradlower.run(lowered, inputs).values()
    np.testing.assert_allclose(found, loss(*inputs), rtol=1e-6)


def test_the_interpreter_measures_a_variable_whose_handle_has_lost_its_type():
    text = """
    !h = tensor<!tf_type.resource>
    func.func @main(%x: tensor<2x3xf32>) -> tensor<?xi32> {
      %v = "tf.VarHandleOp"() <{shared_name = "v"}> : () -> !h
      "tf.AssignVariableOp"(%v, %x) : (!h, tensor<2x3xf32>) -> ()
      %shape = "tf.VariableShape"(%v) : (!h) -> tensor<?xi32>
      return %shape : tensor<?xi32>
    }"""
    (shape,) = gradlower.run(text, [np.zeros((2, 3), np.float32)]).values()
    assert shape.tolist() == [2, 3]


FLOATS = [tf.half, tf.bfloat16, tf.float32, tf.float64]


@pytest.mark.parametrize("source", FLOATS, ids=repr)
def test_truncating_casts_are_exact_on_litert(source):
    def casts(x):
        x = tf.cast(x, source)
        return [tf.cast(raw.Cast(x=x, DstT=type, Truncate=True), tf.float64) for type in (*FLOATS, tf.int8)]

    x = np.concatenate([FINE[:3], np.random.default_rng(0).uniform(-99, 99, 99), [1e-3, 0]])
    text, expected = exported(casts, tf.TensorSpec([None], tf.float64)), casts(x)
    results = [invoke(interpreter, [x]) for interpreter in interpreters(gradlower.compile(text))]
    for found in (*results, list(gradlower.run(text, [x]).values())):
        np.testing.assert_array_equal(found, expected)
