"""The functions that programs call to build gradients and to check them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from gradlower.api.programs import Program
from gradlower.autodiff.check import TOLERANCE, GradientReport, check_program
from gradlower.autodiff.program import differentiate
from gradlower.dialects.functions import entry_point
from gradlower.frontends.arrays import arguments_for
from gradlower.frontends.loading import load_source
from gradlower.passes.compilation import Options
from gradlower.rules.library import Rules, given_rules


def grad(
    program: Program,
    *,
    wrt: Sequence[str | int] | None = None,
    signature: str | None = None,
    rules: Rules | None = None,
    fast_math: bool = False,
) -> ModuleOp:
    """The backward program: it takes the old arguments, then an upstream gradient for each float result.

    It returns a gradient for each argument that `wrt` names or numbers; by default, for each float one.
    """
    module = load_source(program, signature).module
    differentiate(module, signature, wrt, Options(given_rules(rules), fast_math))
    return module


def check_gradients(
    program: Program,
    inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike] | None = None,
    *,
    wrt: Sequence[str | int] | None = None,
    signature: str | None = None,
    rules: Rules | None = None,
    tolerance: float = TOLERANCE,
) -> GradientReport:
    """Compares `grad` with central differences in f64, at `inputs` or at a seeded random point."""
    module, options = load_source(program, signature).module, Options(given_rules(rules))
    arrays = None if inputs is None else arguments_for(entry_point(module, signature), inputs)
    return check_program(module, arrays, signature, wrt, options, tolerance)
