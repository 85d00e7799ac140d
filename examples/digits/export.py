"""Exports one SGD step of a small dense network as MLIR. This script made step.mlir; it needs TensorFlow."""

from pathlib import Path

import tensorflow as tf

BATCH, PIXELS, HIDDEN, CLASSES = 32, 64, 64, 10
LEARNING_RATE = 0.2


@tf.function
def step(images, labels, w1, b1, w2, b2):
    weights = [w1, b1, w2, b2]
    with tf.GradientTape() as tape:
        tape.watch(weights)
        logits = tf.nn.relu(images @ w1 + b1) @ w2 + b2
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    gradients = tape.gradient(loss, weights)
    return loss, logits, *(w - LEARNING_RATE * g for w, g in zip(weights, gradients, strict=True))


if __name__ == "__main__":
    concrete = step.get_concrete_function(
        tf.TensorSpec([BATCH, PIXELS]),
        tf.TensorSpec([BATCH], tf.int32),
        *map(tf.TensorSpec, ([PIXELS, HIDDEN], [HIDDEN], [HIDDEN, CLASSES], [CLASSES])),
    )
    Path(__file__).with_name("step.mlir").write_text(tf.mlir.experimental.convert_function(concrete))
