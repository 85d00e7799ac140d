"""Whole programs through `grad`: broadcasting, control flow, second derivatives, and what it refuses."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import assert_close, interpreters, invoke

import gradlower
from gradlower.autodiff import numerical
from gradlower.dialects.functions import entry_point
from gradlower.passes.compilation import Options


def floats(*shapes):
    random = np.random.default_rng(3)
    return [random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]


def pulled_back(function):
    """TensorFlow's own backward function, with the signature that `grad` gives."""

    def backward(*arguments):
        *inputs, upstream = map(tf.convert_to_tensor, arguments)
        wanted = [x for x in inputs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(wanted)
            result = function(*inputs)
        gradients = tape.gradient(result, wanted, upstream, unconnected_gradients="zero")
        return list(map(tf.convert_to_tensor, gradients))

    return backward


def assert_matches_tensorflow(function, *runs, specs=None, on_litert=True):
    text = gradlower.to_text(gradlower.grad(exported(function, *(specs or runs[0]))))
    runtimes = interpreters(gradlower.compile(text)) if on_litert else []
    for inputs in runs:
        arguments = [*inputs, *floats(function(*map(tf.constant, inputs)).shape)]
        expected = pulled_back(function)(*arguments)
        assert_close(gradlower.run(text, arguments).values(), expected, "run")
        for runtime in runtimes:
            assert_close(invoke(runtime, arguments), expected, "LiteRT")


def assert_is_derivative(program, inputs):
    """Along one random direction for each input, which is far quicker than the checker's Jacobians."""
    module, random = gradlower.load(program), np.random.default_rng(0)
    name, point = entry_point(module).sym_name.data, list(map(numerical.widened_array, inputs))
    forward, backward = (numerical.as_function(x, name, Options()) for x in (module, gradlower.grad(module)))
    upstream = [numerical.random_like(y, random) for y in forward(point)]
    positions = [index for index, x in enumerate(point) if numerical.is_inexact(x)]
    for position, gradient in zip(positions, backward(point + upstream), strict=True):
        direction = numerical.random_like(gradient, random)
        change = numerical.directional_derivative(forward, point, position, direction)
        expected = pytest.approx(numerical.inner_product(upstream, change), rel=1e-6, abs=1e-7)
        assert numerical.inner_product([gradient], [direction]) == expected


def count(n):
    return np.array(n, np.int32)


def loop(x, w, n):
    return tf.while_loop(lambda i, h: i < n, lambda i, h: (i + 1, tf.tanh(h @ w)), (0, x))[1]


def swapping_loop(x, w, n):
    """Only `b` is a result, and it starts as a constant: both reach the rest an iteration later."""
    step = lambda i, a, b, c: (i + 1, tf.sin(c), a * b + 1, a @ w)  # noqa: E731
    return tf.while_loop(lambda i, *_: i < n, step, (0, x, tf.ones_like(x), x * 2))[2]


def nested_loops(x, w, n):
    return tf.while_loop(lambda i, h: i < n, lambda i, h: (i + 1, loop(h, w, i) + x), (0, x))[1]


def branch_in_loop(x, w, n):
    step = lambda i, h: (i + 1, tf.cond(i % 2 == 0, lambda: tf.sin(h @ w), lambda: h * x))  # noqa: E731
    return tf.while_loop(lambda i, h: i < n, step, (0, x))[1]


def loop_in_branch(x, w, n):
    return tf.cond(n > 1, lambda: loop(x, w, n), lambda: x * x)


def branch(x, w, n):
    return tf.cond(n > 1, lambda: tf.tanh(x @ w), lambda: x * x)


def switch(x, w, n):
    return tf.switch_case(n, [lambda: x @ w, lambda: tf.exp(x), lambda: tf.ones_like(x)])


def until_large(x, w, n):
    limit = tf.cast(n, tf.float32) * 20
    return tf.while_loop(
        lambda h: tf.reduce_sum(h * h) < limit, lambda h: [h * 1.5 + tf.sin(h @ w) / 9], [x]
    )[0]


def scan(x, w, n):
    return tf.scan(lambda h, row: tf.tanh(h * row + w[0]), x)


def list_read_and_written(x, w, n):
    def step(i, rows):
        return i + 1, rows.write(i + 1, tf.sin(rows.read(i)) * w[1] + x[1])

    rows = tf.TensorArray(tf.float32, 4, element_shape=[4], clear_after_read=False).unstack(w)
    return tf.while_loop(lambda i, _: i < n, step, (0, rows))[1].stack()


def calls(x, w, n):
    layer = tf.function(lambda h: tf.sigmoid(h @ w) * h, autograph=False)
    return layer(layer(x))


CONTROL = [
    *(loop, swapping_loop, nested_loops, branch_in_loop, loop_in_branch, switch, until_large),
    *(scan, list_read_and_written, calls),
]


@pytest.mark.parametrize("function", CONTROL)
def test_control_flow(function):
    assert_matches_tensorflow(function, *([*floats((3, 4), (4, 4)), count(n)] for n in (3, 0, 1)))


@pytest.mark.parametrize("function", [loop, loop_in_branch, scan])
def test_control_flow_at_any_batch_size(function):
    specs = [tf.TensorSpec([None, 4]), tf.TensorSpec([4, 4]), tf.TensorSpec([], tf.int32)]
    runs = ([*floats((batch, 4), (4, 4)), count(2)] for batch in (3, 1))
    assert_matches_tensorflow(function, *runs, specs=specs)


@pytest.mark.parametrize("function", [nested_loops, branch_in_loop, list_read_and_written])
def test_second_derivatives_through_control_flow(function):
    inputs = [*floats((3, 4), (4, 4)), count(2)]
    once = gradlower.to_text(gradlower.grad(exported(function, *inputs)))
    assert_is_derivative(once, [*inputs, *floats(function(*map(tf.constant, inputs)).shape)])


@pytest.mark.parametrize("function", [branch, scan])
def test_a_backward_program_from_tensorflow_can_be_differentiated(function):
    inputs = [*floats((3, 4), (4, 4)), count(2), *floats((3, 4))]
    assert_is_derivative(exported(pulled_back(function), *inputs), inputs)


def test_a_list_of_unknown_element_type_cannot_be_kept():
    inputs = [*floats((3, 4), (4, 4)), count(2), *floats((3, 4))]
    with pytest.raises(gradlower.LoweringError, match="would have to keep a value"):
        gradlower.grad(exported(pulled_back(loop_in_branch), *inputs))


@pytest.mark.parametrize("control", ["branch", "loop"])
def test_a_random_draw_is_kept_and_not_made_again(control):
    """The result is x times the noise, so the gradient times x must be the result again."""

    def noisy(x, n):
        scaled = lambda h: h * tf.random.uniform([5], 1, 2, seed=1)  # noqa: E731
        if control == "branch":
            y = tf.cond(n > 0, lambda: scaled(x), lambda: x)
        else:
            y = tf.while_loop(lambda i, h: i < n, lambda i, h: (i + 1, scaled(h)), (0, x))[1]
        return y * y / 2

    (x,) = floats((5,))
    forward = exported(noisy, x, count(3))
    (y,) = gradlower.run(forward, [x, count(3)]).values()
    (dx,) = gradlower.run(gradlower.grad(forward), [x, count(3), np.ones_like(x)]).values()
    assert_close([dx * x / 2], [y])


def test_unknown_sizes_may_broadcast_either_way():
    shapes = [((3, 2), (3, 2)), ((1, 2), (3, 2)), ((3, 1), (1, 2)), ((1, 1), (1, 1)), ((3, 2), (1, 1))]
    runs = [floats(*pair) for pair in shapes]
    assert_matches_tensorflow(lambda a, b: tf.sin(a * b) - a, *runs, specs=[tf.TensorSpec([None, None])] * 2)


def test_unknown_ranks_broadcast():
    runs = [floats((3, 2), (2,)), floats((), (2, 1)), floats((4, 1, 2), (3, 1))]
    function = lambda a, b: tf.reduce_mean(tf.sin(a * b), -1)  # noqa: E731
    assert_matches_tensorflow(function, *runs, specs=[tf.TensorSpec(None)] * 2, on_litert=False)


KINKS = {
    "abs": lambda x, y: tf.abs(x),
    "relu": lambda x, y: tf.nn.relu(x) + tf.nn.relu6(3 * y) + tf.nn.leaky_relu(x),
    "elu": lambda x, y: tf.nn.elu(x) + tf.nn.selu(y),
    "maximum": lambda x, y: tf.maximum(x, y) + 2 * tf.maximum(y, x),
    "minimum": tf.minimum,
    "clip": lambda x, y: tf.raw_ops.ClipByValue(t=x, clip_value_min=y - 1, clip_value_max=y + 1),
    "pow": lambda x, y: x ** (y + 3),
    "no_nan": lambda x, y: tf.math.divide_no_nan(x, y) + tf.math.multiply_no_nan(x, y),
    "xlogy": lambda x, y: tf.math.xlogy(x, y + 2) + tf.math.xdivy(x, y + 2) + tf.math.xlog1py(x, y + 2),
    "extremes": lambda x, y: tf.reduce_max(x) + tf.reduce_min(y, 1),
    "product": lambda x, y: tf.reduce_prod(x, 0) + tf.reduce_prod(y, 1),
    "segments": lambda x, y: (
        tf.math.unsorted_segment_max(x, [0, 1, 0, -1], 2) + tf.math.unsorted_segment_prod(y, [0, 0, 1, 1], 2)
    ),
    "guarded_sqrt": lambda x, y: tf.where(x > 0, tf.sqrt(x), 0),
    "top_k": lambda x, y: tf.math.top_k(y, 2).values,
}


@pytest.mark.parametrize("name", KINKS)
def test_kinks_and_ties(name):
    x, y = np.meshgrid(np.float32([-1, 0, 1, 2]), np.float32([-1, 0, 1, 2]))
    assert_matches_tensorflow(KINKS[name], [x, y], on_litert=False)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ii->", [(3, 3)]),
        ("iij->ji", [(3, 3, 2)]),
        ("ab,cd->da", [(2, 3), (4, 2)]),
        ("a...b,...bc->c...a", [(2, 1, 3), (4, 2, 3, 2)]),
        ("ab,...b->...", [(2, 3), (4, 3)]),
        ("...ii,i->...i", [(2, 3, 3), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    function = lambda *operands: tf.raw_ops.Einsum(inputs=operands, equation=equation)  # noqa: E731
    report = gradlower.check_gradients(exported(function, *floats(*shapes)))
    assert report.passed, report


def network(x, filter, scale, w):
    y = tf.nn.conv2d(x, filter, 1, "SAME")
    y = tf.compat.v1.nn.fused_batch_norm(y, scale, scale)[0]
    y = tf.nn.max_pool2d(tf.nn.elu(y), 2, 2, "VALID")
    return tf.nn.sparse_softmax_cross_entropy_with_logits([0, 2], tf.reshape(y, [2, -1]) @ w)


def test_second_derivatives_of_a_network():
    inputs = floats((2, 4, 4, 1), (3, 3, 1, 2), (2,), (8, 3))
    assert_is_derivative(gradlower.grad(exported(network, *inputs)), [*inputs, *floats((2,))])


def test_an_inference_tflite_file():
    def model(x, w):
        return tf.nn.softmax(tf.reduce_mean(tf.nn.relu(tf.nn.conv2d(x, kernel, 2, "SAME") + 0.1), [1, 2]) @ w)

    kernel, *inputs = floats((3, 3, 2, 4), (2, 5, 5, 2), (4, 3))
    traced = tf.function(model, autograph=False).get_concrete_function(*map(tf.constant, inputs))
    content = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module()).convert()
    (upstream,) = floats((2, 3))
    backward = gradlower.grad(content, wrt=["x", "w"])
    gradients = gradlower.run(backward, {"x": inputs[0], "w": inputs[1], "d_output_0": upstream})
    assert_close(gradients.values(), pulled_back(model)(*inputs, upstream))


def test_a_model_with_variables():
    model = tf.Module()
    model.w = tf.Variable(floats((4, 4))[0])
    model.infer = tf.function(lambda x: loop(x, model.w, 2), [tf.TensorSpec([3, 4])], autograph=False)
    x, upstream = floats((3, 4), (3, 4))
    backward, expected = gradlower.grad(model), pulled_back(model.infer)(x, upstream)
    assert_close(gradlower.run(backward, [x, upstream]).values(), expected)
    for runtime in interpreters(gradlower.compile(backward)):
        assert_close(invoke(runtime, [x, upstream]), expected)


def test_a_path_through_a_variable_is_an_error_and_not_a_zero():
    model = tf.Module()
    model.v = tf.Variable([0.0, 0.0])
    model.step = tf.function(lambda x: model.v.assign(x * x) * 2, [tf.TensorSpec([2])], autograph=False)
    with pytest.raises(gradlower.LoweringError, match=r"'tf\.ReadVariableOp' has no gradient rule"):
        gradlower.grad(model)


def test_an_update_of_another_variable_is_no_obstacle():
    def step(x):
        model.average.assign(x)
        return x * model.w

    model = tf.Module()
    model.average, model.w = tf.Variable([0.0, 0.0]), tf.Variable([2.0, 3.0])
    model.step = tf.function(step, [tf.TensorSpec([2])], autograph=False)
    ones = np.ones(2, np.float32)
    assert_close(gradlower.run(gradlower.grad(model), [ones, ones]).values(), [model.w])


def test_a_gradient_passes_an_op_that_also_takes_a_variable():
    model = tf.Module()
    model.v = tf.Variable(0.0)
    model.step = tf.function(
        lambda x: tf.identity_n([x * x, model.v.handle])[0], [tf.TensorSpec([2])], autograph=False
    )
    x, upstream = floats((2,), (2,))
    assert_close(gradlower.run(gradlower.grad(model), [x, upstream]).values(), [2 * x * upstream])


def test_random_draws_in_nested_loops_are_refused():
    def noisy(x):
        def repeated(step, h):
            return tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, step(h)), (0, h))[1]

        return repeated(lambda h: repeated(lambda g: g * tf.random.uniform([2]), h), x)

    with pytest.raises(gradlower.LoweringError, match="inside another loop or branch"):
        gradlower.grad(exported(noisy, *floats((2,))))


