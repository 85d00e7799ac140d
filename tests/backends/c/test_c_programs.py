"""Loops, branches, variables and checks in C."""

import re

import c_builds
import numpy as np
import pytest
import tensorflow as tf
from c_builds import assert_like_tensorflow
from control_programs import DIFFERENTIABLE, FORWARD_ONLY, repeat, with_gradients
from oracle import exported
from stateful import floats, named

import gradlower

PROGRAMS = {f.__name__: with_gradients(f) for f in DIFFERENTIABLE} | {f.__name__: f for f in FORWARD_ONLY}
SIZED_BY_DATA = ("growing_array", "growing_tensor", "lists_that_change_places")


def test_control_flow():
    x, w = floats(3, 4) - 0.5, floats(4, 4, seed=1) - 0.5
    assert_like_tensorflow(
        {
            f"{name} {sign}": (program, np.abs(x) * sign, w)
            for name, program in PROGRAMS.items()
            for sign in ((1, -1) if "branch" in name else (1,))
            if name not in SIZED_BY_DATA
        }
    )


def test_the_code_of_a_loop_does_not_grow_with_its_length():
    def lines(steps):
        step = with_gradients(lambda x, w: repeat(steps, lambda i, h: [tf.tanh(h @ w)], x)[0])
        return gradlower.compile(exported(step, floats(3, 4), floats(4, 4)), target="c").count(b"\n")

    assert lines(5) == lines(500)


def test_a_loop_touches_only_the_rows_that_it_reads():
    def every_other(i, rows):
        return [
            tf.cond(i % 2 == 0, lambda: tf.tensor_scatter_nd_add(rows, [[i]], [rows[i - 1]]), lambda: rows)
        ]

    programs = {
        "index": with_gradients(lambda x, w: repeat(67, lambda i, h: [tf.tanh(h + x[-i])], w)[0]),
        "gather": with_gradients(lambda x, w: repeat(67, lambda i, h: [tf.tanh(h + tf.gather(x, i))], w)[0]),
        "scan": with_gradients(lambda x, w: tf.scan(lambda h, row: tf.tanh(h + row), x, w)),
        "branch": lambda x, w: repeat(67, every_other, x),
    }
    inputs = floats(67, 3) - 0.5, floats(3)
    assert_like_tensorflow({name: (program, *inputs) for name, program in programs.items()})
    for name, program in programs.items():
        source = gradlower.compile(exported(program, *inputs), target="c").decode()
        loops = "".join(re.findall(r"(?s)for \(;;\).*?\n    }", source))
        kernels = "".join(
            x for kernel, x in re.findall(r"(?s)KERNEL \w+ (\w+\()(.*?\n})", source) if kernel in loops
        )
        assert kernels and not re.search(r"< (67|201);|, 804\);", loops + kernels), name


@pytest.mark.parametrize("optimizer", ["rmsprop", "adadelta"])
def test_an_optimizer_that_divides_a_sparse_gradient(optimizer, tmp_path):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [tf.keras.Input([3], dtype="int32"), layers.Embedding(6, 2), layers.Flatten()]
    )
    model.compile(optimizer, "mse")
    gradlower.compile(model, tmp_path / "net.c", target="c", batch_size=2)
    device, start = gradlower.Runner(tmp_path / "net.c"), model.get_weights()[0]
    x, y = np.int32([[4, 1, 4], [0, 4, 2]]), floats(2, 6)
    for _ in range(3):
        device.call("train", x=x, y=y), model.train_on_batch(x, y)
    (table,) = (value for name, value in device.get_weights().items() if name.endswith("/embeddings"))
    np.testing.assert_allclose(table - start, model.get_weights()[0] - start, 1e-3)


