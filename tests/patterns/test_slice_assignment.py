"""`v[...].assign`, with subscripts that are known only at run time."""

import micro
import numpy as np
import pytest
import tensorflow as tf
from devices import plain_devices
from runtimes import assert_close
from stateful import assert_like_tensorflow, floats, named

import gradlower

AT_AN_INDEX = {
    "row": lambda v, i: v[i].assign(floats(3, 2)),
    "i64 index": lambda v, i: v[tf.cast(i, tf.int64)].assign(floats(1, 1, 2)),
    "block": lambda v, i: v[i, tf.newaxis, 1:, i % 2].assign(floats(1, 2)),
    "strides": lambda v, i: v[i, ::-2, ...].assign(floats(2, 1)),
}
IN_A_RANGE = {
    "window": lambda v, i: v[i : i + 2].assign(floats(2)),
    "stride": lambda v, i: v[1:, :: 2 * i + 1].assign(0.5),
    "index and range": lambda v, i: v[i, i:].assign(floats(2)),
}


def calls_of(update, on_micro):
    """The step in TensorFlow, and on each runtime."""
    (v,) = named(v=floats(4, 3, 2, seed=1))

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)], autograph=False)
    def step(i):
        update(v, i)
        return v.read_value()

    def on_board(i):
        board.set_input(i, 0)
        board.invoke()
        return board.get_output(0)

    devices = plain_devices(gradlower.compile(step))
    board = on_micro and micro.interpreter(gradlower.compile(step, target="micro"))
    calls = [lambda i, device=device: device("step", i=i)["output_0"] for device in devices]
    return step, calls + [on_board] * on_micro


@pytest.mark.parametrize("name", [*AT_AN_INDEX, *IN_A_RANGE])
def test_it_matches_tensorflow_and_an_index_out_of_range_changes_nothing(name):
    step, calls = calls_of((AT_AN_INDEX | IN_A_RANGE)[name], on_micro=name in AT_AN_INDEX)
    for number in (4, 1, -5, -1, 3, -4, 0):
        i = np.array(number, np.int32)
        try:
            expected = step(i)
        except tf.errors.InvalidArgumentError:
            for call in calls:
                with pytest.raises(RuntimeError):
                    call(i)
        else:
            assert_close([call(i) for call in calls], [expected] * len(calls), f"at {i}")


def test_micro_refuses_a_range_that_it_cannot_size():
    with pytest.raises(gradlower.LoweringError, match="micro"):
        calls_of(IN_A_RANGE["window"], on_micro=True)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "bool"])
def test_other_element_types(dtype):
    old, new = ((floats(4, 3, seed=seed) * 4 // 2).astype(dtype) for seed in (0, 1))

    def step(x):
        v[x].assign(new[0])
        return v[::2, x].assign(new[1, :2]).read_value()

    (v,) = named(v=old)
    assert_like_tensorflow(step, [v], np.array(1, np.int32), plain_devices, steps=1)
