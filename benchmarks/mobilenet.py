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
from processes import cost_of

from gradlower.backends.tflite.runner import litert

BATCH, CLASSES = 4, 10
MAX_SECONDS, MAX_MEGABYTES = 30, 1500
MAX_ERROR = 1e-3


def move_off_kinks(model, x):
    """Shifts each batch norm so that, for this batch, no input of a ReLU is nearly 0.

    Otherwise rounding flips a few of the millions of ReLUs, and the float32 step of any runtime, TensorFlow
    included, is about 2% away from the float64 one. A wrong gradient could hide in that.
    """
    values = {id(model.input): tf.constant(x)}
    for layer in model.layers[1:]:
        inputs = keras.tree.map_structure(lambda tensor: values[id(tensor)], layer.input)
        if isinstance(layer, keras.layers.ReLU):
            channels = np.arange(inputs.shape[-1])
            _, middle, _ = np.array_split(np.sort(np.reshape(inputs, (-1, len(channels))), axis=0), 3)
            widest = np.diff(middle, axis=0).argmax(axis=0)
            shift = (middle[widest, channels] + middle[widest + 1, channels]) / 2
            layer.input._keras_history.operation.beta.assign_sub(shift)
            inputs -= shift
        values[id(layer.output)] = layer(inputs, training=True)


def state_of(model):
    """By the names that `get_weights` uses. After one step, a weight's momentum is its update."""
    slots = zip(model.trainable_weights, model.optimizer.momentums, strict=True)
    state = {f"optimizer/{weight.path}/momentum": slot.numpy() for weight, slot in slots}
    return state | {weight.path: weight.numpy() for weight in model.weights}


def error_of(got, expected, before):
    """As a share of the variable's own change. Some changes are 0, or near the value's last digits."""
    length = np.linalg.norm
    return length(got - expected) / (length(expected - before) + 1e-3 * length(expected) + 1e-3)


def main(folder):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (BATCH, 96, 96, 3)).astype(np.float32)
    y = random.integers(0, CLASSES, BATCH, np.int32)
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2((96, 96, 3), weights=None, classes=CLASSES)
    model.compile(keras.optimizers.SGD(0.01, momentum=0.9), "sparse_categorical_crossentropy")
    model.optimizer.build(model.trainable_weights)
    move_off_kinks(model, x)
    source, output = folder / "model.keras", folder / "model.tflite"
    model.save(source)
    cost = cost_of(
        Path(sys.executable).with_name("gradlower"), "compile", source, "-o", output, "--weights-io"
    )
    print(
        f"compile: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB; file: {output.stat().st_size / 1e6:.1f} MB"
    )

    interpreter = litert(output.read_bytes())
    loss = interpreter.get_signature_runner("train")(x=x, y=y)["loss"]
    got = interpreter.get_signature_runner("get_weights")()

    before = state_of(model)
    expected_loss = model.train_step((tf.constant(x), tf.constant(y)))["loss"].numpy()
    errors = {name: error_of(got[name], value, before[name]) for name, value in state_of(model).items()}
    worst = list(errors)[np.argmax(list(errors.values()))]
    print(f"first loss: {loss:.6f} on LiteRT, {expected_loss:.6f} in TensorFlow")
    print(
        f"first step: of {len(errors)} variables, {worst} differs most, by {errors[worst]:.1e} of its change"
    )
    if not (abs(loss / expected_loss - 1) < 1e-4 and errors[worst] < MAX_ERROR):
        sys.exit("the first step does not match")
    if cost.seconds > MAX_SECONDS or cost.megabytes > MAX_MEGABYTES:
        sys.exit(f"compiling should take under {MAX_SECONDS} s and {MAX_MEGABYTES} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
