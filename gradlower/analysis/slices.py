"""Backward slices: the ops and the arguments on which some results of a function depend."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from gradlower.dialects.functions import returned

# Picks the ops that belong to a slice whatever uses their results.
Roots: TypeAlias = Callable[[Operation], bool]


class Slice(NamedTuple):
    ops: list[Operation]  # In program order.
    arguments: set[int]


def backward_slice(function: FuncOp, results: Iterable[int], is_root: Roots | None = None) -> Slice:
    live, ops = {returned(function)[index] for index in results}, []
    for op in reversed(list(function.body.ops)):
        if not live.isdisjoint(op.results) or (is_root and is_root(op)):
            live.update(op.operands)
            ops.append(op)
    return Slice(ops[::-1], {argument.index for argument in function.args if argument in live})


def loop_slice(
    cond: FuncOp, body: FuncOp, results: Collection[int] = (), is_root: Roots | None = None
) -> Slice:
    """The body's ops and the loop-carried values on which the condition and these results depend."""
    carried = {*results, *backward_slice(cond, [0], is_root).arguments}
    while not (found := backward_slice(body, carried, is_root)).arguments <= carried:
        carried |= found.arguments
    return Slice(found.ops, carried)


def source_of(value: SSAValue) -> SSAValue:
    """The value behind any chain of Identity ops."""
    while isinstance(value, OpResult) and value.op.name in ("tf.Identity", "tf.IdentityN"):
        value = value.op.operands[value.index]
    return value


def passed_through(body: FuncOp) -> Sequence[int]:
    """The positions of the loop-carried values that the body returns unchanged."""
    return [x.index for x, result in zip(body.args, returned(body), strict=True) if source_of(result) is x]
