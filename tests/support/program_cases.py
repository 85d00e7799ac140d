"""What TensorFlow makes of a random program: its answers, and a training step round it."""

import re

import numpy as np
import tensorflow as tf
from random_programs import SIZED_BY_DATA
from runtimes import assert_close

from gradlower.samples.draw import Draw


def cases(program):
    """At each batch size: the arguments, upstream gradients, and TensorFlow's results and gradients."""
    for index in range(len(program.arguments[0].arrays)):
        arguments = [x.arrays[index] for x in program.arguments]
        upstream = [Draw(seed).floats(y.shapes[index]) for seed, y in enumerate(program.results)]
        found = list(map(np.asarray, program.on_tensorflow(*map(tf.constant, arguments + upstream))))
        yield arguments, upstream, found[: len(upstream)], found[len(upstream) :]


def assert_agree(got, expected, context):
    """Terms cancel in a chain, so errors count against the largest value of any result."""
    scale = np.float32(max(10, *(abs(x).max(initial=0) for x in expected)))
    for actual, wanted in zip(got, expected, strict=True):
        assert actual.shape == wanted.shape, context
        assert_close([np.append(actual, scale)], [np.append(wanted, scale)], context)


def is_static(program):
    """What Micro and C need: one batch size, no size that depends on data, and no empty input or output."""
    is_sized_by_data = any(re.match(SIZED_BY_DATA, step.op) for step in program.steps)
    is_empty = any(x.arrays[0].size == 0 for x in (*program.arguments, *program.results))
    return len(program.arguments[0].arrays) == 1 and not is_sized_by_data and not is_empty


def specs_of(values):
    return [tf.TensorSpec(x.sizes, x.arrays[0].dtype, f"x{index}") for index, x in enumerate(values)]


class Training(tf.Module):
    """Arguments of a fixed shape become weights, each with a sum of its gradients."""

    def __init__(self, program, in_loop):
        given = program.arguments + program.results
        floats = [index for index, x in enumerate(program.arguments) if x.is_float]
        fixed = [index for index in floats if None not in given[index].sizes]
        self.weights = [tf.Variable(given[index].arrays[0]) for index in fixed]
        self.sums = [tf.Variable(tf.zeros_like(weight)) for weight in self.weights]

        def step(tensors):
            weights = dict(zip(fixed, map(tf.identity, self.weights), strict=True))
            found = program.on_tensorflow(*(weights.get(index, x) for index, x in enumerate(tensors)))
            gradients = dict(zip(floats, found[len(program.results) :], strict=True))
            for index, total in zip(fixed, self.sums, strict=True):
                total.assign(0.5 * total + tf.reshape(gradients[index], total.shape))
            return found

        def train(*tensors):
            found = step(tensors)
            if in_loop:
                # Flat, as TensorFlow knows less about some shapes in a loop.
                def body(left, _):
                    return left - 1, tf.concat([tf.reshape(x, [-1]) for x in step(tensors)], 0)

                start, shapes = (tf.size(tensors[0]) % 2 + 1, tf.zeros([0])), ([], [None])
                found += tf.while_loop(
                    lambda left, _: left > 0, body, start, tuple(map(tf.TensorShape, shapes))
                )[1:]
            return {f"y{index}": tf.identity(y) for index, y in enumerate([*found, *self.sums])}

        self.train = tf.function(train, input_signature=specs_of(given), autograph=False)
