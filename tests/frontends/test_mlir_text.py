"""Reading what TensorFlow prints, and printing what TensorFlow reads."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import assert_close, interpreters, invoke

import gradlower
from gradlower.dialects import row_named
from gradlower.samples import generators
from gradlower.samples.draw import Draw


def training_step(x, labels, w):
    with tf.GradientTape() as tape:
        tape.watch(w)
        logits = tf.nn.relu(tf.tanh(x @ w))
        loss = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    return loss, w - 0.1 * tape.gradient(loss, w)


INPUTS = Draw(0).floats([4, 3]), Draw(0).indices([4], 5), Draw(1).floats([3, 5])


@pytest.mark.parametrize("show_debug_info", [False, True])
def test_an_exported_step_gives_tensorflows_numbers(show_debug_info):
    text = exported(training_step, *INPUTS, show_debug_info=show_debug_info)
    expected = training_step(*map(tf.constant, INPUTS))
    assert_close(gradlower.run(text, INPUTS).values(), expected)
    for interpreter in interpreters(gradlower.compile(text)):
        assert_close(invoke(interpreter, INPUTS), expected)


def test_an_error_names_the_users_python_line():
    text = exported(lambda x: tf.linalg.cholesky(x), np.eye(2, dtype=np.float32), show_debug_info=True)
    with pytest.raises(gradlower.LoweringError, match=r"(?s)tf.Cholesky.*test_mlir_text.py:\d+:\d+: note"):
        gradlower.compile(text)


def test_tensorflow_parses_every_lowered_training_op():
    for name in (name for name in generators() if "training" in row_named(name).families):
        for seed in range(2):
            sample, other_batch = (generators()[name](Draw(seed, batch=n)) for n in (2, 2 + seed))
            text = gradlower.to_text(gradlower.lower(sample.program(row_named(name), other_batch)))
            assert name not in tf.mlir.experimental.run_pass_pipeline(text, "cse")


CONSTANTS = [
    np.array([0.0, -0.0], np.float32),
    np.array([np.inf, -np.inf, np.nan, 1e-45, 16777216.0, 0.1], np.float32),
    np.array([0.1, 1e300, -np.inf]),
    np.array([0.1, 65504, np.inf], np.float16),
    np.array([0.1, -3e38, np.inf]).astype("bfloat16"),
    np.array([[1 + 2j, np.inf]], np.complex64),
    np.array([-(2**63), 2**63 - 1]),
    np.array([2**32 - 1, 1], np.uint32),
    np.array([-128, 127], np.int8),
    np.arange(300).reshape(3, 100) % 3 == 0,
    np.linspace(0, 1, 500, dtype=np.float32),
    np.zeros((2, 0), np.float32),
]


@pytest.mark.parametrize("array", CONSTANTS, ids=lambda array: f"{array.dtype}{array.shape}")
def test_constants_keep_every_bit_through_both_printers(array):
    ours = gradlower.to_text(gradlower.load(exported(lambda: tf.constant(array))))
    for text in (ours, tf.mlir.experimental.run_pass_pipeline(ours, "cse")):
        (result,) = gradlower.run(text).values()
        assert (result.dtype, result.shape, result.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_names_in_any_script_reach_the_signature():
    text = exported(lambda x, y: x * y, tf.TensorSpec([2], name="x"), tf.TensorSpec([2], name="y"))
    for old, new in (("x", "größe"), ("y", "重み")):
        escaped = "".join(f"\\{byte:02X}" for byte in new.encode())  # As MLIR prints them.
        text = text.replace(f'name = "{old}"', f'name = "{escaped}"')
    content = gradlower.compile(gradlower.to_text(gradlower.load(text)))
    (signature,) = interpreters(content)[0].get_signature_list().values()
    assert sorted(signature["inputs"]) == ["größe", "重み"]


def test_crlf_and_a_byte_order_mark_change_nothing(tmp_path):
    text = "// Étape\n" + exported(training_step, *INPUTS)
    saved = tmp_path / "étape.mlir"
    saved.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert gradlower.compile(saved) == gradlower.compile(text)
