"""Fits a program into a budget of memory, by dropping tensors and computing them again.

eviction.py keeps the live tensors within a limit. A runtime needs more than those, for gaps and bookkeeping,
so limits are tried until the back end's own measure of the finished program is within the budget.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

from gradlower.analysis.liveness import peak_of, timeline
from gradlower.analysis.memory import first_of_unknown_size
from gradlower.dialects.functions import reachable
from gradlower.dialects.locations import location_of
from gradlower.errors import Diagnostic, InputError, LoweringError, note
from gradlower.passes.compilation import Compilation
from gradlower.passes.memory_model import MemoryModel, Plan
from gradlower.passes.recomputation.eviction import orders_within
from gradlower.passes.recomputation.report import what_holds_the_peak

_AIMED_TRIES = 6
_DESCENT = 0.85  # From one limit to the next.
_PATIENCE = 3  # How many lower limits in a row may bring nothing.


@runtime_checkable
class ModelsMemory(Protocol):
    """A target that can take a budget."""

    def memory_model(self, compilation: Compilation) -> MemoryModel: ...


class OverBudget(LoweringError):
    least: int


def recompute(compilation: Compilation) -> None:
    """Drops tensors and computes them again, to fit --memory. It comes last, so nothing merges the copies."""
    if (budget := compilation.options.memory) is not None:
        compilation.memory = plan_within(unlimited_plan(compilation), budget)


def plan_within(whole: Plan, budget: int) -> Plan:
    """`whole` is the program's plan as it stands. The program adopts the one that this gives."""
    least = whole
    for plan in _aimed(whole, budget):
        if plan.usage.total <= budget:
            return plan
    # These limits do not depend on the budget, so the least that an error gives is sure to be found again.
    for plan in _descending(whole):
        if plan.usage.total <= budget:
            return plan
        least = min(least, plan, key=lambda x: x.usage.total)
    raise _over_budget(least, budget)


def unlimited_plan(compilation: Compilation) -> Plan:
    """The memory of a compiled program as it stands."""
    if not isinstance(target := compilation.target, ModelsMemory):
        raise InputError(f"the target {target.name} has no model of its memory; litert, micro and c have one")
    if unknown := first_of_unknown_size(reachable(compilation.module, compilation.entries)):
        op, value = unknown
        advice = "fix the leading size with --batch-size, and any other when you export the model"
        message = f"the memory depends on the size of a {value.type}; {advice}"
        raise LoweringError(Diagnostic(message, notes=(note("it is here", location_of(op)),)))
    model = target.memory_model(compilation)
    return Plan(model, model.adopt({}), {})


def _limited(whole: Plan, limit: int) -> Plan | None:
    model = whole.model
    orders = orders_within(model.signatures.values(), limit, model.task_bytes)
    return None if orders is None else Plan(model, model.adopt(orders), orders, limit, whole.usage)


def _aimed(whole: Plan, budget: int) -> Iterator[Plan]:
    """Each limit is lower by what the last one missed, and by a margin that grows."""
    yield whole
    limit = budget - whole.usage.fixed
    for tries in range(_AIMED_TRIES):
        if limit <= 0 or not (plan := _limited(whole, limit)):
            return
        yield plan
        limit -= plan.usage.total - budget + (limit << tries) // 256


def _descending(whole: Plan) -> Iterator[Plan]:
    limit = max((peak_of(timeline(x, {})) for x in whole.model.signatures.values()), default=0)
    least, misses = whole.usage.total, 0
    while misses < _PATIENCE and (plan := _limited(whole, limit := int(limit * _DESCENT))):
        yield plan
        least, misses = (plan.usage.total, 0) if plan.usage.total < least else (least, misses + 1)


def _over_budget(least: Plan, budget: int) -> OverBudget:
    message = (
        f"cannot fit the {least.model.total_is} into {budget} bytes; the least found is "
        f"{least.usage.total} bytes, so raise --memory, lower --batch-size, or train fewer layers"
    )
    error = OverBudget(Diagnostic(message, notes=tuple(map(note, what_holds_the_peak(least)))))
    error.least = least.usage.total
    return error
