"""The benchmark's Keras models, each wrapped as a module with `train` and `infer` signatures."""

from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def mlp(x):
    return layers.Dense(128, activation="relu")(x)


def lenet(x):
    for channels, padding in ((6, "same"), (16, "valid")):
        x = layers.MaxPooling2D()(layers.Conv2D(channels, 5, padding=padding, activation="relu")(x))
    return layers.Dense(84, activation="relu")(layers.Dense(120, activation="relu")(layers.Flatten()(x)))


def normalized(layer, x):
    return layers.BatchNormalization()(layer(x))


def ds_cnn(x):
    x = layers.ReLU()(normalized(layers.Conv2D(64, (10, 4), strides=2, padding="same"), x))
    for _ in range(4):
        x = layers.ReLU()(normalized(layers.DepthwiseConv2D(3, padding="same"), x))
        x = layers.ReLU()(normalized(layers.Conv2D(64, 1), x))
    return layers.GlobalAveragePooling2D()(x)


def resnet8(x):
    x = layers.ReLU()(normalized(layers.Conv2D(16, 3, padding="same"), x))
    for channels, stride in ((16, 1), (32, 2), (64, 2)):
        y = layers.ReLU()(normalized(layers.Conv2D(channels, 3, strides=stride, padding="same"), x))
        y = normalized(layers.Conv2D(channels, 3, padding="same"), y)
        x = layers.ReLU()(y + (x if stride == 1 else layers.Conv2D(channels, 1, strides=stride)(x)))
    return layers.Flatten()(layers.AveragePooling2D(8)(x))


def lstm(x):
    return layers.LSTM(64)(x)


def transformer(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(128, activation="relu")(x)))
    return layers.GlobalAveragePooling1D()(x)


def momentum():
    return keras.optimizers.SGD(0.01, momentum=0.9)


@dataclass(frozen=True)
class Case:
    body: object
    input_shape: tuple
    batch: int
    optimizer: object
    classes: int = 10
    infers_without_flex: bool = True  # Whether the converter's own `infer` runs on stock LiteRT.

    def data(self):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(self.batch, *self.input_shape)).astype(np.float32)
        return {
            "x": x,
            "y": np.eye(self.classes, dtype=np.float32)[rng.integers(0, self.classes, self.batch)],
        }


CASES = {
    "mlp": Case(mlp, (784,), 32, keras.optimizers.Adam),
    "lenet5": Case(lenet, (28, 28, 1), 32, momentum),
    "ds_cnn": Case(ds_cnn, (49, 10, 1), 8, keras.optimizers.Adam, classes=12),
    "resnet8": Case(resnet8, (32, 32, 3), 8, momentum),
    "lstm": Case(lstm, (32, 9), 8, keras.optimizers.Adam, infers_without_flex=False),
    "transformer": Case(transformer, (32, 64), 8, keras.optimizers.Adam),
}


class Trainer(tf.Module):
    """Every instance for one case starts from the same weights."""

    def __init__(self, case, any_batch=False, jit_compile=False):
        keras.utils.set_random_seed(0)
        inputs = keras.Input(case.input_shape)
        self.model = keras.Model(inputs, layers.Dense(case.classes)(case.body(inputs)))
        self.optimizer = case.optimizer()
        self.optimizer.build(self.model.trainable_variables)
        self.tracked = [variable.value for variable in (*self.model.variables, *self.optimizer.variables)]
        batch = None if any_batch else case.batch
        x, y = tf.TensorSpec([batch, *case.input_shape]), tf.TensorSpec([batch, case.classes])
        self.train = tf.function(self._train, input_signature=[x, y], jit_compile=jit_compile)
        self.infer = tf.function(lambda x: {"output": self.model(x)}, input_signature=[x])

    def _train(self, x, y):
        with tf.GradientTape() as tape:
            logits = self.model(x, training=True)
            loss = tf.reduce_mean(keras.losses.categorical_crossentropy(y, logits, from_logits=True))
        weights = self.model.trainable_variables
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return {"loss": loss}

    def save(self, folder):
        tf.saved_model.save(self, str(folder), signatures={"train": self.train, "infer": self.infer})
