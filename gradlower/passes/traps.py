"""Changes that keep a graph clear of the runtimes' traps. They go in last, so nothing undoes them."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I32
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import Builder
from gradlower.rules.driver import erase, is_dead
from gradlower.rules.facts import Facts
from gradlower.rules.helpers.axes import with_minus_one


def avoid_traps(function: FuncOp) -> None:
    keep_reads_from_doubling_up(function)
    give_each_output_its_own_tensor(function)
    _reshape_to_scalars_statically(function)


def give_each_output_its_own_tensor(function: FuncOp) -> None:
    """The runtimes fill an output only where an op writes it, and only once for each tensor."""
    returned = function.get_return_op()
    assert returned
    seen: set[SSAValue] = set()
    outputs = []
    for value in returned.operands:
        is_written = isinstance(value, OpResult) and value.op.name != "tfl.pseudo_const"
        outputs.append(value if is_written and value not in seen else copy_of(value, returned))
        seen.add(value)
    returned.operands = outputs


def keep_reads_from_doubling_up(function: FuncOp) -> None:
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


def copy_of(value: SSAValue, before: Operation) -> SSAValue:
    builder = Builder(Facts(), before.location)
    tensor = builder.facts[value]
    sizes = None if tensor.shape is None else with_minus_one(list(tensor.shape))
    if sizes is None or any(isinstance(size, Size) for size in sizes):
        (shape,) = builder.emit(
            row_named("tfl.shape"), [value], {}, [Tensor(I32, (len(sizes) if sizes else Size.fresh(),))]
        )
    else:
        shape = builder.op("tfl.pseudo_const", value=Tensor.of(np.array(sizes, np.int32)))
    (copy,) = builder.emit(row_named("tfl.reshape"), [value, shape], {}, [tensor])
    builder.insert_before(before, [copy])
    return copy


def selected_copy(builder: Builder, value: SSAValue) -> SSAValue:
    """Unlike a RESHAPE, it has a buffer of its own and is never worked out in advance."""
    always = builder.op("tfl.pseudo_const", value=Tensor.of(np.array(True)))
    (copy,) = builder.emit(row_named("tfl.select_v2"), [always, value, value], {}, [builder.facts[value]])
    return copy
