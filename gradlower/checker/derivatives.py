"""Compares a `gradient` rule, with the lowerings of the ops that it builds, with a numerical derivative."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from random import Random

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from gradlower.autodiff import numerical
from gradlower.autodiff.formulas import contributions
from gradlower.autodiff.program import differentiate
from gradlower.checker.equivalence import Runner, Sides
from gradlower.checker.extremes import compare_at_extremes
from gradlower.checker.instances import MAIN, Instance
from gradlower.checker.report import Refuted, input_labels
from gradlower.checker.seeds import MISFITS
from gradlower.checker.values import extreme_input_sets
from gradlower.dialects.dtypes import INEXACT, Array
from gradlower.dialects.functions import functions_of
from gradlower.errors import GradlowerError, LoweringError
from gradlower.passes.compilation import Options
from gradlower.passes.rewriting import is_for_training_op
from gradlower.rules.builder import Settings
from gradlower.rules.driver import Stage, rewrite
from gradlower.rules.library import builtin_rules, rules_of
from gradlower.rules.model import GradientRule, Rule, RuleFile

# Attributes and the weights of a resize are f32, and that much precision is lost on either side.
_TOLERANCE, _FLOOR = 2e-5, 1e-7


def why_gradient_declines(rule: GradientRule, instance: Instance, settings: Settings) -> str | None:
    """Why `rule` does not differentiate the op, or None if it does."""
    op, facts = (copy := instance.copy()).op, copy.facts()
    wanted = [
        x for x in op.operands if facts[x].constant is None and facts[x].dtype.kind in (*INEXACT, "handle")
    ]
    try:
        contributions(op, [rule], list(op.results), wanted, facts, settings)
    except LoweringError as error:
        return error.diagnostics[0].notes[0].message
    return None


def backward_program(rule: GradientRule, instance: Instance, fast_math: bool) -> ModuleOp:
    """The gradient of an instance, with `rule` before the built-in rules."""
    module, rules = instance.module.clone(), rules_of(rule.span.source, RuleFile(gradients=[rule]))
    differentiate(module, MAIN, None, Options(rules, fast_math))
    return module


def lowerings_used(backward: ModuleOp, runner: Runner) -> set[Rule]:
    """Lowers the gradient ops in place, where their types are what the rules would see in `compile`."""
    fired: set[Rule] = set()
    stage = Stage((builtin_rules("lower") + runner.meanings).where(is_for_training_op))
    settings = Settings(runner.fast_math, on_fire=lambda rule, op: fired.add(rule))
    rewrite(functions_of(backward)[MAIN], stage, settings)
    return fired


def compare_with_derivative(
    instance: Instance,
    backward: ModuleOp,
    input_sets: Sequence[Sequence[Array]],
    runner: Runner,
    random: Random,
) -> int:
    """The number of input sets on which `backward` is the derivative, along random directions.

    Raises Refuted. Inputs at which the op is not smooth do not count.
    """
    forward = partial(runner.interpreter(numerical.widened(instance.module)).call, MAIN)
    pull_back = partial(runner.interpreter(numerical.widened(backward)).call, MAIN)
    generator, agreed = np.random.default_rng(random.getrandbits(32)), 0
    for narrow in input_sets:
        inputs = list(map(numerical.widened_array, narrow))
        try:
            results = list(filter(numerical.is_inexact, forward(inputs)))
        except MISFITS:
            continue
        if not results or not numerical.are_finite([*results, *inputs]):
            continue
        upstream = [np.asarray(numerical.random_like(result, generator).round(2)) for result in results]
        shown = [("upstream", dy) for dy in upstream]
        try:
            gradients = pull_back([*inputs, *upstream])
        except LoweringError:
            continue
        except GradlowerError as fault:
            raise Refuted(f"the gradient fails: {fault}", instance.module, narrow, shown) from None
        varied = [index for index, array in enumerate(inputs) if numerical.is_inexact(array)]
        holds = True
        for index, gradient in zip(varied, gradients, strict=True):
            verdict = _agrees(forward, inputs, index, upstream, gradient, generator)
            if verdict is False:
                expected = numerical.numerical_gradient(forward, inputs, index, upstream)
                label = input_labels(instance.module)[index]
                headline = f"the gradient of {label} is not the numerical derivative"
                shown += [("expected", _shortened(expected)), ("got", _shortened(gradient))]
                raise Refuted(headline, instance.module, narrow, shown)
            holds &= verdict is True
        agreed += holds
    return agreed


def compare_with_builtin_gradient(
    instance: Instance, backward: ModuleOp, runner: Runner, random: Random
) -> None:
    """Raises Refuted where `backward` overflows and the op's built-in gradient, if it has one, does not."""
    builtin = instance.module.clone()
    try:
        differentiate(builtin, MAIN, None, Options(fast_math=runner.fast_math))
        results = runner.interpreter(instance.module).call(MAIN, instance.inputs)
    except MISFITS:
        return
    upstream = [np.ones_like(result) for result in results if numerical.is_inexact(result)]
    input_sets = ([*inputs, *upstream] for inputs in extreme_input_sets(instance.inputs, random))
    compare_at_extremes(Sides(builtin, backward, runner), input_sets, only_range=True)


def _agrees(
    forward: numerical.Function,
    inputs: Sequence[Array],
    index: int,
    upstream: Sequence[Array],
    gradient: Array,
    generator: np.random.Generator,
) -> bool | None:
    """Whether gradient and differences agree. None where the differences depend on the step or the side."""
    if gradient.shape != inputs[index].shape:
        return False
    direction = numerical.random_like(inputs[index], generator)

    def slope(step: float, shift: float = 0) -> float:
        moved = numerical.shifted(inputs, index, shift * direction)
        try:
            change = numerical.directional_derivative(forward, moved, index, direction, step)
            return numerical.inner_product(upstream, change)
        except MISFITS:  # The step has left the op's domain, or changed the shape of a result.
            return math.nan

    step = numerical.STEP
    measured, claimed = slope(step), numerical.inner_product([gradient], [direction])
    scale = max(abs(measured), float(np.linalg.norm(gradient[np.isfinite(gradient)])))
    tolerance = _TOLERANCE * scale + _FLOOR
    if abs(measured - claimed) <= tolerance:
        return True
    others = [slope(step / 2, step / 2), slope(step / 2, -step / 2), slope(step * 8)]
    return False if all(abs(other - measured) <= tolerance / 2 for other in others) else None


def _shortened(array: Array) -> Array:
    """A number cut to the digits that differences are good to, which is about seven."""
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)
