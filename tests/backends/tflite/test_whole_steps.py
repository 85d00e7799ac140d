"""Training steps that meet the faults of the oldest runtimes. `make test-oldest` runs them there."""

import keras
import micro
import numpy as np
import pytest
from devices import plain_devices
from keras import layers
from keras_steps import keras_step
from runtimes import assert_close

import gradlower

BATCH = 8
MODELS = {
    "lenet": lambda: (
        (28, 28, 1),
        [
            *(layers.Conv2D(3, 5, padding="same", activation="tanh"), layers.AveragePooling2D(2)),
            *(layers.Conv2D(4, 5, activation="tanh"), layers.MaxPooling2D(), layers.Flatten()),
        ],
    ),
    "group normalisation": lambda: (
        (4, 4, 2),
        [layers.Conv2D(4, 3), layers.GroupNormalization(2), layers.Flatten()],
    ),
}


def on_micro(content):
    interpreter = micro.interpreter(content)

    def train(_, x, y):
        for index, array in enumerate([np.int32([1]), x, y]):
            interpreter.set_input(array, index)
        interpreter.invoke()
        return {"loss": interpreter.get_output(1)}

    return train


@pytest.mark.parametrize("name", MODELS)
def test_it_trains_as_keras_does(name):
    keras.utils.set_random_seed(0)
    shape, hidden = MODELS[name]()
    model = keras.Sequential([keras.Input(shape), *hidden, layers.Dense(3)])
    model.compile(keras.optimizers.SGD(0.05), "mse")
    devices = plain_devices(gradlower.compile(model))
    devices.append(on_micro(gradlower.compile(model, target="micro", batch_size=BATCH)))
    random = np.random.default_rng(0)
    for _ in range(3):
        x, y = (random.normal(size=(BATCH, *sizes)).astype(np.float32) for sizes in (shape, (3,)))
        expected = keras_step(model, x, y)
        for device in devices:
            assert_close([device("train", x=x, y=y)["loss"]], [expected])
