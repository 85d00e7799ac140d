"""What keeps a differentiated WHILE quick: lists of one unchanging value, and partial unrolling."""

import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from control_programs import layer, repeat, steps_for, with_gradients
from oracle import exported
from runtimes import assert_close, interpreters, invoke
from stateful import assert_like_tensorflow, floats, named

import gradlower
from gradlower.backends.tflite.passes import partial_unrolling
from gradlower.passes.control import loops

X = floats(3, 4)


@pytest.fixture(autouse=True)
def every_loop_is_long(monkeypatch):
    monkeypatch.setattr(loops, "MAX_UNROLLED_STEPS", 0)
    monkeypatch.setattr(partial_unrolling, "LARGE_BUFFER_BYTES", 1)


def subgraphs_of(content):
    return schema.ModelT.InitFromPackedBuf(content, 0).subgraphs


def has_a_buffer_of(item_shape, content):
    shapes = (tuple(x.shape) for subgraph in subgraphs_of(content) for x in subgraph.tensors or ())
    return any(shape[1:] == item_shape and shape[0] > 1 for shape in shapes)


def training(w, loop, between=lambda: None):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loop(x)
        between()
        dx, dw = tape.gradient(y, [x, w])
        w.assign_sub(0.01 * dw)
        return y, dx

    return step


@pytest.mark.parametrize(
    "weights", [lambda w: w, lambda w: 0.5 * tf.transpose(w[:4])], ids=["read", "derived"]
)
@pytest.mark.parametrize("steps", [lambda x: 6, steps_for, lambda x: steps_for(x) - 4], ids=["6", "4", "0"])
def test_weights_are_kept_once(steps, weights):
    (w,) = named(w=floats(4, 4))
    step = training(
        w, lambda x: repeat(steps(x), lambda i, h: [layer(h, weights(w))], x, maximum_iterations=6)[0]
    )
    assert not has_a_buffer_of((4, 4), assert_like_tensorflow(step, [w], X))


def test_the_gradient_sees_the_weights_as_the_loop_did():
    (w,) = named(w=floats(4, 4))
    step = training(w, lambda x: repeat(4, lambda i, h: [layer(h, w)], x)[0], lambda: w.assign(-w))
    assert_like_tensorflow(step, [w], X)


@pytest.mark.parametrize("in_a_branch", [False, True])
def test_weights_that_the_loop_assigns_are_kept_for_each_step(in_a_branch):
    (w,) = named(w=floats(4, 4))

    def shrink():
        w.assign(0.7 * w)
        return 0

    def body(i, h):
        h = layer(h, w)
        tf.cond(i != 1, shrink, lambda: 0) if in_a_branch else shrink()
        return [h]

    content = assert_like_tensorflow(training(w, lambda x: repeat(4, body, x)[0]), [w], X)
    assert has_a_buffer_of((4, 4), content)


@pytest.mark.parametrize(("steps", "factor"), [(6, 6), (35, 7), (17, 1)])
def test_the_unroll_factor_divides_the_trip_count(steps, factor):
    def forward(x, w):
        return tf.scan(lambda h, row: layer(h, w) * row, tf.stack([x + i / steps for i in range(steps)]), x)

    step, arguments = with_gradients(forward), (floats(40, 4), floats(4, 4))
    content = gradlower.compile(exported(step, *arguments))
    expected = tf.function(step, autograph=False)(*map(tf.constant, arguments))
    for interpreter in interpreters(content):
        assert_close(invoke(interpreter, arguments), expected)
    codes = [code.builtinCode for code in schema.ModelT.InitFromPackedBuf(content, 0).operatorCodes]
    assert (
        sum(
            codes[op.opcodeIndex] == schema.BuiltinOperator.TANH
            for x in subgraphs_of(content)
            for op in x.operators
        )
        == factor
    )


@pytest.mark.parametrize("condition", ["data", "counter", "before the loop", "first step only"])
def test_a_differentiated_branch_in_the_body(condition):
    def forward(x, w):
        early = x[0, 0] > 0

        def body(i, h, is_first):
            tests = {"data": h[0, 0] > 0.5, "counter": i % 2 == 0, "before the loop": early}
            h = tf.cond(tests.get(condition, is_first), lambda: layer(h, w) - x, lambda: h * tf.sigmoid(w[0]))
            return h, tf.constant(False)

        return repeat(6, body, x, x[0, 1] > 0)[0]

    step, w = with_gradients(forward), floats(4, 4, seed=1)
    for interpreter in interpreters(gradlower.compile(exported(step, X, w))):
        for x in (X, -X):
            expected = tf.function(step, autograph=False)(tf.constant(x), tf.constant(w))
            assert_close(invoke(interpreter, (x, w)), expected)


def test_a_loop_in_a_branch_in_the_body():
    (w,) = named(w=floats(4, 4))

    def body(i, h):
        return [tf.cond(i % 2 == 0, lambda: layer(h, w), lambda: repeat(2, lambda _, y: [layer(y, w)], h)[0])]

    assert_like_tensorflow(training(w, lambda x: repeat(4, body, x)[0]), [w], X)
