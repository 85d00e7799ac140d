"""Copies of tensors that no rule would let stand. They go in last, so that nothing undoes them."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I32
from gradlower.dialects.functions import terminator
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.rules.builder import Builder
from gradlower.rules.helpers.axes import with_minus_one


def copy_outputs(compilation: Compilation) -> None:
    """Gives each result of a function a tensor of its own."""
    loops = [op for op in compilation.module.walk() if isinstance(op, TableOp) and op.name == "tfl.while"]
    bodies = {loop.attrs["body"] for loop in loops}
    for function in compilation.functions:
        give_each_output_its_own_tensor(function, is_loop_body=function.sym_name.data in bodies)


def give_each_output_its_own_tensor(function: FuncOp, is_loop_body: bool = False) -> None:
    """The runtimes fill an output only where an op writes it, and only once for each tensor."""
    returned = terminator(function)
    seen: set[SSAValue] = set()
    outputs = []
    for index, value in enumerate(returned.operands):
        is_written = isinstance(value, OpResult) and value.op.name != "tfl.pseudo_const"
        # WHILE hands an unchanged value on without a copy, which matters for weights and whole sequences.
        is_unchanged = is_loop_body and value is function.args[index]
        outputs.append(
            value if is_unchanged or (is_written and value not in seen) else copy_of(value, returned)
        )
        seen.add(value)
    returned.operands = outputs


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
