"""Compares a `gradient` rule, with the lowerings of the ops that it builds, with a numerical derivative."""

from __future__ import annotations

import math
from collections.abc import Sequence
from random import Random

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gradlower.autodiff import numerical
from gradlower.autodiff.formulas import contributions
from gradlower.autodiff.program import differentiate
from gradlower.checker.equivalence import Refuted, Runner, Sides, labelled_inputs
from gradlower.checker.extremes import compare_at_extremes
from gradlower.checker.instances import MAIN, Instance
from gradlower.checker.report import counterexample
from gradlower.checker.seeds import MISFITS
from gradlower.checker.values import extreme_input_sets
from gradlower.dialects.dtypes import INEXACT, Array
from gradlower.dialects.functions import functions_of
from gradlower.dialects.table import Row
from gradlower.errors import GradlowerError, LoweringError
from gradlower.passes.compilation import Options
from gradlower.rules.builder import Settings
from gradlower.rules.driver import Stage, rewrite
from gradlower.rules.library import Rules, builtin_rules
from gradlower.rules.model import GradientRule, Rule

# Attributes and the weights of a resize are f32, and that much precision is lost on either side.
_TOLERANCE, _FLOOR = 2e-5, 1e-7


class _OneGradient(Rules):
    """Puts one `gradient` rule before the built-in ones."""

    def __init__(self, rule: GradientRule) -> None:
        super().__init__()
        self._rule = rule

    def __add__(self, other: Rules) -> Rules:
        self._parts = other._parts
        return self

    def gradients(self, row: Row | None = None) -> list[GradientRule]:
        return [self._rule] * (row is self._rule.pattern.row) + super().gradients(row)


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
    module = instance.module.clone()
    differentiate(module, MAIN, None, Options(_OneGradient(rule), fast_math))
    return module


def lowerings_used(backward: ModuleOp, meanings: Rules, fast_math: bool) -> set[Rule]:
    """Lowers the gradient ops in place, where their types are what the rules would see in `compile`."""
    fired = set()

    def on_fire(rule: Rule, op: Operation) -> None:
        fired.add(rule)

    rules = (builtin_rules("lower") + meanings).where(lambda rule: "training" in rule.pattern.row.families)
    rewrite(functions_of(backward)[MAIN], Stage(rules), Settings(fast_math, on_fire=on_fire))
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
    forward_machine = runner.interpreter(numerical.widened(instance.module))
    backward_machine = runner.interpreter(numerical.widened(backward))
    generator, agreed = np.random.default_rng(random.getrandbits(32)), 0

    def forward(inputs: Sequence[Array]) -> list[Array]:
        return forward_machine.call(MAIN, inputs)

    for narrow in input_sets:
        inputs = list(map(numerical.widened_array, narrow))
        try:
            results = list(filter(numerical.is_inexact, forward(inputs)))
        except MISFITS:
            continue
        if not results or not all(
            np.isfinite(x).all() for x in (*results, *filter(numerical.is_inexact, inputs))
        ):
            continue
        upstream = [np.asarray(numerical.random_like(result, generator).round(2)) for result in results]
        shown = labelled_inputs(instance.module, narrow) + [("upstream", dy) for dy in upstream]
        try:
            gradients = backward_machine.call(MAIN, [*inputs, *upstream])
        except LoweringError:
            continue
        except GradlowerError as fault:
            raise Refuted(counterexample(f"the gradient fails: {fault}", instance.module, shown)) from None
        varied = [index for index, array in enumerate(inputs) if numerical.is_inexact(array)]
        holds = True
        for index, gradient in zip(varied, gradients, strict=True):
            verdict = _agrees(forward, inputs, index, upstream, gradient, generator)
            if verdict is False:
                expected = numerical.numerical_gradient(forward, inputs, index, upstream)
                headline = f"the gradient of {shown[index][0]} is not the numerical derivative"
                shown += [(label, _shortened(x)) for label, x in (("expected", expected), ("got", gradient))]
                raise Refuted(counterexample(headline, instance.module, shown))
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
        moved = [*inputs[:index], np.asarray(inputs[index] + shift * direction), *inputs[index + 1 :]]
        try:
            change = numerical.directional_derivative(forward, moved, index, direction, step)
            return numerical.inner_product(upstream, change)
        except MISFITS:  # The step has left the op's domain, or changed the shape of a result.
            return math.nan

    step = numerical.STEP
    measured, claimed = slope(step), numerical.inner_product([gradient], [direction])
    tolerance = (
        _TOLERANCE * max(abs(measured), float(np.linalg.norm(gradient[np.isfinite(gradient)]))) + _FLOOR
    )
    if abs(measured - claimed) <= tolerance:
        return True
    others = [slope(step / 2, step / 2), slope(step / 2, -step / 2), slope(step * 8)]
    return False if all(abs(other - measured) <= tolerance / 2 for other in others) else None


def _shortened(array: Array) -> Array:
    """A number cut to the digits that differences are good to, which is about seven."""
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)