@pytest.mark.parametrize("size", [3, 500])
def test_the_checker_finds_one_wrong_element(size):
    forward = exported(lambda a, b: [a + 1, tf.sin(b)], *floats((2,), (size,)))
    assert gradlower.check_gradients(forward).passed
    wrong = gradlower.load_rules(
        """gradient tf.Sin(x) -> y with dy:
            x: dy * tf.Cos(x) * [if i == 2 then 1.001 else 1 for i in range(count(x))]"""
    )
    report = gradlower.check_gradients(forward, rules=wrong)
    assert (report.passed, report.input, report.input_index, report.output) == (False, "b", (2,), "output_1")
    assert report.error == pytest.approx(1e-3, rel=0.01)


def test_the_checker_finds_a_missing_conjugate():
    forward = exported(lambda z: tf.exp(z), np.zeros(2, np.complex64))
    assert gradlower.check_gradients(forward).passed
    wrong = gradlower.load_rules("gradient tf.Exp(x) -> y with dy: x: dy * y")
    assert not gradlower.check_gradients(forward, rules=wrong).passed


def test_the_checker_draws_inputs_that_the_program_accepts():
    assert gradlower.check_gradients(exported(lambda x: tf.math.log(x), *floats((9,)))).passed
    with pytest.raises(gradlower.InputError, match="no finite results for random inputs"):
        gradlower.check_gradients(exported(lambda x: tf.math.log(x - 5), *floats((9,))))
