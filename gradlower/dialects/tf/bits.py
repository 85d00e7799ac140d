"""Ops on the bits of integers."""

from typing import Any

import numpy as np

from gradlower.dialects.dtypes import INTEGER, Array, DType
from gradlower.dialects.sizes import Shape, same_size
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.elementwise import binary, unary


def _bitcast_shape(x: Tensor, type: DType) -> Shape:
    """A wide element is a last axis of narrow ones, lowest first."""
    old, new = x.dtype.numpy.itemsize, type.numpy.itemsize
    if old >= new:
        return x.dims if old == new else (*x.dims, old // new)
    same_size(x.dims[-1], new // old)
    return x.dims[:-1]


def _bitcast(x: Array, type: DType) -> Array:
    return x.flatten().view(type.numpy).reshape(tuple(map(int, _bitcast_shape(Tensor.of(x), type))))


def _amount(y: Array) -> Any:
    return np.clip(y, 0, y.itemsize * 8 - 1)


TABLE = [
    op("Bitcast", "x:any -> type", _bitcast_shape, _bitcast),
    binary("BitwiseXor", np.bitwise_xor, INTEGER, "commutative"),
    binary("BitwiseAnd", np.bitwise_and, INTEGER, "commutative"),
    binary("BitwiseOr", np.bitwise_or, INTEGER, "commutative"),
    binary("LeftShift", lambda x, y: x << _amount(y), INTEGER),
    binary("RightShift", lambda x, y: x >> _amount(y), INTEGER),
    unary("Invert", np.invert, INTEGER),
]
