"""The fused optimiser steps, dense and sparse, against TensorFlow's kernels."""

import inspect

import micro
import numpy as np
import pytest
import tensorflow as tf
from devices import plain_devices
from runtimes import assert_close
from stateful import floats, named

import gradlower
from gradlower.dialects import row_named, rows_of

OPTIMIZERS = [
    (row, flags)
    for row in rows_of("tf").values()
    if {"variable", "training"} <= row.families
    for flags in [{}, *({flag: not spec.default} for flag, spec in row.attributes.items())]
]


def traced_step(row, rows, flags=None, **scalars):
    """A step on 5 x 3 variables, which returns them all. Only a sparse one uses its indices."""
    kernel = getattr(tf.raw_ops, row.name.removeprefix("tf."))
    slots = dict(zip(inspect.signature(kernel).parameters, row.operands, strict=False))
    # A mean of squares stays above the square of the mean, as it does in training.
    initial = {name: floats(5, 3, seed=i) + (name == "ms") for i, name in enumerate(slots)}
    variables = named(**{name: initial[name] for name in slots if slots[name].element == "resource"})

    def step(g, indices):
        given = {"gradient": g, "indices": indices, "step": np.int64(2), "power": -0.5, "l1": 0.3} | scalars
        operands = {name: given.get(slot.name, initial[name][0, 0]) for name, slot in slots.items()}
        kernel(**operands | {v.name.removesuffix(":0"): v.handle for v in variables}, **flags or {})
        return tf.stack(variables)

    specs = tf.TensorSpec([rows, 3], name="g"), tf.TensorSpec([rows], tf.int64, "indices")
    return tf.function(step, autograph=False).get_concrete_function(*specs), variables


def arguments(indices):
    return {"g": floats(len(indices), 3, seed=20) - 0.5, "indices": np.int64(indices)}


def assert_agrees(row, batches, rows, flags=None, **scalars):
    step, _variables = traced_step(row, rows, flags, **scalars)
    devices = plain_devices(gradlower.compile({"step": step}))
    board = micro.interpreter(gradlower.compile({"step": step}, target="micro")) if rows else None
    for given in map(arguments, batches):
        expected = [step(**given)]
        for device in devices:
            assert_close(device("step", **given).values(), expected)
        if board:
            assert_close([on_board(board, given)], expected, "Micro")


def on_board(board, given):
    for index, array in enumerate(given.values()):
        board.set_input(array, index)
    board.invoke()
    return board.get_output(0)


@pytest.mark.parametrize(("row", "flags"), OPTIMIZERS, ids=str)
def test_fused_optimizers(row, flags):
    batches = [[4, 0], [1, 4], [4, 1]] if "Sparse" in row.name else [range(5)] * 3
    assert_agrees(row, batches, len(batches[0]), flags)


@pytest.mark.parametrize("scalars", [{"power": -0.3}, {"power": 0.0, "l1": 0.0}], ids=str)
def test_ftrl_takes_other_powers(scalars):
    assert_agrees(row_named("tf.ResourceSparseApplyFtrlV2"), [[4, 0], [1, 4]], 2, **scalars)


def test_a_sparse_step_takes_any_number_of_rows():
    assert_agrees(row_named("tf.ResourceSparseApplyRMSProp"), [[3], [], [4, 0, 3, 1, 2], [2, 3]], None)


@pytest.mark.parametrize("indices", [[1, 1], [0, 5], [-1, 0]], ids=str)
def test_a_sparse_step_fails_on_repeated_or_missing_rows_and_changes_nothing(indices):
    step, _variables = traced_step(row_named("tf.ResourceSparseApplyAdagrad"), 2)
    devices = plain_devices(gradlower.compile({"step": step}))
    board = micro.interpreter(gradlower.compile({"step": step}, target="micro"))
    calls = [lambda given, device=device: device("step", **given)["output_0"] for device in devices]
    expected = step(**arguments([1, 0]))
    for call in (*calls, lambda given: on_board(board, given)):
        with pytest.raises(RuntimeError):
            call(arguments(indices))
        assert_close([call(arguments([1, 0]))], [expected])
