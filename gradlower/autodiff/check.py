"""Compares the symbolic gradients of a program with its numerical derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.autodiff import numerical
from gradlower.autodiff.numerical import Function, basis, directional_derivative, inner_product, is_inexact
from gradlower.autodiff.program import Wrt, chosen_inputs, differentiate
from gradlower.dialects.dtypes import Array
from gradlower.dialects.equivalents import use_equivalents
from gradlower.dialects.functions import entry_point, input_names, output_names
from gradlower.dialects.locations import at_op
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError, note
from gradlower.passes.compilation import Options
from gradlower.passes.raising import raise_ops
from gradlower.rules.adoption import adopt

TOLERANCE = 1e-5
# An input and a result of at most this many numbers each are compared entry by entry.
_JACOBIAN_LIMIT = 128
_PROBES = 3
# A later step is tried only where the others disagree: it may avoid a kink, or suit the scale better.
_STEPS = (numerical.STEP, 1e-8, 1e-4)
_UNKNOWN_SIZE = 2

# From a step to the numerical derivative of each result, along one direction.
_Change = Callable[[float], dict[str, Array]]


@dataclass(frozen=True)
class GradientReport:
    """The largest disagreement between a symbolic and a numerical derivative."""

    error: float  # Relative to the larger of the two.
    input: str
    input_index: tuple[int, ...] | None  # None stands for a random combination of all the elements.
    output: str
    output_index: tuple[int, ...] | None
    symbolic: float
    numerical: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        output, input = _element(self.output, self.output_index), _element(self.input, self.input_index)
        return (
            f"gradients {'agree' if self.passed else 'differ'}: "
            f"the largest relative error is {self.error:.1e} "
            f"(tolerance {self.tolerance:g}), in the derivative of {output} for {input}: "
            f"{self.symbolic:.9g} symbolic, {self.numerical:.9g} numerical"
        )


def _element(name: str, index: tuple[int, ...] | None) -> str:
    return f"a random combination of {name}" if index is None else f"{name}{list(index) or ''}"


def check_program(
    module: ModuleOp,
    inputs: Sequence[Array] | None,
    signature: str | None,
    wrt: Wrt,
    options: Options,
    tolerance: float = TOLERANCE,
) -> GradientReport:
    """Compares gradients with numerical derivatives, at `inputs` or else at a seeded random point."""
    entry, random = entry_point(module, signature), np.random.default_rng(0)
    use_equivalents(module)
    raise_ops(module, options)
    adopt(module, options.rules)
    backward = module.clone() if numerical.has_f32_only_ops(module) else numerical.widened(module)
    differentiate(backward, signature, wrt, options)
    forward, pull_back = (numerical.as_function(x, entry.sym_name.data, options) for x in (module, backward))
    point, results = _usable_point(entry, forward, inputs, random)
    floats = {name: y for name, y in zip(output_names(entry), results, strict=True) if is_inexact(y)}
    chosen = {index: input_names(entry)[index] for index in chosen_inputs(entry, wrt)}
    comparison = _Comparison(forward, pull_back, point, floats, chosen, tolerance)
    if worst := max(comparison.reports(random), key=lambda report: report.error, default=None):
        return worst
    raise InputError(at_op(entry, "there is nothing to compare: the inputs or the results are empty"))


def _drawn_inputs(entry: FuncOp, random: np.random.Generator) -> Iterator[list[Array]]:
    """Random points, from the most telling to those that logarithms and small tables accept."""
    for low, high, integer in ((-1.5, 1.5, 1), (0.1, 0.9, 1), (-1.5, 1.5, 0), (0.1, 0.9, 0), (1.1, 2, 0)):
        arrays = []
        for name, argument in zip(input_names(entry), entry.args, strict=True):
            tensor = Tensor.of_type(argument.type)
            if tensor.shape is None or not tensor.dtype.is_numeric:
                raise InputError(
                    at_op(entry, f"cannot draw '{name}', which is {tensor}; give it with --inputs")
                )
            shape = [size if isinstance(size, int) else _UNKNOWN_SIZE for size in tensor.shape]
            real, imaginary = random.uniform(low, high, (2, *shape))
            values = {"float": real, "complex": real + 1j * imaginary, "bool": real > (low + high) / 2}
            integers = np.full(shape, integer, tensor.dtype.numpy)
            arrays.append(np.asarray(values.get(tensor.dtype.kind, integers)))
        yield arrays


def _usable_point(
    entry: FuncOp, forward: Function, inputs: Sequence[Array] | None, random: np.random.Generator
) -> tuple[list[Array], Sequence[Array]]:
    """The given inputs, or else the first drawn ones with finite results, and those results."""
    candidates = _drawn_inputs(entry, random) if inputs is None else [[*map(numerical.widened_array, inputs)]]
    notes = []
    for point in candidates:
        try:
            results = forward(point)
        except InputError as error:
            if inputs is not None:
                raise
            notes = [note(error.diagnostics[0].message, error.diagnostics[0].location)]
            continue
        if numerical.are_finite(results):
            return point, results
    which = "random inputs; give suitable ones with --inputs" if inputs is None else "these inputs"
    raise InputError(at_op(entry, f"the program has no finite results for {which}", notes))


@dataclass
class _Comparison:
    forward: Function
    pull_back: Function
    point: list[Array]
    outputs: dict[str, Array]
    chosen: dict[int, str]
    tolerance: float

    def reports(self, random: np.random.Generator) -> Iterator[GradientReport]:
        small = [index for index in self.chosen if self.point[index].size <= _JACOBIAN_LIMIT]
        elements = [
            (index, at, direction, self._change(index, direction))
            for index in small
            for at, direction in basis(self.point[index])
        ]
        for name, y in self.outputs.items():
            for _ in range(_PROBES if y.size else 0):
                upstream = numerical.random_like(y, random)
                for index, gradient in self._gradients(name, upstream).items():
                    if gradient.size and (index not in small or y.size > _JACOBIAN_LIMIT):
                        yield self._probed(index, gradient, name, upstream, random)
            for position, upstream in basis(y) if small and y.size <= _JACOBIAN_LIMIT else ():
                gradients = self._gradients(name, upstream)
                for index, at, direction, change in elements:
                    report = self._compared(index, gradients[index], direction, name, upstream, change)
                    yield replace(report, input_index=at, output_index=position)

    def _gradients(self, output: str, upstream: Array) -> dict[int, Array]:
        seeds = [upstream if name == output else np.zeros_like(y) for name, y in self.outputs.items()]
        return dict(zip(self.chosen, self.pull_back([*self.point, *seeds]), strict=True))

    def _change(self, index: int, direction: Array) -> _Change:
        derivative = partial(directional_derivative, self.forward, self.point, index, direction)
        return cache(lambda step: dict(zip(self.outputs, derivative(step), strict=True)))

    def _compared(
        self, index: int, gradient: Array, direction: Array, output: str, upstream: Array, change: _Change
    ) -> GradientReport:
        moving = direction != 0  # A NaN elsewhere in the gradient is reported where it is.
        symbolic = inner_product([gradient[moving]], [direction[moving]])
        # Differences carry the rounding of the results, so a derivative far below them is noise.
        floor = 1e-4 * (1 + float(np.linalg.norm(upstream * self.outputs[output])))
        outcomes = []
        for step in _STEPS:
            estimate = inner_product([upstream], [change(step)[output]])
            error = abs(symbolic - estimate) / max(abs(symbolic), abs(estimate), floor)
            outcomes.append((math.inf if math.isnan(error) else error, estimate))
            if error <= self.tolerance:
                break
        error, estimate = min(outcomes)
        return GradientReport(
            error, self.chosen[index], None, output, None, symbolic, estimate, self.tolerance
        )

    def _probed(
        self, index: int, gradient: Array, output: str, upstream: Array, random: np.random.Generator
    ) -> GradientReport:
        """The check along a random direction. A disagreement is bisected down to one element."""
        direction = numerical.random_like(gradient, random)

        def along(part: range) -> GradientReport:
            masked = np.zeros_like(direction)
            masked.flat[part.start : part.stop] = direction.flat[part.start : part.stop]
            masked /= np.abs(masked).max()
            return self._compared(index, gradient, masked, output, upstream, self._change(index, masked))

        whole = report = along(part := range(gradient.size))
        while not report.passed and len(part) > 1:
            halves = part[: len(part) // 2], part[len(part) // 2 :]
            report, part = max(((along(half), half) for half in halves), key=lambda pair: pair[0].error)
        if report.passed:
            return whole
        return replace(report, input_index=tuple(map(int, np.unravel_index(part.start, gradient.shape))))
