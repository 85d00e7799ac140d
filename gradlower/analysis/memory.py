"""How much of a runtime's working memory a value takes."""

from __future__ import annotations

import math
from collections.abc import Iterable

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.dialects.dtypes import RESOURCE
from gradlower.dialects.operation import in_family
from gradlower.dialects.tensor import Tensor

_GUESSED_SIZE = 32  # For an axis whose size is unknown, which is mostly the batch.


def elements_of(value: SSAValue) -> int:
    shape = Tensor.of_type(value.type).shape
    return math.prod(size if isinstance(size, int) else _GUESSED_SIZE for size in shape or ())


def bytes_of(value: SSAValue) -> int:
    if in_family(value.owner, "literal") or in_family(value.owner, "handle"):
        return 0
    dtype = Tensor.of_type(value.type).dtype
    return elements_of(value) * (dtype.numpy.itemsize if dtype.is_numeric else 1)


def first_of_unknown_size(functions: Iterable[FuncOp]) -> tuple[Operation, SSAValue] | None:
    """A value whose bytes are only a guess, after the op or the function that has it."""
    for function in functions:
        for op in (function, *(x for x in function.body.ops if not in_family(x, "literal"))):
            for value in function.args if op is function else op.results:
                if not (tensor := Tensor.of_type(value.type)).is_static and tensor.dtype is not RESOURCE:
                    return op, value
    return None
