"""`compile --verify` fails on a small fault, and passes what only rounding or chance changes."""

import re
import sys
from importlib.util import find_spec

import keras
import numpy as np
import pytest
import tensorflow as tf

from gradlower.cli import main

WRONG = {
    "gradient": "rule wrong: tf.TanhGrad(y, dy) => 1.001 * dy * (1 - y * y)",
    "update": "rule wrong: tf.AssignSubVariableOp(w, step) => tf.AssignAddVariableOp(w, -1.001 * step)",
}
TARGETS = ["litert", "micro"]


@pytest.fixture
def verify(tmp_path, capsys):
    def run(source, target, *flags, rules=""):
        (tmp_path / "own.rules").write_text(rules)
        flags = "--verify", "--target", target, "--patterns", str(tmp_path / "own.rules"), *flags
        return main(
            ["compile", str(source), "-o", str(tmp_path / "out.tflite"), *flags]
        ), capsys.readouterr().err

    return run


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """`train` has a stateless dropout and an i64 output, and `jitter` a stateful draw."""
    model, folder = tf.Module(), tmp_path_factory.mktemp("saved")
    model.w = tf.Variable(np.random.default_rng(0).normal(0, 0.3, (4, 3)).astype(np.float32), name="w")
    model.steps = tf.Variable(np.int64(0), name="steps")

    def train(x):
        with tf.GradientTape() as tape:
            seed = tf.stack([tf.cast(model.steps, tf.int32), 7])
            loss = tf.reduce_sum(tf.nn.experimental.stateless_dropout(tf.tanh(x @ model.w), 0.25, seed))
        model.w.assign_sub(0.001 * tape.gradient(loss, model.w))
        return {"loss": loss, "steps": tf.reshape(model.steps.assign_add(1), [1])}

    def jitter(x):
        return {"drawn": x + tf.random.uniform(x.shape), "plain": tf.sin(x)}

    signatures = {
        f.__name__: tf.function(f, [tf.TensorSpec([5, 4])], autograph=False) for f in (train, jitter)
    }
    tf.saved_model.save(model, str(folder), signatures)
    return folder


@pytest.mark.parametrize("target", TARGETS)
def test_only_what_a_stateful_op_draws_is_excused(verify, saved, target):
    status, said = verify(saved, target)
    assert status == 0 and "verified in part: " in said
    assert re.search(r"its own random numbers: 'drawn' of 'jitter' \(off by \d.\de-01\)\n$", said)
    status, said = verify(saved, target, rules="rule wrong: tf.Sin(x) => x")
    assert status == 1 and "in 'plain' of 'jitter'" in said


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("fault", WRONG)
def test_a_tenth_of_a_percent_fails_beside_dropout(verify, saved, target, fault):
    status, said = verify(saved, target, rules=WRONG[fault])
    assert status == 1 and "in the variable 'w' after 'train'" in said
    assert ("on TFLite Micro" in said) == (target == "micro" and bool(find_spec("tflite_micro")))


def test_the_interpreter_stands_in_for_a_missing_micro(verify, saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite_micro", None)
    for rules, expected in ("", 0), (WRONG["update"], 1):
        status, said = verify(saved, "micro", rules=rules)
        assert status == expected and "stands in for TFLite Micro" in said


@pytest.mark.parametrize("target", TARGETS)
def test_adam_may_blow_up_the_zero_gradient_before_a_batch_norm(verify, target, tmp_path):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    hidden = layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.Flatten()
    model = keras.Sequential([keras.Input((12, 12, 2)), *hidden, layers.Dense(2)])
    model.compile("adam", "mse")
    model.save(tmp_path / "model.keras")
    status, said = verify(tmp_path / "model.keras", target, "--batch-size", "8")
    assert status == 0 and "verified: the largest difference from TensorFlow" in said, said


def test_a_variable_that_is_never_updated_fails(verify, saved):
    status, said = verify(saved, "litert", rules="rule wrong: tf.AssignSubVariableOp(_, _) => []")
    assert status == 1 and "in the variable 'w' after 'train'" in said, said


def scaled_tanh(folder, factor, beside="f32"):
    """Gives `tanh(x) * factor`, and `x` cast to the type `beside`."""
    vector, cast = "tensor<8xf32>", f"tensor<8x{beside}>"
    (folder / "f.mlir").write_text(f"""func.func @f(%x: {vector}) -> ({vector}, {cast}) {{
      %size = "tf.Const"() <{{value = dense<8> : tensor<1xi32>}}> : () -> tensor<1xi32>
      %factor = {factor} -> {vector}
      %tanh = "tf.Tanh"(%x) : ({vector}) -> {vector}
      %y = "tf.Mul"(%tanh, %factor) : ({vector}, {vector}) -> {vector}
      %cast = "tf.Cast"(%x) : ({vector}) -> {cast}
      return %y, %cast : {vector}, {cast}
    }}""")
    return folder / "f.mlir"


DRAW = '"tf.RandomUniform"(%size) <{{seed = {} : i64}}> : (tensor<1xi32>)'
CONSTANT = '"tf.Const"() <{{value = dense<{}> : tensor<8xf32>}}> : ()'


@pytest.mark.parametrize(
    ("target", "factor", "beside"),
    [
        *((target, DRAW.format(1), "f32") for target in TARGETS),
        ("litert", CONSTANT.format("1.0e-8"), "f32"),
        ("litert", CONSTANT.format("1.0"), "bf16"),
    ],
)
def test_no_seeded_draw_tiny_scale_or_narrow_neighbour_hides_a_fault(
    verify, tmp_path, target, factor, beside
):
    source = scaled_tanh(tmp_path, factor, beside)
    status, said = verify(source, target)
    assert status == 0 and "verified: " in said, said
    status, said = verify(source, target, rules="rule wrong: tf.Tanh(x) => 2.002 * tf.Sigmoid(2 * x) - 1.001")
    assert status == 1 and "--verify allows" in said, said


def test_chance_does_not_excuse_a_nan(verify, tmp_path):
    rules = "rule wrong: tf.Tanh(x) => tf.Log(-tf.Abs(x) - 1)"
    status, said = verify(scaled_tanh(tmp_path, DRAW.format(0)), "litert", rules=rules)
    assert status == 1 and "from the interpreter is inf" in said, said
