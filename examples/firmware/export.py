"""Writes net.c and net.h, an untrained CNN, and scikit-learn's digits as digits.h: `export.py FOLDER`."""

import sys
from pathlib import Path

import keras
import numpy as np
from sklearn.datasets import load_digits

import gradlower

BATCH = 8


def export(folder):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    hidden = [layers.Conv2D(12, 3, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 1)), *hidden, layers.Dense(10)], name="cnn")
    model.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    folder.mkdir(parents=True, exist_ok=True)
    gradlower.compile(model, folder / "net.c", target="c", batch_size={"train": BATCH, "infer": 1})

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    rows = ",\n".join(f"{{{str(row)[1:-1]}}}" for row in digits.data[order].astype(int).tolist())
    (folder / "digits.h").write_text(
        f"enum {{ BATCH = {BATCH}, DIGITS = {len(order)}, PIXELS = 64, CLASSES = 10 }};\n"
        f"static const unsigned char images[DIGITS][PIXELS] = {{\n{rows}}};\n"
        f"static const unsigned char labels[DIGITS] = {{{str(digits.target[order].tolist())[1:-1]}}};\n"
    )


if __name__ == "__main__":
    export(Path(sys.argv[1]))
