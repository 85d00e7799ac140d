"""Calls that some supported runtime gets wrong if it takes them as they are. See also `make test-oldest`."""

import micro
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from oracle import exported
from runtimes import assert_close, interpreters, invoke

import gradlower
from gradlower.dialects import row_named
from gradlower.samples.draw import Sample

NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items()}


def numbers(*shape, dtype="float32"):
    return np.random.default_rng(len(shape)).uniform(1, 9, shape).astype(dtype)


def check(function, *inputs, targets=("litert", "micro")):
    source = exported(function, *inputs)
    expected = [result.numpy() for result in tf.nest.flatten(function(*map(tf.constant, inputs)))]
    for runtime in interpreters(gradlower.compile(source)) if "litert" in targets else ():
        assert_close(invoke(runtime, inputs), expected)
    if "micro" in targets:
        assert_close(micro.run(gradlower.compile(source, target="micro"), inputs, 16 << 20), expected)


def versions(function, *inputs, target="litert"):
    model = schema.ModelT.InitFromPackedBuf(gradlower.compile(exported(function, *inputs), target=target), 0)
    return {NAMES[code.builtinCode]: code.version for code in model.operatorCodes}


@pytest.mark.parametrize(("left", "right"), [([2], [1]), ([2], []), ([2, 1], [1, 3])])
def test_an_adjoint_with_a_broadcast_batch(left, right):
    check(lambda x, y: tf.matmul(x, y, adjoint_a=True), numbers(*left, 4, 5), numbers(*right, 4, 6))


@pytest.mark.parametrize("rank", [5, 6])
def test_broadcasts_above_rank_4(rank):
    def pointwise(x, y):
        chosen = tf.where((x > y) | ((x <= 3) & tf.not_equal(x, y)), x / y, tf.maximum(x, y))
        return chosen, x // y, x % y, tf.math.squared_difference(x, y), (x / 9) ** y

    check(pointwise, numbers(*[2, 2, 1, 2, 1, 2][-rank:]), numbers(3, 1, 3, 1))


