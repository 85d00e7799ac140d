"""Variables on LiteRT: order, the runtimes' traps, and every op that updates one, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from devices import all_devices, builtins_in, plain_devices
from runtimes import assert_close, interpreters
from stateful import assert_like_tensorflow, floats, named

import gradlower


@pytest.mark.parametrize(
    "twice",
    [lambda w: w * w, lambda w: w + w, lambda w: w @ w, lambda w: tf.concat([w, w], 0)],
    ids=["mul", "add", "matmul", "concat"],
)
def test_one_op_may_take_a_read_twice(twice):
    (w,) = named(w=floats(4, 4))
    assert_like_tensorflow(lambda x: tf.reduce_sum(twice(w.read_value())) * x, [w], floats(3))


def test_scalars_are_stored_statically_and_keep_their_shape_outside():
    rate, count = variables = named(rate=np.float32(0.5), count=np.int64(7))

    def step(x):
        return x * rate.assign(rate * 0.9), count.assign_add(1)

    content = assert_like_tensorflow(step, variables, floats(3))
    for device in all_devices(content):
        device("set_weights", rate=np.array(2, np.float32), count=np.array(40))
        assert_close(device("step", x=np.ones(3, np.float32)).values(), [np.full(3, 1.8, np.float32), 41])
    plain = interpreters(content)[1]
    reads = [op for op in plain._get_ops_details() if op["op_name"] == "READ_VARIABLE"]
    assert [list(plain._get_tensor_details(op["outputs"][0], 0)["shape"]) for op in reads] == [[1], [1]]


def test_a_filter_that_changes_in_a_loop_does_not_go_stale():
    (kernel,) = named(kernel=floats(3, 3, 2, 2))

    def step(x):
        def body(i, total):
            total += tf.nn.conv2d(x, kernel, 1, "SAME")
            kernel.assign(kernel * 0.5 + 0.1)
            return i + 1, total

        return tf.while_loop(lambda i, _: i < tf.cast(x[0, 0, 0, 0] + 3, tf.int32), body, (0, x))[1]

    assert "WHILE" in builtins_in(assert_like_tensorflow(step, [kernel], floats(1, 6, 6, 2)), "step")


def test_a_branch_sees_earlier_assignments_and_later_reads_see_its_own():
    (w,) = named(w=floats(3))

    def step(x):
        before = w.assign_add(x) * 1
        inside = tf.cond(w[0] > 2, lambda: w.assign(w * 0.25) + x, lambda: w - x)
        after = w.read_value()
        w.assign(after + 0.125)
        return before, inside, after

    assert_like_tensorflow(step, [w], floats(3), steps=5)


@pytest.mark.parametrize("seed", range(12))
def test_random_reads_and_assignments_keep_their_order(seed):
    variables = named(**{f"v{i}": floats(2, 2, seed=i) for i in range(3)})
    combinations = [lambda a, b: a, lambda a, b: a * b, lambda a, b: tf.tanh(a @ b), lambda a, b: a[::-1] - b]

    def step(x):
        random, values = np.random.default_rng(seed), [x]
        for _ in range(14):
            variable, (a, b) = variables[random.integers(3)], random.integers(len(values), size=2)
            values.append(combinations[random.integers(4)](values[a], values[b]))
            if random.integers(2):
                values.append(variable.read_value())
            else:
                variable.assign(values[random.integers(len(values))])
        return values[-4:]

    ops = builtins_in(assert_like_tensorflow(step, variables, floats(2, 2, seed=9)), "step")
    assert ops.count("READ_VARIABLE") <= 3 and ops.count("ASSIGN_VARIABLE") <= 3


def test_a_variable_that_never_changes_is_a_constant_unless_it_can_be_set():
    frozen, unread = named(frozen=floats(3), unread=floats(3))

    @tf.function(input_signature=[tf.TensorSpec([3])], autograph=False)
    def step(x):
        unread.assign(x)
        return x * frozen

    content = gradlower.compile(step)
    assert builtins_in(content, "step") == ["MUL"]
    assert_close(plain_devices(content)[0]("step", x=floats(3)).values(), [floats(3) ** 2])
    for device in plain_devices(gradlower.compile(step, weights_io=True)):
        device("set_weights", frozen=np.ones(3, np.float32), unread=floats(3))
        assert_close(device("step", x=floats(3)).values(), [floats(3)])


def test_slots_of_zeros_take_no_room_in_the_file():
    (slot,) = named(slot=np.zeros((300, 300), np.float32))
    assert (
        len(assert_like_tensorflow(lambda x: slot.assign_add(x * slot + 1)[0], [slot], floats(300))) < 10_000
    )


HANDLE = "tensor<!tf_type.resource<tensor<2xf32>>>"
NEVER_INITIALIZED = f"""
func.func @step(%x: tensor<2xf32>) -> tensor<2xf32> {{
  %w = "tf.VarHandleOp"() {{shared_name = "größe"}} : () -> {HANDLE}
  %old = "tf.ReadVariableOp"(%w) : ({HANDLE}) -> tensor<2xf32>
  "tf.AssignAddVariableOp"(%w, %x) : ({HANDLE}, tensor<2xf32>) -> ()
  return %old : tensor<2xf32>
}}"""


def test_a_read_before_any_assignment_gives_zeros():
    for device in all_devices(gradlower.compile(NEVER_INITIALIZED, weights_io=True)):
        for calls in range(3):
            assert_close(device("step", x=floats(2)).values(), [floats(2) * calls])
        assert list(device("get_weights")) == ["größe"]


@pytest.mark.parametrize(
    ("program", "weights_io", "message"),
    [
        (NEVER_INITIALIZED.replace('"tf.AssignAdd', "//"), False, "'größe' is read but never has a value"),
        (NEVER_INITIALIZED.replace("<2x", "<?x"), False, "'größe' has no fixed type"),
        (
            NEVER_INITIALIZED.replace("%x:", f"%w: {HANDLE}, %x:").replace("%w =", "//"),
            False,
            "which variable",
        ),
        (NEVER_INITIALIZED.replace("@step", "@get_weights"), True, "a signature 'get_weights' already"),
        ("func.func @f(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }", True, "no variables"),
    ],
)
def test_refusals(program, weights_io, message):
    with pytest.raises(gradlower.LoweringError, match=message):
        gradlower.compile(program, weights_io=weights_io)


@pytest.mark.parametrize("kind", ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"])
def test_scatters_into_rows(kind):
    kernel = getattr(tf.raw_ops, f"ResourceScatter{kind}")
    (table,) = named(table=floats(5, 3))

    def step(x):
        kernel(resource=table.handle, indices=x, updates=floats(2, 2, 3, seed=1))
        kernel(resource=table.handle, indices=tf.cast(x[0], tf.int64), updates=np.float32(0.6))
        return table.sparse_read(x), tf.shape(table), tf.raw_ops.VariableShape(input=table.handle)

    indices = np.array(
        [[4, 0], [1, 2 if kind == "Update" else 1]], np.int32
    )  # Repeats may land in any order.
    assert_like_tensorflow(step, [table], indices, plain_devices)


@pytest.mark.parametrize("kind", ["update", "add", "sub", "min", "max"])
def test_scatters_into_parts(kind):
    (table,) = named(table=floats(3, 4, 2))

    def step(x):
        getattr(table, f"scatter_nd_{kind}")(x, floats(2, 2, seed=1))
        return table.gather_nd(x), tf.gather(table, tf.tile(x[:1], [3, 1]), batch_dims=1)

    assert_like_tensorflow(step, [table], np.array([[2, 3], [0, 1]], np.int32), plain_devices)
