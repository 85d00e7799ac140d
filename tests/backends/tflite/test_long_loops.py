"""What keeps a differentiated WHILE quick: lists of one unchanging value, replays, chunks and unrolling."""

import micro
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from control_programs import layer, repeat, steps_for, with_gradients
from oracle import exported
from runtimes import assert_close, interpreters, invoke
from stateful import assert_like_tensorflow, floats, named
from tensorflow.compiler.tf2xla.python.xla import dynamic_update_slice as update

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


@pytest.mark.parametrize(("steps", "copies"), [(6, 6), (36, 6), (17, 9)])
def test_a_loop_for_the_remainder_is_left_only_without_a_good_divisor(steps, copies):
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
        == 2 * copies  # The gradient replays each step.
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


@pytest.fixture
def deep_nests(monkeypatch):
    """A few steps then cross the edges of chunks on several levels."""
    monkeypatch.setattr(partial_unrolling, "LITERT", partial_unrolling.Tuning(3, 2, copies_invariants=False))
    monkeypatch.setattr(partial_unrolling, "MICRO", partial_unrolling.Tuning(1, 3, copies_invariants=True))
    monkeypatch.setattr(partial_unrolling, "_GUESSED_TRIPS", 12)


def there_and_back(x, w):
    there = tf.scan(lambda h, row: layer(h[None], w)[0] + row, x, tf.ones(4))
    return tf.scan(lambda h, row: tf.sin(h) * row, there, reverse=True)


def until_the_data_say(x, w):
    def body(i, h, array):
        return i + 1, layer(h, w), array.write(i, h[0] * x[i])

    array = tf.TensorArray(tf.float32, 14, element_shape=[4])
    goes_on = lambda i, *_: x[i, 0] < 5  # noqa: E731
    return tf.while_loop(goes_on, body, (0, x[:1], array), maximum_iterations=13)[2].stack()


def check_on_litert(content, step, runs):
    for interpreter in interpreters(content):
        for arguments in runs:
            assert_close(invoke(interpreter, arguments), step(*map(tf.constant, arguments)))


def along_the_rows(x, w):
    goes_on = lambda i, h: (i < tf.shape(x)[0]) & (h[0, 0] < 5)  # noqa: E731
    return tf.while_loop(goes_on, lambda i, h: (i + 1, layer(h, w) + x[i]), (0, x[:1]))[1:]


@pytest.mark.parametrize(
    "function",
    [along_the_rows, with_gradients(lambda x, w: along_the_rows(x, w)[0])],
    ids=["alone", "gradient"],
)
def test_no_condition_uses_a_large_tensor(function, deep_nests):
    step, w = tf.function(function, reduce_retracing=True, autograph=False), floats(4, 4)
    content = gradlower.compile(exported(function, tf.TensorSpec([None, 4]), w))
    runs = [(np.where(np.arange(9)[:, None] == end, np.float32(9), floats(9, 4)), w) for end in (0, 4, 8, 9)]
    check_on_litert(content, step, runs)
    graphs = subgraphs_of(content)
    options = (op.builtinOptions for graph in graphs for op in graph.operators or ())
    conditions = [graphs[x.condSubgraphIndex] for x in options if isinstance(x, schema.WhileOptionsT)]
    used = [graph.tensors[at] for graph in conditions for op in graph.operators for at in op.inputs]
    assert used and all(x.shapeSignature is None or -1 not in x.shapeSignature for x in used)


def test_chunks_at_an_unknown_length(deep_nests):
    step = tf.function(with_gradients(there_and_back), reduce_retracing=True, autograph=False)
    content = gradlower.compile(exported(step.python_function, tf.TensorSpec([None, 4]), floats(4, 4)))
    check_on_litert(content, step, [(floats(n, 4), floats(4, 4)) for n in (13, 1, 2, 3, 6, 29)])
    assert len(subgraphs_of(content)) > 16


@pytest.mark.parametrize("forward", [there_and_back, until_the_data_say])
def test_chunks_at_a_known_length(forward, deep_nests):
    step, w = tf.function(with_gradients(forward), autograph=False), floats(4, 4)
    # A 9 ends the loop that looks at the data.
    runs = [(np.where(np.arange(17)[:, None] == end, np.float32(9), floats(17, 4)), w) for end in (0, 7, 16)]
    text = exported(step.python_function, *runs[0])
    check_on_litert(gradlower.compile(text), step, runs)
    content = gradlower.compile(text, target="micro")
    assert len(subgraphs_of(content)) > 8
    for arguments in runs:
        assert_close(micro.run(content, arguments), step(*map(tf.constant, arguments)))


@pytest.mark.parametrize("target", ["litert", "micro"])
def test_a_corner_outside_the_buffer_still_moves_to_fit(target, deep_nests):
    def step(x):
        write = lambda i, y: [update(y, tf.fill([1, 4], tf.cast(i, tf.float32)), tf.stack([i - 4, 0]))]  # noqa: E731
        return repeat(20, write, x)

    x = floats(9, 4)
    expected = [np.float32([4, 5, 6, 7, 8, 9, 10, 11, 19])[:, None].repeat(4, 1)]
    content = gradlower.compile(exported(step, x), target=target)
    assert len(subgraphs_of(content)) > 3
    for found in (
        [micro.run(content, [x])] if target == "micro" else [invoke(y, [x]) for y in interpreters(content)]
    ):
        assert_close(found, expected)


def gated(h, row, w):
    gate = tf.sigmoid(h @ w + row)
    return gate * tf.tanh(h) + (1 - gate) * row


def buffers_in_first_loop(content, shape):
    graph = subgraphs_of(content)[0]
    loop = next(x for x in graph.operators if isinstance(x.builtinOptions, schema.WhileOptionsT))
    return sum(tuple(graph.tensors[at].shape) == shape for at in loop.outputs)


@pytest.mark.parametrize(
    ("width", "target", "buffers"), [(4, "litert", 2), (4, "micro", 2), (200, "litert", 5)]
)
def test_a_gradient_replays_the_steps_unless_their_weights_are_large(width, target, buffers):
    def forward(x, w):
        return repeat(7, lambda i, h: [gated(h, tf.gather(x, i), w)], tf.ones([1, width]))[0]

    def step(x, w):
        with tf.GradientTape() as tape:
            tape.watch(w)
            y = forward(x, w)
        return [y, tape.gradient(y, w)]

    arguments = floats(7, 1, width), (floats(width, width) - 0.55) / np.float32(width**0.5)
    content = gradlower.compile(exported(step, *arguments), target=target)
    # The inputs are one, and the states another.
    assert buffers_in_first_loop(content, (7, 1, width)) == buffers
    if target == "micro":
        assert_close(micro.run(content, arguments), step(*map(tf.constant, arguments)))
    else:
        check_on_litert(content, step, [arguments])


def test_rows_that_a_loop_never_wrote_are_not_replayed():
    def step(x):
        def write(i, h, states, images):
            return i + 1, h + x, states.write(i, h), images.write(i, tf.cos(h))

        arrays = [tf.TensorArray(tf.float32, 7, element_shape=[4]) for _ in range(2)]
        *_, states, images = tf.while_loop(lambda i, *_: i < 5, write, (0, x, *arrays))
        states, images = states.stack(), images.stack()
        return repeat(7, lambda i, y: [y + tf.gather(states, i) + tf.gather(images, i)], x)

    check_on_litert(gradlower.compile(exported(step, floats(4))), step, [(floats(4),)])