def test_what_is_overwritten_in_place_is_no_longer_needed():
    a, b, c, table = named(a=floats(4, 4), b=floats(4, 4, seed=1), c=floats(4, 4, seed=2), table=floats(6, 4))

    def swap(x):
        first, second = a + 0, tf.identity(b)
        a.assign(second), b.assign(first), c.assign(tf.transpose(c) + x)
        return first, second

    def products(x):
        old = tf.identity(a)
        a.assign(a @ a * 0.2 + x), b.assign_sub(0.1 * x @ b), c.assign(c[::-1])
        return old, a @ b

    def rows(x):
        before = tf.identity(table)
        table.scatter_add(tf.IndexedSlices(x, tf.constant([5, 0, 5, 2])))
        twice = [tf.tensor_scatter_nd_update(table * 2, [[at]], x[:1]) for at in (0, 1)]
        return before, *twice, table + 0

    def in_a_loop(x):
        def body(i, h):
            a.assign(0.5 * a + h @ b)
            tf.cond(i % 2 == 0, lambda: b.assign(0.9 * tf.transpose(b))[0, 0], lambda: c.assign_add(x)[0, 0])
            return [tf.tanh(a + c)]

        return repeat(5, body, x)[0], x, x

    assert_like_tensorflow(
        {f.__name__: (f, floats(4, 4, seed=3)) for f in (swap, products, rows, in_a_loop)}, 3
    )


def test_a_sparse_update_reads_and_writes_only_its_rows():
    model = tf.keras.Sequential(
        [tf.keras.Input([3], dtype="int32"), tf.keras.layers.Embedding(70001, 2), tf.keras.layers.Flatten()]
    )
    model.compile("sgd", "mse")
    source = gradlower.compile(model, target="c", batch_size=2).decode()
    assert int(re.search(r"SCRATCH_BYTES (\d+)", source)[1]) < 2000
    assert not re.search(
        r"< (70001|140002);|, 560008\);", source.replace(re.search(r"_init\(.*\{[^}]*", source)[0], "")
    )


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_failed_check_changes_nothing(in_a_loop):
    count, table = named(count=np.float32(0), table=floats(3, 2))

    def step(ids, divisor, loss):
        count.assign_add(1.0), table.scatter_add(tf.IndexedSlices(tf.ones([2, 2]), ids))
        return tf.debugging.check_numerics(loss * count, "loss") + tf.cast(7 // divisor, tf.float32)

    def train(*inputs):
        return repeat(3, lambda i, _: [step(*inputs)], tf.constant(0.0))[0] if in_a_loop else step(*inputs)

    good = [np.int32([0, 2]), np.int32(1), np.float32(1)]
    signatures = {
        "train": tf.function(train, autograph=False).get_concrete_function(
            *map(tf.TensorSpec.from_tensor, map(tf.constant, good))
        ),
        "look": tf.function(lambda: (count + 0, table + 0), autograph=False).get_concrete_function(),
    }
    wrong = [(0, [0, 3]), (0, [-(2**31), 0]), (1, 0), (2, np.nan)]
    calls = [("train", [*good[:at], np.array(x, good[at].dtype), *good[at + 1 :]]) for at, x in wrong]
    *codes, (counted, rows), succeeded = c_builds.run(signatures, [*calls, ("look", []), ("train", good)])
    assert (codes, counted, succeeded) == ([1, 1, 2, 3], 0, [10 if in_a_loop else 8])
    np.testing.assert_array_equal(rows, table)


def test_random_numbers_are_tensorflows():
    def draws(seed):
        key, counter = tf.constant([7], tf.uint64), tf.constant([2**64 - 2, 5], tf.uint64)
        return (
            tf.random.stateless_uniform([37], seed),
            tf.random.stateless_normal([5, 3], seed),
            tf.raw_ops.StatelessRandomUniformV2(
                shape=[16], key=key + tf.cast(seed[0], tf.uint64), counter=counter, alg=1
            ),
            tf.nn.dropout(tf.ones([9]), 0.5, seed=3),
        )

    assert_like_tensorflow({"draws": (draws, np.int32([3, -4]))}, steps=2)


def test_a_size_that_depends_on_data_is_refused_with_the_way_out():
    text = exported(lambda x: tf.boolean_mask(x, x > 0), floats(3))
    with pytest.raises(gradlower.LoweringError, match=r"(?s)'tf.Where'.*static sizes.*pad or mask"):
        gradlower.compile(text, target="c")
    with pytest.raises(gradlower.LoweringError, match="--batch-size"):
        gradlower.compile(exported(tf.tanh, tf.TensorSpec([None, 2])), target="c")
