"""Loops, branches, lists and optionals against TensorFlow: interpreted, unrolled, and left as WHILE."""

from functools import cache

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from control_programs import DIFFERENTIABLE, FORWARD_ONLY, growing_tensor, layer, repeat, with_gradients
from oracle import exported
from runtimes import assert_close, interpreters, invoke
from tflite_files import op_names

import gradlower
from gradlower.backends.tflite.passes import partial_unrolling, rotation
from gradlower.passes.control import inliner, loops

PROGRAMS = {f.__name__: with_gradients(f) for f in DIFFERENTIABLE} | {f.__name__: f for f in FORWARD_ONLY}


def inputs(batch, signs):
    """The signs of x[0, 0] and x[0, 1] pick the branches and the number of steps."""
    random = np.random.default_rng(batch)
    x, w = (random.uniform(-1, 1, shape).astype(np.float32) for shape in ((batch, 4), (4, 4)))
    x[0, :2] = np.abs(x[0, :2]) * signs
    return x, w


@cache
def traced(name, batch):
    """The program's text, and some inputs with TensorFlow's results."""
    specs = tf.TensorSpec([batch, 4]), tf.TensorSpec([4, 4])
    concrete = tf.function(PROGRAMS[name], autograph=False).get_concrete_function(*specs)
    runs = [inputs(batch or size, signs) for size, signs in ((3, (1, 1)), (1, (-1, -1)), (5, (1, -1)))]
    return tf.mlir.experimental.convert_function(concrete), [
        (x, concrete(*map(tf.constant, x))) for x in runs
    ]


def ops_of(content):
    codes = {code.builtinCode for code in schema.ModelT.InitFromPackedBuf(content, 0).operatorCodes}
    return {name for name, code in vars(schema.BuiltinOperator).items() if code in codes}


def check(content, runs):
    for interpreter in (*interpreters(content), *interpreters(content, num_threads=2)):
        for arguments, expected in runs:
            assert_close(invoke(interpreter, arguments), expected)


@pytest.mark.parametrize("name", PROGRAMS)
def test_interpreter(name):
    text, runs = traced(name, None)
    for arguments, expected in runs:
        assert_close(gradlower.run(text, arguments).values(), expected)


@pytest.mark.parametrize("name", PROGRAMS)
def test_litert_without_unrolling(name, monkeypatch):
    monkeypatch.setattr(loops, "MAX_UNROLLED_STEPS", 0)
    text, runs = traced(name, None)
    check(gradlower.compile(text), runs)


@pytest.mark.parametrize("name", [f.__name__ for f in DIFFERENTIABLE])
def test_litert_with_fixed_sizes_and_partial_unrolling(name, monkeypatch):
    monkeypatch.setattr(loops, "MAX_UNROLLED_STEPS", 0)
    monkeypatch.setattr(partial_unrolling, "LARGE_BUFFER_BYTES", 1)
    monkeypatch.setattr(rotation, "LARGE_TENSOR_BYTES", 8)
    text, runs = traced(name, 3)
    check(gradlower.compile(text), runs)


@pytest.mark.parametrize("name", ["counted", "scan_over_rows", "nested", "branch_in_a_loop", "filled_array"])
def test_short_loops_unroll_and_their_lists_vanish(name):
    text, runs = traced(name, 3)
    check(content := gradlower.compile(text), runs)
    assert not {"WHILE", "DYNAMIC_UPDATE_SLICE"} & ops_of(content)


@pytest.mark.parametrize("name", ["nested", "nested_and_bounded"])
def test_an_unrolled_loop_inside_one_that_stays(name, monkeypatch):
    monkeypatch.setattr(loops, "MAX_UNROLLED_STEPS", 2)
    text, runs = traced(name, None)
    check(gradlower.compile(text), runs)


def test_a_long_loop_stays_small():
    def forward(x, w):
        return repeat(1000, lambda i, h: [h + 0.001 * layer(h, w)], x)[0]

    step, arguments = with_gradients(forward), inputs(3, (1, 1))
    content = gradlower.compile(exported(step, *arguments))
    check(content, [(arguments, tf.function(step, autograph=False)(*map(tf.constant, arguments)))])
    assert "WHILE" in ops_of(content)
    assert len(content) < 20_000


def test_inputs_whose_batch_sizes_are_equal_only_at_run_time(monkeypatch):
    def step(xs, h, w, dy):
        with tf.GradientTape() as tape:
            tape.watch([xs, h, w])
            y = tf.scan(lambda h, x: layer(h, w) + x, xs, h)
        return tape.gradient(y, [xs, h, w], dy)

    monkeypatch.setattr(loops, "MAX_UNROLLED_STEPS", 0)
    specs = map(tf.TensorSpec, ([3, None, 4], [None, 4], [4, 4], [3, None, 4]))
    x, w = inputs(2, (1, 1))
    arguments = np.stack([x, -x, x * x]), x, w, np.stack([x, x, -x])
    check(gradlower.compile(exported(step, *specs)), [(arguments, step(*map(tf.constant, arguments)))])


