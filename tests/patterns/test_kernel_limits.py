"""Programs from TensorFlow that are past some kernel's limit, or whose sizes are known only at run time."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import assert_close, interpreters, invoke

import gradlower


def check(function, *specs, unknown=(2,)):
    """A spec is a shape of floats, (shape, dtype) or an array. Each None is tried at the `unknown` sizes."""
    random = np.random.default_rng(0)
    specs = [(spec, "float32") if isinstance(spec, list) else spec for spec in specs]
    source = exported(function, *(tf.TensorSpec(*x) if isinstance(x, tuple) else x for x in specs))
    runtimes = interpreters(gradlower.compile(source))
    for size in unknown:
        inputs = [
            random.uniform(-9, 9, [size if n is None else n for n in x[0]]).astype(x[1])
            if isinstance(x, tuple)
            else x
            for x in specs
        ]
        expected = [result.numpy() for result in tf.nest.flatten(function(*map(tf.constant, inputs)))]
        assert_close(gradlower.run(source, inputs).values(), expected, "interpreted")
        for runtime in runtimes:
            assert_close(invoke(runtime, inputs), expected, f"size {size}")


def gradient_of(function):
    def backward(x, *others):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sin(function(x, *others))
        return tf.convert_to_tensor(tape.gradient(y, x))

    return backward


def i64(numbers):
    return tf.constant(numbers, tf.int64)


RANK_8 = [None, 2, 3, 1, 2, 2, 3, 2]
AT_RANK_8 = {
    "unary": lambda x: tf.nn.leaky_relu(tf.tanh(x), 0.3),
    "binary": lambda x: x * tf.reduce_max(x, [5, 6], keepdims=True),
    "select": lambda x: tf.where(x > 0, x, x[..., :1]),
    "sum": lambda x: tf.reduce_sum(x, [0, 2, -3, 7]),
    "mean": lambda x: tf.reduce_mean(x, [1, 2], keepdims=True),
    "softmax": tf.nn.softmax,
    "transpose runs": lambda x: tf.transpose(x, [0, 5, 6, 3, 1, 2, 7, 4]),
    "transpose": tf.transpose,
    "concat": lambda x: tf.concat([x, -x], -2),
    "pad": lambda x: tf.pad(x, [[0, 0], [1, 0], [0, 0], [0, 0], [0, 0], [0, 0], [1, 1], [0, 2]]),
    "slice": lambda x: tf.slice(x, [0, 1, 1, 0, 0, 0, 0, 1], [-1, 1, 2, 1, -1, 2, 2, 1]),
    "strided slice": lambda x: x[:, 1, ::-2, ..., None, 1:, ::-1],
    "reverse": lambda x: tf.reverse(x, [0, 2]),
    "broadcast": lambda x: tf.broadcast_to(x[..., None], tf.concat([tf.shape(x), [2]], 0)),
    "matmul": lambda x: tf.matmul(x, tf.reduce_sum(x, 2, keepdims=True), adjoint_b=True),
    "tile gradient": gradient_of(lambda x: tf.tile(x[:, :, :, 0, 0, 0, 0], [2, 2, 1, 3]) / 9),
}


@pytest.mark.parametrize("name", AT_RANK_8)
def test_high_ranks(name):
    check(AT_RANK_8[name], RANK_8, unknown=(1, 3))


def test_a_broadcast_whose_axes_cannot_merge():
    x, y = np.arange(256, dtype=np.float32).reshape([2] * 8), np.float32(range(16)).reshape([1, 2] * 4)
    assert_close(invoke(interpreters(gradlower.compile(exported(tf.subtract, x, y)))[0], [x, y]), [x - y])


WITH_I64_OPERANDS = {
    "sum": lambda x: tf.reduce_sum(x, i64([-1])),
    "cumsum": lambda x: tf.raw_ops.Cumsum(x=x, axis=i64(-2)),
    "reshape": lambda x: tf.reshape(x, tf.roll(tf.shape(x, tf.int64), 1, 0)),
    "transpose": lambda x: tf.transpose(x, i64([2, 0, 1])),
    "slice": lambda x: tf.slice(x, i64([0, 1, 1]), i64([-1, 2, -1])),
    "strided slice": lambda x: tf.strided_slice(x, i64([0, 2]), i64([9, 0]), i64([1, -1])),
    "pad": lambda x: tf.pad(x, i64([[1, 0], [0, 2], [1, 1]])),
    "mirror pad": lambda x: tf.pad(x, i64([[0, 0], [0, 2], [1, 1]]), "REFLECT"),
    "tile": lambda x: tf.tile(x, i64([2, 1, 2])),
    "broadcast": lambda x: tf.broadcast_to(x[:, :1], tf.shape(x, tf.int64)),
    "reverse": lambda x: tf.reverse(x, i64([0, -1])),
    "gather": lambda x: tf.gather(x, i64([2, 0]), axis=i64(1)),
    "scatter": lambda x: tf.scatter_nd(i64([[1], [1], [0]]), x[0], i64([2, 4])),
    "roll": lambda x: tf.roll(x, i64(-1), i64(0)),
    "arg max": lambda x: tf.argmax(x, i64(1)),
}


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("name", WITH_I64_OPERANDS)
def test_i64_operands(name, dtype):
    check(WITH_I64_OPERANDS[name], ([None, 3, 4], dtype), unknown=(1, 3))


@pytest.mark.parametrize("dtype", ["float16", "int8", "int16", "int32", "int64"])
def test_element_types(dtype):
    def arithmetic(x, y):
        mixed = tf.where(x > y, x * y, tf.abs(x) - tf.sign(y))
        return mixed, tf.reduce_sum(x, 0), tf.reduce_max(y, 1), tf.cumsum(x), tf.pad(x, [[1, 0], [0, 1]])

    check(arithmetic, ([2, 3], dtype), ([2, 3], dtype))


ALONG_AN_UNKNOWN_AXIS = {
    "last": lambda x: x[-1],
    "tail": lambda x: x[1:],
    "head": lambda x: x[:-1, 1],
    "every other": lambda x: x[::-2],
    "mirror": lambda x: tf.pad(x, [[2, 1], [0, 1]], "REFLECT"),
    "concat": lambda x: tf.concat([x, 2 * x], 0),
    "split": lambda x: tf.split(x, [1, -1])[1],
    "product": lambda x: tf.reduce_prod(x / 4, 0),
    "space to batch": lambda x: tf.space_to_batch(x[None], [3], [[1, 2]]),
    "batch to space": lambda x: tf.batch_to_space(tf.stack([x, -x]), [2], [[1, 0]]),
}


@pytest.mark.parametrize("name", ALONG_AN_UNKNOWN_AXIS)
def test_gradients_along_an_unknown_axis(name):
    check(gradient_of(ALONG_AN_UNKNOWN_AXIS[name]), [None, 2], unknown=(3, 6))


AT_A_RUN_TIME_INDEX = {
    "row": lambda x, t: x[t],
    "step": lambda x, t: x[:, t, :],
    "two": lambda x, t: x[..., t, None, t],
    "with a range": lambda x, t: x[1:, t, ::2],
    "window": lambda x, t: x[:, t : t + 1, None],
    "prefix": lambda x, t: x[..., :t],
}


@pytest.mark.parametrize("index", [1, -2])
@pytest.mark.parametrize("name", AT_A_RUN_TIME_INDEX)
def test_subscripts_computed_at_run_time(name, index):
    function = AT_A_RUN_TIME_INDEX[name]
    check(lambda x, t: (function(x, t), gradient_of(function)(x, t)), [None, 3, 4], np.array(index, "i4"))


@pytest.mark.parametrize("sizes", [(3, 3), (1, 3), (3, 1), (1, 1)])
def test_unknown_sizes_may_broadcast(sizes):
    def both(x, y):
        return gradient_of(tf.multiply)(x, y), gradient_of(lambda y, x: x - y)(y, x)

    x, y = (np.linspace(-1, 2, 2 * n * n, dtype=np.float32).reshape(n, 2, n) for n in sizes)
    spec = tf.TensorSpec([None, 2, None])
    for runtime in interpreters(gradlower.compile(exported(both, spec, spec))):
        assert_close(invoke(runtime, [x, y]), both(tf.constant(x), tf.constant(y)))


WITH_NO_ELEMENTS = {
    "concat": lambda x: tf.concat([x[:, :0], x], 1),
    "sum": lambda x: tf.reduce_sum(x[:, :0], 1),
    "product": lambda x: tf.reduce_prod(x[:, 2:1], 1),
    "matmul": lambda x: tf.matmul(x[:, :0], x[:, :0], transpose_b=True),
    "pad": lambda x: tf.pad(x[:, :0], [[0, 0], [1, 1]]),
    "slice gradient": gradient_of(lambda x: x[:, 2:1]),
    "split gradient": gradient_of(lambda x: tf.split(x, [0, 3], 1)[1]),
    "segments": lambda x: tf.math.unsorted_segment_sum(x[:0], tf.zeros([0], tf.int32), 2),
}


@pytest.mark.parametrize("name", WITH_NO_ELEMENTS)
def test_empty_tensors(name):
    check(WITH_NO_ELEMENTS[name], [2, 3])


@pytest.mark.parametrize("is_used", [True, False])
def test_check_numerics_stops_the_run(is_used):
    def square(x):
        checked = tf.debugging.check_numerics(x * x, "loss")
        return checked if is_used else x * x

    source = exported(square, tf.TensorSpec([2]))
    for bad in (np.nan, 1e30):
        x = np.float32([1, bad])
        with pytest.raises(gradlower.GradlowerError, match="loss: the tensor holds"):
            gradlower.run(source, [x])
        for runtime in interpreters(gradlower.compile(source)):
            with pytest.raises(RuntimeError, match=r"(?i)gather"):
                invoke(runtime, [x])


def test_assertions_hold_in_the_interpreter_and_are_not_compiled():
    def loss(logits):
        tf.debugging.assert_less(logits, 10.0)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.argmin(logits, -1), logits)

    check(loss, [None, 3, 4], unknown=(1, 3))
    with pytest.raises(gradlower.GradlowerError, match="its condition is false"):
        gradlower.run(exported(loss, tf.TensorSpec([None, 2])), [np.float32([[1, 11]])])
