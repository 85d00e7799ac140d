"""Compares two programs on large and tiny inputs, where a formula that is right on paper may overflow.

Rounding can cost every digit at such magnitudes, so only gross errors count, and only in elements that
the original program gets right.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gradlower.autodiff.numerical import widened, widened_array
from gradlower.checker.equivalence import Sides, mismatch_at, outcome
from gradlower.checker.instances import is_constant
from gradlower.checker.report import Refuted
from gradlower.checker.seeds import MISFITS
from gradlower.checker.values import has_wide_range
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import functions_of
from gradlower.interpreter import Interpreter

_GROSS = 1e-3
_NEGLIGIBLE = 1e-6
_HEADROOM = 1e4  # Nearer than this to the largest float, the order of factors decides which side overflows.


class _SingleRange(Interpreter):
    """Gives f64 the range of f32, which tells overflow and underflow from rounding."""

    def _execute(self, op: Operation, operands: list[Array]) -> list[Array]:
        return [_in_single_range(x) if x.dtype == np.float64 else x for x in super()._execute(op, operands)]


def _in_single_range(array: Array) -> Array:
    single = array.astype(np.float32)
    return np.where(np.isinf(single) | (single == 0), single, array)


def compare_at_extremes(
    sides: Sides, input_sets: Iterable[Sequence[Array]], only_range: bool = False
) -> None:
    """Raises Refuted if the sides differ at the extremes. `only_range` passes those that differ on paper."""
    if len(functions_of(sides.before)) > 1:  # A loop might count up to a large input.
        return
    for inputs in input_sets:
        with suppress(*MISFITS), np.errstate(all="ignore"):
            _compare(sides, inputs, only_range)


def _compare(sides: Sides, inputs: Sequence[Array], only_range: bool) -> None:
    expected, got = outcome(sides.original, inputs), outcome(sides.rewritten, inputs)
    wide_inputs, runner = list(map(widened_array, inputs)), sides.runner
    for index, (wanted, found) in enumerate(zip(expected, got, strict=True)):
        if not has_wide_range(wanted):
            continue
        suspect = _differs(found, wanted) & (np.abs(wanted) < np.finfo(wanted.dtype).max / _HEADROOM)
        if _has_constant_zero(sides.before):  # Zero times a regrouped product is NaN, and no fault of it.
            suspect &= wanted != 0
        if not suspect.any():
            continue
        exact = outcome(runner.interpreter(widened(sides.before)), wide_inputs)[index]
        suspect &= ~_differs(wanted, exact)
        after = widened(sides.after)
        on_paper = outcome(runner.interpreter(after), wide_inputs)[index]
        out_of_range = ~np.isfinite(found)
        if wanted.dtype == np.float32:
            in_range = outcome(_SingleRange(after, runner.meanings, runner.fast_math), wide_inputs)[index]
            out_of_range |= _differs(in_range, on_paper)
        # Cancellation leaves an error in proportion to the inputs, even in f64.
        largest = max(np.abs(x).max(initial=1) for x in inputs if has_wide_range(x))
        for wrong, cause in (
            (out_of_range, ": a value on the way overflows or underflows"),
            (_differs(on_paper, exact, _GROSS * largest) & (not only_range), ""),
        ):
            if (suspect & wrong).any():
                headline = mismatch_at(index, suspect & wrong, wanted, found) + cause
                raise Refuted(headline, sides.before, inputs, [("expected", wanted), ("got", found)])


def _has_constant_zero(module: ModuleOp) -> bool:
    constants = (op.attrs["value"].array for op in module.walk() if is_constant(op))
    return any(has_wide_range(array) and not array.all() for array in constants)


def _differs(found: Array, wanted: Array, floor: float = _NEGLIGIBLE) -> Array:
    return np.asarray(~np.isclose(found, wanted, _GROSS, floor))
