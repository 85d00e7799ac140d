"""For the rules that raise `tfl` ops."""

from __future__ import annotations

from xdsl.ir import SSAValue

from gradlower.dialects.dtypes import ABSENT
from gradlower.dialects.operation import TableOp
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import Builder


def is_absent(x: Tensor) -> bool:
    """Whether an optional operand of a builtin is left out."""
    return x.dtype is ABSENT


def without_activation(builder: Builder, y: SSAValue) -> SSAValue:
    """The builtin that makes `y`, once more, with no fused activation."""
    assert isinstance(y.owner, TableOp)
    attributes = {**y.owner.attrs, "fused_activation_function": "NONE"}
    return builder.emit(y.owner.row, list(y.owner.operands), attributes, [builder.facts[y]])[0]
