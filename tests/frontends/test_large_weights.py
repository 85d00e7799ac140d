"""The ways in which compiling saves copies of the weights change no value."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from oracle import exported
from runtimes import interpreters, invoke

import gradlower
from gradlower.cli import main
from gradlower.dialects.tensor import Tensor, copied_bytes
from gradlower.frontends.tensorflow import files
from gradlower.rules.helpers.tensors import is_splat


@pytest.mark.parametrize("flags", [[], ["--verify"]])
def test_the_command_keeps_the_weights_of_a_source_that_it_unpacks(flags, tmp_path, monkeypatch):
    model = keras.Sequential([keras.Input([130]), keras.layers.Dense(130, name="dense")], name="model")
    model.compile("sgd", "mse")
    model.save(source := tmp_path / "model.keras")
    monkeypatch.setattr(files, "_LARGE_ARCHIVE_BYTES", 0)
    assert main(["compile", str(source), "-o", str(result := tmp_path / "model.tflite"), *flags]) == 0
    assert model.get_weights()[0].tobytes() in result.read_bytes()


def test_buffers_of_odd_sizes_are_aligned_and_whole():
    tables = [np.arange(size, dtype=np.int8) for size in (3, 12, 16, 29)]
    content = gradlower.compile(exported(lambda at: [tf.gather(x, at) for x in tables], np.int32([2])))
    model, start = schema.Model.GetRootAs(content), np.frombuffer(content, np.uint8).ctypes.data
    buffers = [x.DataAsNumpy() for x in map(model.Buffers, range(model.BuffersLength())) if x.DataLength()]
    assert {(x.ctypes.data - start) % 16 for x in buffers} == {0}
    assert {x.tobytes() for x in tables} <= {x.tobytes() for x in buffers}
    for interpreter in interpreters(content):
        np.testing.assert_array_equal(invoke(interpreter, [np.int32([2])]), [[2]] * 4)


def test_a_last_negative_zero_is_no_zero():
    zeros = np.zeros((300, 300), np.float32)
    assert is_splat(Tensor.of(zeros))
    zeros[-1, -1] = -0.0
    assert not is_splat(Tensor.of(zeros))
    assert copied_bytes(zeros) == zeros.tobytes()
