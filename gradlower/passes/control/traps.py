"""Keeps loops and branches clear of LiteRT's traps, after legalization."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from gradlower.passes.traps import avoid_traps, copy_of
from gradlower.rules.driver import erase


def avoid_traps_in_loop_body(body: FuncOp) -> None:
    """An argument that is returned in another place gets a copy, as does a result that is listed twice."""
    returned = body.get_return_op()
    assert returned
    unchanged = [x for x, result in zip(body.args, returned.operands, strict=True) if x is result]
    avoid_traps(body)
    # WHILE hands such a variable on without copying it, which matters for weights and whole sequences.
    for argument in unchanged:
        copy = returned.operands[argument.index].owner
        returned.operands[argument.index] = argument
        erase(copy)  # type: ignore[arg-type]


def copy_filter_arguments(function: FuncOp) -> None:
    """On several threads, CONV_2D keeps a stale transposed copy of a filter that comes from a loop."""
    for op in function.body.ops:
        if op.name == "tfl.conv_2d" and isinstance(op.operands[1], BlockArgument):
            op.operands[1] = copy_of(op.operands[1], op)
