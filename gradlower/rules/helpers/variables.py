"""Questions about a variable."""

from __future__ import annotations

from gradlower.dialects.dtypes import DType
from gradlower.dialects.sizes import Unknown
from gradlower.dialects.tensor import Tensor


def held_dtype(handle: Tensor) -> DType:
    """The element type of the variable behind a handle."""
    if handle.holds is None:
        raise Unknown("the variable's type is not known")
    return handle.holds.dtype
