"""What a program does with its variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.dialects.dtypes import RESOURCE
from gradlower.dialects.functions import callees
from gradlower.dialects.operation import has_side_effects
from gradlower.dialects.tensor import Tensor


def takes_a_variable(op: Operation) -> bool:
    return any(Tensor.of_type(operand.type).dtype is RESOURCE for operand in op.operands)


def may_assign(callers: Sequence[FuncOp], functions: Mapping[str, FuncOp]) -> bool:
    """Whether these functions, or those that they run, can change a variable."""
    return any(
        may_assign([functions[name] for name in names], functions)
        if (names := callees(op))
        else has_side_effects(op) and takes_a_variable(op)
        for function in callers
        for op in function.body.ops
    )
