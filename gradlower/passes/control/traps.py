"""Keeps loops and branches clear of LiteRT's traps, after legalization."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from gradlower.dialects.functions import callees, functions_of
from gradlower.dialects.operation import TableOp, effect_of
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.passes.traps import avoid_traps, copy_of, selected_copy
from gradlower.rules.builder import Builder
from gradlower.rules.driver import erase
from gradlower.rules.facts import Facts
from gradlower.targets import Target


def avoid_traps_everywhere(module: ModuleOp, target: Target) -> None:
    ops = [op for op in module.walk() if isinstance(op, TableOp) and op.name in ("tfl.if", "tfl.while")]
    inner, bodies = {name for op in ops for name in callees(op)}, {op.attrs.get("body") for op in ops}
    for name, function in functions_of(module).items():
        if name in bodies:
            avoid_traps_in_loop_body(function)
        elif name in inner:
            avoid_traps_in_branch(function, target)
        else:
            avoid_traps(function)


def avoid_traps_in_loop_body(body: FuncOp) -> None:
    """An argument that is returned in another place gets a copy, as does a result that is listed twice."""
    returned = body.get_return_op()
    assert returned
    unchanged = [x for x, result in zip(body.args, returned.operands, strict=True) if x is result]
    _copy_filter_arguments(body)
    avoid_traps(body)
    # WHILE hands such a variable on without copying it, which matters for weights and whole sequences.
    for argument in unchanged:
        copy = returned.operands[argument.index].owner
        assert isinstance(copy, Operation)
        returned.operands[argument.index] = argument
        erase(copy)


def avoid_traps_in_branch(branch: FuncOp, target: Target) -> None:
    """IF corrupts the heap if LiteRT has worked out a result in advance. It never does so for SELECT_V2."""
    returned = branch.get_return_op()
    assert returned
    in_advance = _known_in_advance(branch)
    for index, value in enumerate(returned.operands):
        if value in in_advance:
            builder = Builder(Facts(), returned.location)
            copy = selected_copy(builder, value)
            if not target.runs_unlisted_ops and target.objection(builder.ops[-1], builder.facts):
                builder.discard()
                continue
            builder.insert_before(returned, [copy])
            returned.operands[index] = copy
    _copy_filter_arguments(branch)
    avoid_traps(branch)


def _known_in_advance(function: FuncOp) -> set[SSAValue]:
    """The numbers that depend on nothing but constants and shapes."""
    known: set[SSAValue] = set()
    for op in function.body.ops:
        if op.name in ("tfl.shape", "tfl.rank") or (
            effect_of(op) is Effect.NONE and known.issuperset(op.operands)
        ):
            known.update(x for x in op.results if Tensor.of_type(x.type).dtype.is_numeric)
    return known


def _copy_filter_arguments(function: FuncOp) -> None:
    """On several threads, CONV_2D keeps a stale transposed copy of a filter that comes from a loop."""
    for op in function.body.ops:
        if op.name == "tfl.conv_2d" and isinstance(op.operands[1], BlockArgument):
            op.operands[1] = copy_of(op.operands[1], op)