@pytest.mark.parametrize(("steps", "masks"), [(5, False), (None, True)])
def test_recurrent_layers(steps, masks):
    """With an unknown number of steps, the loops stay."""
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    first = (
        layers.LSTM(3, return_sequences=True)
        if masks
        else layers.Bidirectional(layers.SimpleRNN(3, return_sequences=True))
    )
    model = tf.keras.Sequential([layers.Input((steps, 2)), *[layers.Masking()] * masks, first, layers.GRU(2)])

    def step(x, *weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            loss = tf.reduce_sum(model.stateless_call(weights, model.non_trainable_variables, x)[0] ** 2)
        return loss, *tape.gradient(loss, weights)

    weights, random = [x.numpy() for x in model.trainable_variables], np.random.default_rng(0)
    xs = [random.normal(size=(batch, steps or batch + 2, 2)).astype(np.float32) for batch in (3, 1)]
    xs[0][0, -2:] = 0
    content = gradlower.compile(exported(step, tf.TensorSpec([None, steps, 2]), *weights))
    check(content, [((x, *weights), step(*map(tf.constant, (x, *weights)))) for x in xs])
    assert ("WHILE" in ops_of(content)) == (steps is None)


def unbounded(x, w):
    return tf.while_loop(lambda h: tf.reduce_sum(h) < 9, lambda h: [h * h + 1], [x])[0]


def ragged(x, w):
    return growing_tensor(x, w)[0] ** 2


@pytest.mark.parametrize(
    ("forward", "message"),
    [(unbounded, r"(?s)length of a list has no bound.*maximum_iterations"), (ragged, "may differ in shape")],
)
def test_lists_that_fit_no_buffer(forward, message):
    with pytest.raises(gradlower.GradlowerError, match=message):
        gradlower.compile(exported(with_gradients(forward), *inputs(3, (1, 1))))


@pytest.mark.parametrize("corner", [(1, 0), (-1, 1), (5, 5)])
def test_an_update_moves_to_fit_as_on_litert(corner):
    text = """
    func.func @f(%x: tensor<3x3xf32>, %new: tensor<1x2xf32>, %at: tensor<2xi32>) -> tensor<3x3xf32> {
      %y = "tf.XlaDynamicUpdateSlice"(%x, %new, %at)
        : (tensor<3x3xf32>, tensor<1x2xf32>, tensor<2xi32>) -> tensor<3x3xf32>
      return %y : tensor<3x3xf32>
    }"""
    arguments = np.zeros((3, 3), np.float32), np.float32([[1, 2]]), np.int32(corner)
    check(gradlower.compile(text), [(arguments, list(gradlower.run(text, arguments).values()))])


@pytest.mark.parametrize("size", [4, None])
def test_a_write_outside_a_list_fails(size):
    def write(x, index):
        items = tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=tf.zeros([0], tf.int32))
        items = tf.raw_ops.TensorListSetItem(input_handle=items, index=index, item=9.0)
        return tf.raw_ops.TensorListStack(input_handle=items, element_shape=-1, element_dtype=tf.float32)

    content = gradlower.compile(exported(write, tf.TensorSpec([size]), tf.TensorSpec([], tf.int32)))
    x = np.zeros(4, np.float32)
    check(content, [((x, np.int32(3)), [np.float32([0, 0, 0, 9])])])
    for index in (-1, 4):
        for interpreter in interpreters(content):
            with pytest.raises(RuntimeError, match="GATHER"):
                invoke(interpreter, (x, np.int32(index)))


@pytest.mark.parametrize("access", ["read", "write", "gather"])
def test_an_index_beyond_the_length_fails_though_the_buffer_is_longer(access):
    def use(length, index):
        items = tf.TensorArray(tf.float32, tf.minimum(length, 5), element_shape=[]).write(0, 7.0)
        if access == "write":
            return items.write(index, 9.0).read(0)
        return items.read(index) if access == "read" else items.gather([index])[0]

    content = gradlower.compile(exported(use, *[tf.TensorSpec([], tf.int32)] * 2))
    check(content, [((np.int32(3), np.int32(2)), [np.float32(7 if access == "write" else 0)])])
    for interpreter in interpreters(content):
        with pytest.raises(RuntimeError, match="GATHER"):
            invoke(interpreter, (np.int32(3), np.int32(3)))


def test_a_loop_that_unrolls_and_its_gradient_that_does_not(monkeypatch):
    def forward(x, w):
        branches = lambda h: [lambda: layer(h, w), lambda: h * w[0], lambda: tf.exp(h @ w / 9)]  # noqa: E731
        return repeat(4, lambda i, h: [tf.switch_case(i % 3, branches(h))], x)[0]

    step, arguments = with_gradients(forward), inputs(3, (1, 1))
    text, expected = (
        exported(step, *arguments),
        tf.function(step, autograph=False)(*map(tf.constant, arguments)),
    )
    for most_ops, loops_left in [(0, 2), (15, 1)]:
        monkeypatch.setattr(loops, "MAX_UNROLLED_OPS", most_ops)
        check(content := gradlower.compile(text), [(arguments, expected)])
        assert op_names(content).count("WHILE") == loops_left


@pytest.mark.parametrize(("steps", "most_ops"), [(1000, 6000), (60, 100)])
def test_a_loop_that_stays_is_not_unrolled_first(steps, most_ops, monkeypatch):
    def forward(x, w):
        return repeat(steps, lambda i, h: [layer(h, w)], x)[0]

    copied, copy = [], inliner._copy
    monkeypatch.setattr(inliner, "_copy", lambda op, operands: copied.append(op.name) or copy(op, operands))
    monkeypatch.setattr(loops, "MAX_UNROLLED_OPS", most_ops)
    assert "WHILE" in ops_of(gradlower.compile(exported(forward, *inputs(3, (1, 1)))))
    assert 0 < copied.count("tf.Tanh") < 10
