"""Ops that read or write elements at computed positions."""

from typing import Any

import numpy as np

from gradlower.dialects.dtypes import Array
from gradlower.dialects.sizes import Shape, axis_index, same_shape
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.layout import with_new_axis


def _gathered_shape(x: Tensor, indices: Tensor, axis: Tensor, batch_dims: int) -> Shape:
    at, batch_rank = (
        axis_index(axis.integer, x.rank),
        axis_index(batch_dims, indices.rank + (batch_dims >= 0)),
    )
    batch = same_shape(x.dims[:batch_rank], indices.dims[:batch_rank])
    return (*batch, *x.dims[batch_rank:at], *indices.dims[batch_rank:], *x.dims[at + 1 :])


def _gather(x: Array, indices: Array, axis: Array, batch_dims: int) -> Any:
    at, batch_rank = axis_index(axis.item(), x.ndim), batch_dims + indices.ndim * (batch_dims < 0)
    if (outside := indices[(indices < 0) | (indices >= x.shape[at])]).size:
        raise IndexError(f"index {outside[0]} is not in [0, {x.shape[at]})")
    result = np.empty((*x.shape[:at], *indices.shape[batch_rank:], *x.shape[at + 1 :]), x.dtype)
    for batch in np.ndindex(x.shape[:batch_rank]):
        result[batch] = np.take(x[batch], indices[batch], at - batch_rank)
    return result


TABLE = [
    op("GatherV2", "x, indices:int, axis:int -> T", _gathered_shape, _gather, families="sizes", batch_dims=0),
    op(
        "OneHot",
        "indices:int, depth:int, on, off -> T",
        lambda indices, depth, on, off, axis: with_new_axis(indices.dims, axis, *depth.sizes),
        axis=-1,
    ),
]
