"""Small Keras models, a batch for them, and Keras's own training step."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(6, 4)).astype(np.float32), RANDOM.normal(size=(6, 2)).astype(np.float32)


def small(optimizer="sgd", loss="mse", *hidden, batch_size=None):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,), batch_size), *hidden, layers.Dense(2, name="head")])
    model.compile(optimizer, loss)
    return model


def keras_step(model, x, y):
    """The loss of one eager step, as `fit` would take it."""
    model.reset_metrics()
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_weights)
    return np.float32(model.train_step(tf.nest.map_structure(tf.constant, (x, y)))["loss"])


class Subclass(keras.Model):
    def __init__(self):
        super().__init__()
        self.head = layers.Dense(2, name="head")

    def call(self, x):
        return self.head(x)
