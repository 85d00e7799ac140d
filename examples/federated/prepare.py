"""Compiles a classifier, and deals the digits out to the devices. Only this step needs TensorFlow."""

import sys
from pathlib import Path

import keras
import numpy as np
from sklearn.datasets import load_digits

import gradlower

SHARES = [0.55, 0.3, 0.15]


def prepare(folder):
    folder.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(64, "relu", name="hidden"), keras.layers.Dense(10, name="head")]
    model = keras.Sequential([keras.Input((64,)), *layers])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(0.2), loss, metrics=["accuracy"])
    gradlower.compile(model, folder / "digits.tflite", parameters_io=True, evaluate=True)

    digits, random = load_digits(), np.random.default_rng(0)
    x, y = (digits.data / 16).astype(np.float32), digits.target.astype(np.int32)
    # The shards differ in size, and each sees more of some digits than of others.
    order = np.argsort(y + random.normal(0, 4, len(y)))
    for number, rows in enumerate(np.split(order, (np.cumsum(SHARES[:-1]) * len(y)).astype(int))):
        test, train = np.split(random.permutation(rows), [len(rows) // 5])
        np.savez(folder / f"shard_{number}.npz", x=x[train], y=y[train], test_x=x[test], test_y=y[test])


if __name__ == "__main__":
    prepare(Path(sys.argv[1]))
