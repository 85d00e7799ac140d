"""Keeps a graph of builtins clear of LiteRT's traps."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.backends.tflite.passes.copies import copy_of, copy_outputs, selected_copy
from gradlower.dialects.functions import callees, terminator
from gradlower.dialects.operation import TableOp, effect_of
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.rules.builder import Builder
from gradlower.rules.driver import erase, is_dead


def avoid_litert_traps(compilation: Compilation) -> None:
    """Copies the values on which LiteRT would crash or go wrong."""
    ops = [
        op
        for op in compilation.module.walk()
        if isinstance(op, TableOp) and op.name in ("tfl.if", "tfl.while")
    ]
    inner, bodies = {name for op in ops for name in callees(op)}, {op.attrs.get("body") for op in ops}
    for function in compilation.functions:
        if function.sym_name.data in inner - bodies:
            _hide_known_results(function)
        if function.sym_name.data in inner:
            _copy_filter_arguments(function)
        _keep_reads_from_doubling_up(function)
    copy_outputs(compilation)
    for function in compilation.functions:
        _reshape_to_scalars_statically(function)


def _hide_known_results(branch: FuncOp) -> None:
    """IF corrupts the heap if LiteRT has worked out a result in advance. It never does so for SELECT_V2."""
    returned = terminator(branch)
    in_advance = _known_in_advance(branch)
    for index, value in enumerate(returned.operands):
        if value in in_advance:
            builder = Builder(Facts(), returned.location)
            returned.operands[index] = selected_copy(builder, value)
            builder.insert_before(returned)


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


def _keep_reads_from_doubling_up(function: FuncOp) -> None:
    """XNNPACK crashes on an op that takes one variable's value twice, such as MUL(w, w)."""
    for op in function.body.ops:
        for value in dict.fromkeys(op.operands):
            is_read = isinstance(value, OpResult) and value.op.name == "tfl.read_variable"
            if is_read and op.results and op.operands.count(value) > 1:
                copy = copy_of(value, op)
                op.operands = [copy if operand is value else operand for operand in op.operands]


def _reshape_to_scalars_statically(function: FuncOp) -> None:
    """An empty shape operand has no data, so LiteRT takes it for computed and makes the result dynamic.

    CompiledModel cannot fill such an output. Without the operand, RESHAPE gives a scalar too.
    """
    for op in function.body.ops:
        if op.name == "tfl.reshape" and [Tensor.of_type(x.type).shape for x in op.operands[1:]] == [(0,)]:
            shape = op.operands[-1].owner
            op.operands = op.operands[:1]
            if isinstance(shape, Operation) and is_dead(shape):
                erase(shape)
