"""Turns builtins into the `tf` ops that they stand for, so that every other pass understands them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gradlower.dialects.functions import functions_of
from gradlower.dialects.locations import location_of
from gradlower.dialects.operation import TableOp
from gradlower.dialects.verbatim import keep_verbatim
from gradlower.errors import Location, LoweringError
from gradlower.passes.options import Options
from gradlower.rules.driver import Stage, rewrite
from gradlower.rules.facts import Facts
from gradlower.rules.library import raising_rules
from gradlower.targets import target_named

_Result = TypeVar("_Result")


def raise_builtins(module: ModuleOp, options: Options) -> None:
    """Turns builtins into `tf` ops. Quantised ones, and those that no rule explains, stay."""
    own = options.rules.where(lambda rule: rule.pattern.row.name.startswith("tfl."))
    stage = Stage(own + raising_rules(), refines_signature=True)
    for function in functions_of(module).values():
        rewrite(function, stage, options.settings())
    if options.after_pass:
        options.after_pass("raise-tfl", module)


def lower_with_builtins_raised(
    module: ModuleOp, options: Options, lower: Callable[[ModuleOp], _Result]
) -> _Result:
    """Raises only what the target takes back. A builtin that fails to come back is kept on a new attempt."""
    if not _builtins(module):
        return lower(module)
    _keep(module, _fused_kernels(module, options))
    kept: set[Location | None] = set()
    while True:
        attempt = module.clone()
        try:
            raise_builtins(attempt, options)
            return lower(attempt)
        except LoweringError as error:
            raised = {location_of(op) for op in _builtins(module)} - kept
            if not (stuck := raised & {fault.location for fault in error.diagnostics}):
                raise
            kept |= stuck
            _keep(module, stuck)


def _builtins(module: ModuleOp) -> list[Operation]:
    return [op for op in module.walk() if op.name.startswith("tfl.")]


def _fused_kernels(module: ModuleOp, options: Options) -> set[Location | None]:
    from gradlower.dialects.tfl import FUSED_KERNELS  # Only a program with builtins pays for the schema.

    target = target_named(options.target)
    return {
        location_of(op)
        for op in _builtins(module)
        if isinstance(op, TableOp) and op.name in FUSED_KERNELS
        if not options.rules.for_op(op.row) and not target.objection(op, Facts())
    }


def _keep(module: ModuleOp, places: Collection[Location | None]) -> None:
    for op in _builtins(module) if places else ():
        if op.operands and location_of(op) in places:
            keep_verbatim(op)
