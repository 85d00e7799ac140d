"""Compiles MobileNetV2 (random weights, 96x96, every layer trainable) and checks its first step.

The time and memory are those of the whole `gradlower compile` process, TensorFlow's import included.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from processes import cost_of

BATCH, CLASSES = 4, 10
MAX_SECONDS, MAX_MEGABYTES = 30, 1500


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays]).astype(np.float64)


def first_step(model, x, y):
    """TensorFlow's loss and new weights. The model and its optimiser are then put back."""
    variables = [*model.variables, *model.optimizer.variables]
    initial = [variable.numpy() for variable in variables]
    model.reset_metrics()
    loss = model.train_step((tf.constant(x), tf.constant(y)))["loss"].numpy()
    weights = flat(model.trainable_weights)
    for variable, value in zip(variables, initial, strict=True):
        variable.assign(value)
    return loss, weights


def main(folder):
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2((96, 96, 3), weights=None, classes=CLASSES)
    model.compile(keras.optimizers.SGD(0.01, momentum=0.9), "sparse_categorical_crossentropy")
    model.optimizer.build(model.trainable_weights)
    source, output = folder / "model.keras", folder / "model.tflite"
    model.save(source)
    cost = cost_of(
        Path(sys.executable).with_name("gradlower"), "compile", source, "-o", output, "--weights-io"
    )
    print(
        f"compile: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB; file: {output.stat().st_size / 1e6:.1f} MB"
    )

    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (BATCH, 96, 96, 3)).astype(np.float32)
    y = random.integers(0, CLASSES, BATCH, np.int32)
    interpreter = Interpreter(str(output))
    loss = interpreter.get_signature_runner("train")(x=x, y=y)["loss"]
    weights = interpreter.get_signature_runner("get_weights")()

    before = flat(model.trainable_weights)
    expected_loss, expected = first_step(model, x, y)
    # Fifty batch norms amplify rounding until some ReLUs flip, so TensorFlow's own step moves when the same
    # examples come in another order. That is the yardstick.
    _, reordered = first_step(model, x[::-1], y[::-1])
    after = flat(weights[weight.path] for weight in model.trainable_weights)
    step_error, rounding = (
        np.linalg.norm(other - expected) / np.linalg.norm(expected - before) for other in (after, reordered)
    )
    print(f"first loss: {loss:.6f} on LiteRT, {expected_loss:.6f} in TensorFlow")
    print(f"first step: differs from TensorFlow's by {step_error:.1e} of its length")
    print(f"TensorFlow's differs from itself by {rounding:.1e} when the batch is reversed")
    if abs(loss / expected_loss - 1) > 1e-4 or step_error > 2 * rounding:
        sys.exit("the first step does not match")
    if cost.seconds > MAX_SECONDS or cost.megabytes > MAX_MEGABYTES:
        sys.exit(f"compiling should take under {MAX_SECONDS} s and {MAX_MEGABYTES} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
