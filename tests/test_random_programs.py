"""Random programs against TensorFlow: interpreted, on LiteRT with and without XNNPACK, and on TFLite Micro."""

import re

import micro
import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from random_programs import random_program
from runtimes import assert_close, interpreters, invoke

import gradlower
from gradlower.samples.draw import Draw


def cases(program):
    """At each batch size: the arguments, upstream gradients, and TensorFlow's results and gradients."""
    for index in range(len(program.arguments[0].arrays)):
        arguments = [x.arrays[index] for x in program.arguments]
        upstream = [Draw(seed).floats(y.shapes[index]) for seed, y in enumerate(program.results)]
        found = list(map(np.asarray, program.on_tensorflow(*map(tf.constant, arguments + upstream))))
        yield arguments, upstream, found[: len(upstream)], found[len(upstream) :]


def assert_computes(program, examples, on_micro):
    content = gradlower.compile(program)
    devices = dict(zip(("XNNPACK", "builtin"), interpreters(content), strict=True))
    for inputs, expected in examples:
        assert_agree(gradlower.run(program, inputs).values(), expected, "run")
        for name, interpreter in devices.items():
            assert_agree(invoke(interpreter, inputs), expected, name)
        if on_micro:
            assert_agree(micro.run(gradlower.compile(program, target="micro"), inputs), expected, "Micro")


def assert_agree(got, expected, context):
    """Terms cancel in a chain, so errors count against the largest value of any result."""
    scale = np.float32(max(10, *(abs(x).max(initial=0) for x in expected)))
    for actual, wanted in zip(got, expected, strict=True):
        assert actual.shape == wanted.shape, context
        assert_close([np.append(actual, scale)], [np.append(wanted, scale)], context)


def is_static(program):
    """What Micro needs: one batch size, no size that depends on data, and no empty input or output."""
    is_sized_by_data = any(re.match("tf.(Where|Range|Segment)", step.op) for step in program.steps)
    is_empty = any(x.arrays[0].size == 0 for x in (*program.arguments, *program.results))
    return len(program.arguments[0].arrays) == 1 and not is_sized_by_data and not is_empty


def check_forward(program):
    examples = [(arguments, results) for arguments, _, results, _ in cases(program)]
    assert_computes(program.module(), examples, is_static(program))


def check_grad(program):
    examples = [(arguments + upstream, gradients) for arguments, upstream, _, gradients in cases(program)]
    assert_computes(gradlower.grad(program.module()), examples, is_static(program))


def check_exported(program):
    """The backward graph that TensorFlow itself builds."""
    specs = [tf.TensorSpec(x.sizes, x.arrays[0].dtype) for x in (*program.arguments, *program.results)]
    examples = [(x + dy, y + dx) for x, dy, y, dx in cases(program)]
    assert_computes(gradlower.load(exported(program.on_tensorflow, *specs)), examples, is_static(program))


@pytest.mark.parametrize("seed", range(48))
def test_random_program(seed):
    (check_grad, check_exported, check_grad, check_forward)[seed % 4](random_program(seed))
