"""Random programs against TensorFlow: interpreted, on both kinds of LiteRT kernel, and on Micro and in C."""

import re
import tempfile

import c_builds
import micro
import numpy as np
import pytest
import tensorflow as tf
from devices import plain_devices
from oracle import exported, flex_file
from random_programs import random_program
from runtimes import RESOLVERS, assert_close, interpreters, invoke

import gradlower
from gradlower.samples.draw import Draw


def cases(program):
    """At each batch size: the arguments, upstream gradients, and TensorFlow's results and gradients."""
    for index in range(len(program.arguments[0].arrays)):
        arguments = [x.arrays[index] for x in program.arguments]
        upstream = [Draw(seed).floats(y.shapes[index]) for seed, y in enumerate(program.results)]
        found = list(map(np.asarray, program.on_tensorflow(*map(tf.constant, arguments + upstream))))
        yield arguments, upstream, found[: len(upstream)], found[len(upstream) :]


def assert_computes(program, examples, is_static):
    content = gradlower.compile(program)
    devices = dict(zip(RESOLVERS, interpreters(content), strict=True))
    for inputs, expected in examples:
        assert_agree(gradlower.run(program, inputs).values(), expected, "run")
        for name, interpreter in devices.items():
            assert_agree(invoke(interpreter, inputs), expected, name)
        if is_static:
            assert_agree(micro.run(gradlower.compile(program, target="micro"), inputs), expected, "Micro")
            assert_agree(c_builds.run(program, [(None, inputs)])[0], expected, "C")


def assert_agree(got, expected, context):
    """Terms cancel in a chain, so errors count against the largest value of any result."""
    scale = np.float32(max(10, *(abs(x).max(initial=0) for x in expected)))
    for actual, wanted in zip(got, expected, strict=True):
        assert actual.shape == wanted.shape, context
        assert_close([np.append(actual, scale)], [np.append(wanted, scale)], context)


def is_static(program):
    """What Micro and C need: one batch size, no size that depends on data, and no empty input or output."""
    is_sized_by_data = any(re.match("tf.(Where|Range|Segment)", step.op) for step in program.steps)
    is_empty = any(x.arrays[0].size == 0 for x in (*program.arguments, *program.results))
    return len(program.arguments[0].arrays) == 1 and not is_sized_by_data and not is_empty


def check_forward(program):
    examples = [(arguments, results) for arguments, _, results, _ in cases(program)]
    assert_computes(program.module(), examples, is_static(program))


def check_grad(program):
    examples = [(arguments + upstream, gradients) for arguments, upstream, _, gradients in cases(program)]
    assert_computes(gradlower.grad(program.module()), examples, is_static(program))


def specs_of(values):
    return [tf.TensorSpec(x.sizes, x.arrays[0].dtype, f"x{index}") for index, x in enumerate(values)]


def check_exported(program):
    """The backward graph that TensorFlow itself builds."""
    text = exported(program.on_tensorflow, *specs_of(program.arguments + program.results))
    examples = [(x + dy, y + dx) for x, dy, y, dx in cases(program)]
    assert_computes(gradlower.load(text), examples, is_static(program))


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


def assert_trains(program, module, source):
    devices = plain_devices(gradlower.compile(source))
    for arguments, upstream, _, _ in [*cases(program)] * 2:
        expected = module.train(*arguments, *upstream)
        for name, device in zip(RESOLVERS, devices, strict=True):
            found = device("train", **{f"x{index}": x for index, x in enumerate(arguments + upstream)})
            assert_agree([found[key] for key in expected], list(map(np.asarray, expected.values())), name)


def check_with_variables(program):
    module = Training(program, in_loop=False)
    assert_trains(program, module, module)


def check_in_loop(program):
    module = Training(program, in_loop=True)
    assert_trains(program, module, module)


def check_converted(program):
    """The converter fuses and rewrites ops, which gradlower must understand again."""
    module = Training(program, in_loop=False)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, {"train": module.train})
        assert_trains(program, module, flex_file(folder))


CHECKS = (*[check_grad, check_exported] * 3, check_forward, check_with_variables, check_in_loop)


@pytest.mark.parametrize("seed", range(36))
def test_random_program(seed):
    CHECKS[seed % len(CHECKS)](random_program(seed))


def test_random_program_through_the_converter():
    check_converted(random_program(37))
