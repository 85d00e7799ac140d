"""Runs a program before and after one firing of a rule, and compares the results."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from gradlower.autodiff.numerical import is_inexact, widened, widened_array
from gradlower.checker.instances import MAIN, Instance
from gradlower.checker.report import Labelled, Refuted
from gradlower.checker.seeds import MISFITS
from gradlower.dialects.dtypes import Array
from gradlower.dialects.state import SCRATCH
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError, RuleError
from gradlower.interpreter import Interpreter
from gradlower.rules.library import Rules

# Relative to each expected value, and to the largest one. Both are far below one part in a thousand.
_TOLERANCE, _FLOOR = 2e-5, 2e-6


@dataclass(frozen=True)
class Runner:
    """Runs programs, with the rules that give ops their meaning."""

    meanings: Rules
    fast_math: bool

    def interpreter(self, module: ModuleOp) -> Interpreter:
        return Interpreter(module, self.meanings, self.fast_math)

    def runs(self, module: ModuleOp, inputs: Sequence[Array]) -> bool:
        try:
            self.interpreter(module).call(MAIN, inputs)
        except MISFITS:
            return False
        return True

    def refutation(self, instance: Instance, error: RuleError) -> str:
        """Raises Refuted for a rule that fails on a valid program. Otherwise says why this one is not."""
        if not self.runs(instance.module, instance.inputs):
            return error.diagnostics[0].message
        raise Refuted(error.diagnostics[0].message, instance.module) from None


class Sides:
    """A program before and after a rule. Their interpreters keep what they lower from one run to the next."""

    def __init__(self, before: ModuleOp, after: ModuleOp, runner: Runner) -> None:
        self.before, self.after, self.runner = before, after, runner
        self.original, self.rewritten = runner.interpreter(before), runner.interpreter(after)


def outcome(interpreter: Interpreter, inputs: Sequence[Array]) -> list[Array]:
    """The results, with lists taken apart, and then what the variables hold."""
    interpreter.variables.clear()
    results = interpreter.call(MAIN, inputs)
    state = [array for name, array in sorted(interpreter.variables.items()) if not name.startswith(SCRATCH)]
    return list(_arrays_in([results, state]))


def _arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        value = value.tolist()
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _arrays_in(item)
    else:
        yield value if isinstance(value, np.ndarray) else np.asarray(repr(value))


def compare(sides: Sides, input_sets: Iterable[Sequence[Array]], is_exact: bool) -> int:
    """The number of input sets on which both programs agree; the first may reject some. Raises Refuted.

    Unless the rule `is_exact`, only the elements count whose expected value is finite.
    """
    agreed = 0
    for inputs in input_sets:
        try:
            expected = outcome(sides.original, inputs)
        except MISFITS:
            continue
        try:
            got = outcome(sides.rewritten, inputs)
        except LoweringError:  # An op that gradlower cannot run is an error for the user, not a wrong result.
            continue
        except MISFITS as fault:
            raise Refuted(f"its replacement fails: {fault}", sides.before, inputs) from None
        difference = _difference(expected, got, is_exact)
        if difference and not _is_rounding(sides, inputs, expected, got):
            raise Refuted(difference[0], sides.before, inputs, difference[1])
        agreed += not expected or any(
            not is_inexact(x) or not x.size or np.isfinite(x).any() for x in expected
        )
    return agreed


def _difference(
    expected: Sequence[Array], got: Sequence[Array], is_exact: bool, least_scale: float = 0
) -> tuple[str, Labelled] | None:
    if len(expected) != len(got):
        return f"it gives {len(got)} tensors, not {len(expected)}", []
    for index, (wanted, found) in enumerate(zip(expected, got, strict=True)):
        shown = [("expected", wanted), ("got", found)]
        if wanted.shape != found.shape or wanted.dtype != found.dtype:
            types = [f"{x.dtype}{list(x.shape)}" for x in (found, wanted)]
            return f"result {index} is {types[0]}, not {types[1]}", shown
        if (wrong := _mismatches(wanted, found, is_exact, least_scale)).any():
            return mismatch_at(index, wrong, wanted, found), shown
    return None


def mismatch_at(index: int, wrong: Array, wanted: Array, found: Array) -> str:
    """Describes the first element of a result that `wrong` marks."""
    at = tuple(map(int, np.argwhere(wrong)[0]))
    place = f"result {index} at {list(at)}" if at else f"result {index}"
    return f"{place} is {found[at]!s}, not {wanted[at]!s}"


def _mismatches(wanted: Array, found: Array, is_exact: bool, least_scale: float) -> Array:
    if not is_inexact(wanted):
        return np.asarray(wanted != found)
    wanted, found = widened_array(wanted), widened_array(found)
    is_finite = np.isfinite(wanted)
    scale = np.abs(wanted[is_finite]).max(initial=least_scale)
    with np.errstate(all="ignore"):
        is_close = np.isclose(found, wanted, _TOLERANCE, _FLOOR * scale, equal_nan=True)
    return np.asarray(~is_close & (is_finite | is_exact))


def _is_rounding(
    sides: Sides, inputs: Sequence[Array], expected: Sequence[Array], got: Sequence[Array]
) -> bool:
    """Whether the two sides only round differently, so that they agree in double precision.

    A NaN out of nowhere is no rounding, and neither is a detour through a narrower type.
    """
    if _precision(sides.after) < _precision(sides.before):
        return False
    for a, b in zip(expected, got, strict=False):
        if a.shape != b.shape or a.dtype != b.dtype:
            return False
        if is_inexact(a) and a.itemsize > 2 and (np.isfinite(a) & ~np.isfinite(b)).any():
            return False
    wide = list(map(widened_array, inputs))
    try:
        exact = [outcome(sides.runner.interpreter(widened(x)), wide) for x in (sides.before, sides.after)]
    except MISFITS:
        return False
    # Constants were rounded to f32, and what cancels them leaves that much behind.
    magnitude = max((np.abs(x[np.isfinite(x)]).max(initial=0) for x in wide if is_inexact(x)), default=1)
    return _difference(exact[0], exact[1], False, min(1, magnitude)) is None


def _precision(module: ModuleOp) -> int:
    """The bytes of the narrowest float, up to those of f32."""
    dtypes = {Tensor.of_type(x.type).dtype for op in module.walk() for x in (*op.operands, *op.results)}
    return min([4, *(dtype.numpy.itemsize for dtype in dtypes if dtype.kind == "float")])
