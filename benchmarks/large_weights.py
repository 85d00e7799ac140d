"""The memory that compiling takes for 105 MB of weights with Adam, beyond that for a tiny model."""

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import keras
import tensorflow as tf
from processes import cost_of

GRADLOWER = Path(sys.executable).with_name("gradlower")
LAYERS, TINY_WIDTH, LARGE_WIDTH = 4, 8, 2560
MOST_COPIES = 4
LOSS = "mse"


def model_of(width):
    keras.utils.set_random_seed(0)
    layers = (keras.layers.Dense(width, activation="relu") for _ in range(LAYERS))
    model = keras.Sequential([keras.Input([width]), *layers])
    model.compile("adam", LOSS)
    return model


def new_keras_file(model, folder):
    """Adam has no state yet."""
    model.save(source := folder / "model.keras")
    return "compile", source


def trained_keras_file(model, folder):
    """Adam's state is part of the source and of the result, which are three times the weights."""
    batch = tf.random.stateless_normal([4, *model.input_shape[1:]], [0, 0])
    model.train_on_batch(batch, batch)
    return new_keras_file(model, folder)


def saved_model(model, folder):
    """With a step of its own, before Adam has any state."""
    module, rows = tf.Module(), tf.TensorSpec([4, *model.input_shape[1:]])
    model.optimizer.build(model.trainable_variables)
    module.tracked = [x.value for x in (*model.variables, *model.optimizer.variables)]

    @tf.function(input_signature=[rows, rows])
    def train(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - y))
        model.optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    tf.saved_model.save(module, str(source := folder / "saved"), signatures={"train": train})
    return "compile", source


def inference_file(model, folder):
    """Through `gradlower trainable`."""
    with redirect_stdout(sys.stderr):  # Keras lists the model's signature.
        content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    (source := folder / "model.tflite").write_bytes(content)
    return "trainable", source, "--loss", LOSS, "--optimizer", "adam", "--layers", "all"


def megabytes_for(case, width):
    """The peak of the process, the weights, and the result."""
    model = model_of(width)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.tflite")
        peak = cost_of(GRADLOWER, *case(model, Path(folder)), "-o", result).megabytes
        return peak, 4 * model.count_params() / 1e6, result.stat().st_size / 1e6


def main():
    print("| Source | Weights MB | Result MB | Tiny model MB | Large model MB | Extra / weights |")
    print("| --- " * 6 + "|")
    misses = []
    for case in (new_keras_file, trained_keras_file, saved_model, inference_file):
        tiny, *_ = megabytes_for(case, TINY_WIDTH)
        large, weights, result = megabytes_for(case, LARGE_WIDTH)
        copies = (large - tiny) / weights
        print(f"| {case.__name__} | {weights:.0f} | {result:.0f} | {tiny:.0f} | {large:.0f} | {copies:.2f} |")
        misses += [case.__name__] * (copies >= MOST_COPIES)
    if misses:
        raise SystemExit(f"{MOST_COPIES} times the weights or more: {', '.join(misses)}")


if __name__ == "__main__":
    main()
