"""A small CNN learns the digits on TFLite Micro, inside an arena of 256 KB."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
from keras import layers
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tflite_micro.python.tflite_micro import runtime

ARENA_BYTES, BATCH, EPOCHS = 256 * 1024, 16, 8


def save_model(path):
    keras.utils.set_random_seed(0)
    hidden = [
        layers.Conv2D(8, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.1),
    ]
    model = keras.Sequential([keras.Input((8, 8, 1)), *hidden, layers.Dense(10)])
    model.compile(keras.optimizers.Adam(0.01), keras.losses.CategoricalCrossentropy(from_logits=True))
    model.save(path)


class Device:
    """Stands for the firmware, which knows the model from the header's constants."""

    def __init__(self, model, header):
        self.micro = runtime.Interpreter.from_file(str(model), arena_size=ARENA_BYTES)
        self.at = {name: int(n) for name, n in re.findall(r"#define DIGITS_(\w+) (\d+)", header.read_text())}

    def run(self, mode, **inputs):
        """Micro reuses its inputs' memory, so they are set before every call."""
        self.micro.set_input(np.int32([self.at[f"MODE_{mode}"]]), 0)
        for name, array in inputs.items():
            self.micro.set_input(array, self.at[f"{mode}_IN_{name}"])
        self.micro.invoke()
        outputs = (name for name in self.at if name.startswith(f"{mode}_OUT_"))
        return {name.partition("_OUT_")[2]: self.micro.get_output(self.at[name]) for name in outputs}


def main(folder):
    source, model, header = (folder / f"digits.{suffix}" for suffix in ("keras", "tflite", "h"))
    save_model(source)
    flags = ["--target", "micro", "--batch-size", str(BATCH), "--weights-io", "--header", header.name]
    command = ["compile", source.name, "-o", model.name, *flags]
    print("gradlower", *command, flush=True)
    subprocess.run([Path(sys.executable).with_name("gradlower"), *command], cwd=folder, check=True)

    digits = load_digits()
    images, targets = (
        (digits.images[..., None] / 16).astype(np.float32),
        np.eye(10, dtype="f4")[digits.target],
    )
    train_x, test_x, train_y, test_y = train_test_split(images, targets, test_size=22 * BATCH, random_state=0)

    def accuracy(device):
        logits = [device.run("INFER", X=x)["OUTPUT"] for x in test_x.reshape(-1, BATCH, 8, 8, 1)]
        return np.mean(np.concatenate(logits).argmax(1) == test_y.argmax(1))

    device, random = Device(model, header), np.random.default_rng(0)
    for epoch in range(1, EPOCHS + 1):
        batches = random.permutation(len(train_x))[: len(train_x) // BATCH * BATCH].reshape(-1, BATCH)
        loss = np.mean([device.run("TRAIN", X=train_x[rows], Y=train_y[rows])["LOSS"] for rows in batches])
        print(f"epoch {epoch}   loss {loss:.3f}   test accuracy {accuracy(device):.1%}", flush=True)

    restarted = Device(model, header)
    restarted.run("SET_WEIGHTS", **device.run("GET_WEIGHTS"))
    print(f"after a restart, with the weights written back: {accuracy(restarted):.1%}", flush=True)
    device.micro.print_allocations()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
