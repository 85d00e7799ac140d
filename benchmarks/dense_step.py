"""One SGD step of a 784-128-10 ReLU network at batch 32, exported as MLIR, on one thread.

The weights are arguments and results. Every contender is fed inputs that it already holds.
"""

import numpy as np
import tensorflow as tf
from timing import median_milliseconds

import gradlower
from gradlower.backends.tflite.runner import invoke, litert

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)


def step(x, labels, *weights):
    with tf.GradientTape() as tape:
        tape.watch(weights)
        w1, b1, w2, b2 = weights
        logits = tf.nn.relu(x @ w1 + b1) @ w2 + b2
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    return loss, *(w - 0.1 * g for w, g in zip(weights, tape.gradient(loss, weights), strict=True))


rng = np.random.default_rng(0)
x, *weights = (rng.normal(0, 0.1, s).astype(np.float32) for s in [(32, 784), (784, 128), 128, (128, 10), 10])
inputs = [x, rng.integers(0, 10, 32, np.int32), *weights]
tensors = list(map(tf.constant, inputs))
plain, xla = (tf.function(step, jit_compile=jit).get_concrete_function(*tensors) for jit in (False, True))

device = litert(gradlower.compile(tf.mlir.experimental.convert_function(plain)))
for got, expected in zip(invoke(device, inputs), plain(*tensors), strict=True):
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6)

times = median_milliseconds(
    {"gradlower": device.invoke, "tf.function": lambda: plain(*tensors), "jit_compile": lambda: xla(*tensors)}
)
for name, milliseconds in times.items():
    print(f"{name:12} {milliseconds:.3f} ms")
