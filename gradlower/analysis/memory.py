"""How much of a runtime's working memory a value takes."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from gradlower.dialects.operation import in_family
from gradlower.dialects.tensor import Tensor

_GUESSED_SIZE = 32  # For an axis whose size is unknown, which is mostly the batch.


def bytes_of(value: SSAValue) -> int:
    if in_family(value.owner, "literal") or in_family(value.owner, "handle"):
        return 0
    tensor = Tensor.of_type(value.type)
    count = math.prod(size if isinstance(size, int) else _GUESSED_SIZE for size in tensor.shape or ())
    return count * (tensor.dtype.numpy.itemsize if tensor.dtype.is_numeric else 1)
