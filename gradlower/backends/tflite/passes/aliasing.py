"""Keeps LiteRT's memory planner from overwriting a tensor that is still needed.

The planner lets a view, such as RESHAPE, share its operand's buffer, and lets some ops write over an operand.
Before it allows that, it counts the users of the operand and of the buffer's first owner, but not those of
the tensors in between.
"""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.backends.tflite.passes.copies import selected_copy
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import F32
from gradlower.dialects.operation import op_name
from gradlower.dialects.sizes import product
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.rules.builder import Builder

_VIEWS = ("tfl.reshape", "tfl.squeeze", "tfl.expand_dims", "tfl.bitcast")
# How many of its leading operands each op may write over.
_OVERWRITERS = {
    **dict.fromkeys(("tfl.add", "tfl.sub", "tfl.mul", "tfl.div"), 2),
    **dict.fromkeys(("tfl.softmax", "tfl.dynamic_update_slice"), 1),
}


def protect_shared_buffers(compilation: Compilation) -> None:
    """Copies each tensor that LiteRT's planner would overwrite while it is still needed."""
    for function in compilation.functions:
        protect_function(function)


def protect_function(function: FuncOp) -> None:
    borrowers: set[SSAValue] = set()  # They may live in another tensor's buffer.
    exposed: set[SSAValue] = set()  # Views of a borrower that has other users.
    for op in list(function.body.ops):
        if op_name(op) in _VIEWS and _is_computed(source := op.operands[0]):
            borrowers.add(op.results[0])
            if source in exposed or (source in borrowers and not source.has_one_use()):
                exposed.add(op.results[0])
        for index, operand in enumerate(op.operands[: _OVERWRITERS.get(op_name(op), 0)]):
            if _is_computed(operand) and operand.has_one_use() and _may_fit(op.results[0], operand):
                borrowers.add(op.results[0])
                if operand in exposed:
                    op.operands[index] = _in_own_buffer(operand, op)


def _is_computed(value: SSAValue) -> bool:
    return isinstance(value, OpResult) and value.op.name != "tfl.pseudo_const"


def _may_fit(result: SSAValue, operand: SSAValue) -> bool:
    tensors = [Tensor.of_type(value.type) for value in (result, operand)]
    return not all(x.is_static for x in tensors) or len({product(x.dims) for x in tensors}) == 1


def _in_own_buffer(value: SSAValue, before: Operation) -> SSAValue:
    """MAXIMUM stays inside XNNPACK's partition, and SELECT_V2 takes any element type."""
    builder = Builder(Facts(), before.location)
    tensor = builder.facts[value]
    if tensor.dtype is F32:
        (copy,) = builder.emit(row_named("tfl.maximum"), [value, value], {}, [tensor])
    else:
        copy = selected_copy(builder, value)
    builder.insert_before(before, [copy])
    return copy
