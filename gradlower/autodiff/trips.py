"""Counts a loop's iterations ahead of it. A target needs to know how long the loop's tapes get."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.slices import backward_slice, loop_slice
from gradlower.autodiff.draft import COUNTER, Draft
from gradlower.autodiff.sweep import Differentiator
from gradlower.dialects.functions import returned
from gradlower.dialects.operation import TableOp


def trips_ahead(differentiator: Differentiator, outer: Draft, loop: TableOp) -> SSAValue | None:
    """The loop's trip count, from a copy that runs only what the condition depends on, often a counter alone.

    None if those ops cannot run twice.
    """
    cond, body = (differentiator.functions[loop.attrs[role]] for role in ("cond", "body"))
    cond_ops, (body_ops, carried) = backward_slice(cond, [0]).ops, loop_slice(cond, body)
    if not all(map(differentiator.effects.is_repeatable, cond_ops + body_ops)):
        return None
    kept = sorted(carried)
    test, copies = _part_of(differentiator, cond, set(cond_ops), kept)
    test.argument(COUNTER)
    cond_name = test.finish([copies[returned(cond)[0]]])
    step, copies = _part_of(differentiator, body, set(body_ops), kept)
    results = [*(copies[returned(body)[index]] for index in kept), step.incremented(step.argument(COUNTER))]
    operands = [*(loop.operands[index] for index in kept), outer.zero(loop)]
    types = [*(loop.results[index].type for index in kept), COUNTER]
    attributes = {**loop.attrs, "cond": cond_name, "body": step.finish(results), "is_stateless": True}
    return outer.emit(loop.name, operands, types, loop, **attributes)[-1]


def _part_of(
    differentiator: Differentiator, function: FuncOp, ops: set[Operation], kept: Sequence[int]
) -> tuple[Draft, dict[SSAValue, SSAValue]]:
    """An unfinished copy of `function` with only these ops and arguments."""
    draft = differentiator.draft(function, "count")
    copies = draft.copy(function, draft.arguments_like(function.args))
    for original, copy in reversed(list(zip(function.body.ops, draft.ops, strict=False))):
        if original not in ops:
            draft.block.erase_op(copy)
    for argument in reversed(draft.block.args):
        if argument.index not in kept:
            draft.block.erase_arg(argument)
    return draft, copies
