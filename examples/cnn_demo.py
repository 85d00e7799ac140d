"""A small CNN that stock LiteRT refuses is compiled, learns the digits, and keeps what it learnt."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gradlower

BATCH, EPOCHS = 32, 10


def export_with_flex_ops(output):
    """TensorFlow's own way to a trainable .tflite file."""
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    layers = keras.layers
    hidden = [layers.Conv2D(16, 3, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 1)), *hidden, layers.Dense(10)], name="cnn")
    optimizer = keras.optimizers.Adam(0.01)
    optimizer.build(model.trainable_weights)
    images, labels = tf.TensorSpec([None, 8, 8, 1]), tf.TensorSpec([None], tf.int32)

    @tf.function(input_signature=[images, labels])
    def train(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x)))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return {"loss": loss}

    @tf.function(input_signature=[images])
    def infer(x):
        return {"output": model(x)}

    module = tf.Module()
    module.state = [variable.value for variable in (*model.variables, *optimizer.variables)]
    saved = str(output.with_suffix(""))
    tf.saved_model.save(module, saved, signatures={"train": train, "infer": infer})
    converter = tf.lite.TFLiteConverter.from_saved_model(saved)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    output.write_bytes(converter.convert())


def signatures_of(path):
    interpreter = Interpreter(str(path))
    return {key: interpreter.get_signature_runner(key) for key in interpreter.get_signature_list()}


def main(folder):
    digits = load_digits()
    images, labels = (digits.images[..., None] / 16).astype(np.float32), digits.target.astype(np.int32)
    train_x, test_x, train_y, test_y = train_test_split(images, labels, random_state=0)
    flex, fixed, weights = folder / "flex.tflite", folder / "fixed.tflite", folder / "weights.npz"

    def accuracy(model):
        return np.mean(model["infer"](x=test_x)["output"].argmax(1) == test_y)

    print("1. TensorFlow's converter exports a CNN's training step, with Flex ops.", flush=True)
    # In a process of its own, so that the rest shows what works without TensorFlow.
    exported = subprocess.run([sys.executable, __file__, flex], capture_output=True, text=True, check=False)
    if exported.returncode:
        sys.exit(exported.stderr)

    print("2. Stock LiteRT refuses it:", flush=True)
    try:
        signatures_of(flex)["train"](x=train_x[:BATCH], y=train_y[:BATCH])
        sys.exit("this LiteRT runs Flex ops, so it is not the stock one")
    except RuntimeError as error:
        print("   ...", str(error).rpartition("Node number")[2].strip().partition(" ")[2])

    print("3. gradlower compile flex.tflite -o fixed.tflite --weights-io", flush=True)
    gradlower.compile(flex, fixed, weights_io=True)
    model = signatures_of(fixed)

    print(f"4. It trains. Test accuracy at the start: {accuracy(model):.1%}")
    random = np.random.default_rng(0)
    for epoch in range(1, EPOCHS + 1):
        batches = random.permutation(len(train_x))[: len(train_x) // BATCH * BATCH].reshape(-1, BATCH)
        loss = np.mean([model["train"](x=train_x[rows], y=train_y[rows])["loss"] for rows in batches])
        print(f"   epoch {epoch:2}   loss {loss:.3f}   test accuracy {accuracy(model):.1%}")

    np.savez(weights, **model["get_weights"]())
    reloaded = signatures_of(fixed)
    untrained = accuracy(reloaded)
    with np.load(weights) as saved:
        reloaded["set_weights"](**saved)
    print(f"5. A fresh interpreter scores {untrained:.1%}; with the saved weights, {accuracy(reloaded):.1%}.")
    if not 0.9 < accuracy(model) == accuracy(reloaded):
        sys.exit("the model did not learn, or lost its weights")


if __name__ == "__main__":
    if sys.argv[1:]:
        export_with_flex_ops(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary))
