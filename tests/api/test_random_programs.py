"""Random programs against TensorFlow: interpreted, on both kinds of LiteRT kernel, and on Micro and in C."""

import tempfile

import c_builds
import micro
import numpy as np
import pytest
import tensorflow as tf
from devices import plain_devices
from oracle import exported, flex_file
from program_cases import Training, assert_agree, cases, is_static, specs_of
from random_programs import random_program
from runtimes import RESOLVERS, interpreters, invoke

import gradlower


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


def check_forward(program):
    examples = [(arguments, results) for arguments, _, results, _ in cases(program)]
    assert_computes(program.module(), examples, is_static(program))


def check_grad(program):
    examples = [(arguments + upstream, gradients) for arguments, upstream, _, gradients in cases(program)]
    assert_computes(gradlower.grad(program.module()), examples, is_static(program))


def check_exported(program):
    """The backward graph that TensorFlow itself builds."""
    text = exported(program.on_tensorflow, *specs_of(program.arguments + program.results))
    examples = [(x + dy, y + dx) for x, dy, y, dx in cases(program)]
    assert_computes(gradlower.load(text), examples, is_static(program))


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
