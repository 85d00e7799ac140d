"""What `tfl` ops do with a runtime's memory."""

from __future__ import annotations

import math

from xdsl.ir import Operation, SSAValue

from gradlower.dialects.operation import TableOp
from gradlower.dialects.tensor import Tensor

_GUESSED_SIZE = 32  # For an axis whose size is unknown, which is mostly the batch.
_OUTSIDE_THE_ARENA = ("tfl.pseudo_const", "tfl.no_value", "tfl.stored_tensor", "tfl.var_handle")
_ACCESSES = ("tfl.read_variable", "tfl.assign_variable")


def bytes_of(value: SSAValue) -> int:
    """What a tensor takes of the runtime's working memory."""
    if isinstance(value.owner, Operation) and value.owner.name in _OUTSIDE_THE_ARENA:
        return 0
    tensor = Tensor.of_type(value.type)
    count = math.prod(size if isinstance(size, int) else _GUESSED_SIZE for size in tensor.shape or ())
    return count * (tensor.dtype.numpy.itemsize if tensor.dtype.is_numeric else 1)


def variable_accessed(op: Operation) -> tuple[str, str] | None:
    """The container and the name of the variable that an op reads or assigns, if they are known."""
    handle = op.operands[0].owner if op.name in _ACCESSES else None
    if isinstance(handle, TableOp) and handle.name == "tfl.var_handle":
        return handle.attrs["container"], handle.attrs["shared_name"]
    return None
