"""An int8 digit classifier meets a camera that sits one pixel off, learns from 300 such images, and ships.

Only `downloaded_model` uses TensorFlow. It stands for a model zoo.
"""

import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from sklearn.datasets import load_digits

import gradlower

digits = load_digits()
order = np.random.default_rng(0).permutation(len(digits.target))
images, labels = (
    (digits.images[order, ..., None] / 16).astype(np.float32),
    digits.target[order].astype(np.int32),
)
shifted = np.roll(images, (1, 1), axis=(1, 2))
FACTORY, DEVICE, TEST = slice(1000), slice(1000, 1300), slice(1300, None)


def downloaded_model():
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(32, activation="relu"),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(images[FACTORY], labels[FACTORY], epochs=15, verbose=0)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in images[:200])
    return converter.convert()


def accuracy(model, x):
    """As an app runs the file."""
    classify = Interpreter(model_content=model).get_signature_runner()
    (scores,) = classify(**dict.fromkeys(classify.get_input_details(), x[TEST])).values()
    return np.mean(scores.argmax(1) == labels[TEST])


source = downloaded_model()
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "train.tflite"
    gradlower.trainable(
        source, path, loss="sparse_categorical_crossentropy", layers="last:2", learning_rate=0.005
    )
    device = gradlower.Runner(path)
    for _ in range(20):
        for x, y in zip(np.split(shifted[DEVICE], 10), np.split(labels[DEVICE], 10), strict=True):
            device.call("train", x=x, y=y)
    shipped = gradlower.freeze(source, weights=device.get_weights())

print(f"the source, on centred digits  {accuracy(source, images):.1%}")
print(f"the source, on shifted digits  {accuracy(source, shifted):.1%}")
print(f"trained and int8 again, on shifted digits  {accuracy(shipped, shifted):.1%}")