def test_micro_reduces_two_axes_at_once():
    def reductions(x):
        return (
            tf.reduce_sum(x, [0, 1, 3]),
            tf.reduce_mean(x, [0, 1, 2]),
            tf.reduce_max(x),
            tf.reduce_all(x > 2, 1),
        )

    check(reductions, numbers(2, 3, 4, 5))
    content = gradlower.compile(exported(reductions, numbers(2, 3, 4, 5)), target="micro")
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    (graph,) = model.subgraphs
    reducing = [op for op in graph.operators if isinstance(op.builtinOptions, schema.ReducerOptionsT)]
    assert reducing and all(np.prod(graph.tensors[op.inputs[1]].shape) <= 2 for op in reducing)
    assert "REDUCE_ALL" not in {NAMES[code.builtinCode] for code in model.operatorCodes}


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
@pytest.mark.parametrize("block", [(1, 4, 3), (2, 2, 3), (5, 1, 2), (5, 4, 3)])
def test_micro_writes_a_block_by_lookups(block, dtype):
    x, update = (numbers(5, 4, 3) // 5 * 3).astype(dtype), (numbers(*block) // 3).astype(dtype)
    program = Sample(x, update, np.int32([0, 0, 0])).program(row_named("tf.XlaDynamicUpdateSlice"))
    text, content = gradlower.to_text(program), gradlower.compile(program, target="micro")
    codes = schema.ModelT.InitFromPackedBuf(content, 0).operatorCodes
    assert "DYNAMIC_UPDATE_SLICE" not in {NAMES[code.builtinCode] for code in codes}
    for corner in np.int32([[0, 0, 0], [3, 1, 1], [9, -2, 7]]):
        inputs = [x, update, corner]
        assert_close(micro.run(content, inputs), gradlower.run(text, inputs).values())


def test_the_gradient_of_a_loop_with_lists():
    def step(xs, w):
        with tf.GradientTape() as tape:
            tape.watch(w)
            loss = tf.reduce_sum(tf.scan(lambda state, x: tf.tanh(state @ w + x), xs, tf.zeros([2, 3])))
        return loss, tape.gradient(loss, w)

    check(step, numbers(70, 2, 3) / 9, numbers(3, 3) / 30)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int16", "uint32", "bool"])
def test_moving_rare_element_types(dtype):
    def moves(x, mask):
        return tf.transpose(x), x[1:, ::2], tf.where(mask, x, x[:1]), tf.tile(x, [2, 2])

    x = (numbers(2, 3) // 3).astype(dtype)
    check(moves, x, numbers(2, 3) > 4, targets=["litert"])


def test_bools_on_their_way_through_integers():
    check(
        lambda x: (tf.pad(x, [[1, 0]]), x[::-1], tf.cast(tf.cast(x, tf.float32) * 3, tf.bool)), numbers(7) > 4
    )


@pytest.mark.parametrize(
    ("function", "x", "builtin", "version"),
    [
        (lambda x: x + x[:1], numbers(2, 3), "ADD", 1),
        (lambda x: x + x[:1], numbers(2, 3, dtype="int64"), "ADD", 4),
        (lambda x: x - x[:1], numbers(2, 2, 2, 2, 2), "SUB", 3),
        (lambda x: x - tf.exp(x), numbers(2, 2, 2, 2, 2), "SUB", 1),
        (tf.transpose, numbers(2, 2, 2, 2, 2, 2), "TRANSPOSE", 6),
        (lambda x: tf.cast(x, tf.float16), numbers(2), "CAST", 5),
        (lambda x: tf.broadcast_to(x, [2, 2]), numbers(2, dtype="int32"), "BROADCAST_TO", 2),
        (lambda x: tf.gather(x, x, batch_dims=1), numbers(2, 9, dtype="int32"), "GATHER", 5),
        (lambda x: tf.image.resize(x, [4, 4]), numbers(1, 2, 2, 1), "RESIZE_BILINEAR", 3),
        (lambda x: tf.nn.conv2d(x, numbers(2, 2, 2, 2), 1, "SAME"), numbers(1, 3, 3, 2), "CONV_2D", 1),
        (lambda x: tf.nn.conv2d(x, numbers(2, 2, 1, 2), 1, "SAME"), numbers(1, 3, 3, 2), "CONV_2D", 6),
    ],
)
def test_operator_versions(function, x, builtin, version):
    assert versions(function, x)[builtin] == version


def test_sines_of_large_numbers():
    check(lambda x: (tf.sin(x), tf.cos(x)), np.float32([[1, 3e7, 1e8], [1.7e9, -4e12, 1e30]]))


def test_a_reciprocal_root_of_zero():
    check(
        lambda x: (tf.minimum(tf.math.rsqrt(x), 5), tf.minimum(1 / tf.sqrt(x), 5)), np.float32([0, 4, 1e-30])
    )


def test_extremes_keep_nan():
    x = numbers(4, 40)
    x[0, 0] = x[1, 17] = x[2, 39] = np.nan
    check(lambda x: (tf.reduce_max(x, 1), tf.reduce_min(x, 0, keepdims=True), tf.reduce_max(x)), x)


def test_a_mask_that_selects_nothing():
    def step(x, mask, w):
        with tf.GradientTape() as tape:
            tape.watch(w)
            rows = tf.boolean_mask(x, mask)
            loss = (
                tf.reduce_sum(tf.tanh(rows @ w / 99)) + tf.reduce_sum(tf.tensordot(rows, rows, [2, 2])) / 99
            )
        return loss, tape.gradient(loss, w)

    x, w = numbers(4, 2, 3), numbers(3, 5)
    for runtime in interpreters(gradlower.compile(exported(step, x, np.ones(4, bool), w))):
        for mask in np.array([[0, 0, 0, 0], [1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], bool):
            assert_close(invoke(runtime, [x, mask, w]), step(x, mask, tf.constant(w)))


FAR = 40_000


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.conv2d(x, numbers(1, 2, 2, 3), [1, FAR], "VALID"),
        lambda x: tf.nn.conv2d(x, numbers(1, 2, 2, 3), 1, "VALID", dilations=[1, FAR])[:, :, :9],
        lambda x: tf.nn.conv2d_transpose(
            x[:, :, :2], numbers(1, 2, 1, 2), [1, 1, FAR + 2, 1], [1, FAR], "VALID"
        ),
        lambda x: tf.nn.max_pool2d(x, [1, 2], [1, FAR], "VALID"),
    ],
    ids=["stride", "dilation", "transposed", "pool"],
)
def test_steps_beyond_16_bits(function):
    check(function, numbers(1, 1, FAR + 20, 2))


def test_micro_refuses_an_input_that_it_cannot_allocate():
    source = exported(lambda x, name: -x, tf.TensorSpec([2]), tf.TensorSpec([], tf.string))
    with pytest.raises(gradlower.LoweringError, match="cannot allocate even if it is unused"):
        gradlower.compile(source, target="micro")
