"""Ops that read or write elements at computed positions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradlower.dialects.attributes import choice
from gradlower.dialects.dtypes import ANY, I32, NUMBER, REAL, Array
from gradlower.dialects.sizes import IllTyped, Shape, Size, axis_index, same_shape
from gradlower.dialects.table import Row, op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.layout import with_new_axis

# Under each of these, an index that is out of range is an error. "IGNORE" is not supported.
INDEX_POLICY = choice("", "DEFAULT", "ERROR")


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


def _picked_shape(shape: Shape, indices: Tensor) -> Shape:
    """The shape of what lies at `indices`, whose last axis runs over the first axes of `shape`."""
    if (depth := int(indices.dims[-1])) > len(shape):
        raise IllTyped(f"indices of length {depth} do not fit a tensor of rank {len(shape)}")
    return (*indices.dims[:-1], *shape[depth:])


def _scattered_shape(shape: Shape, indices: Tensor, updates: Tensor) -> Shape:
    if indices.shape is not None and indices.rank > 1 and updates.shape is not None:
        same_shape(_picked_shape(shape, indices), updates.shape)
    return shape


def _subscript(shape: Sequence[int], indices: Array) -> tuple[Any, ...]:
    """`indices` for NumPy, after a new axis of size 1 that gives even empty indices a position."""
    if (outside := indices[((indices < 0) | (indices >= shape[: indices.shape[-1]])).any(-1)]).size:
        raise IndexError(f"index {outside[0].tolist()} is not in a tensor of shape {list(shape)}")
    return (np.zeros(indices.shape[:-1], int), *np.moveaxis(indices, -1, 0))


def _gather_nd(x: Array, indices: Array) -> Any:
    return x[np.newaxis][_subscript(x.shape, indices)]


def _scatter_nd(indices: Array, updates: Array, shape: Array) -> Array:
    result = np.zeros(shape.tolist(), updates.dtype)
    np.add.at(result[np.newaxis], _subscript(result.shape, indices), updates)
    return result


def _tensor_scatter(names: str, takes: frozenset[str]) -> list[Row]:
    return op(
        names,
        "x, indices:int, updates -> T",
        lambda x, indices, updates: _scattered_shape(x.dims, indices, updates),
        takes=takes,
        bad_indices_policy=INDEX_POLICY,
    )


def _segments_shape(x: Tensor, ids: Tensor, count: Tensor) -> Shape:
    same_shape(x.dims[: ids.rank], ids.dims)
    return (*count.sizes, *x.dims[ids.rank :])


def _by_segment(name: str, combine: np.ufunc, takes: frozenset[str], end: str = "") -> list[Row]:
    """A segment without rows holds 1, or the finite number at that `end` of its type's range."""

    def kernel(x: Array, ids: Array, count: Array) -> Array:
        start = getattr(np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype), end) if end else 1
        result = np.full((count.item(), *x.shape[ids.ndim :]), start, x.dtype)
        combine.at(result, ids[ids >= 0], x[ids >= 0])
        return result

    return op(name, "x, ids:int, count:int -> T", _segments_shape, kernel, takes=takes)


def sorted_segments_shape(x: Tensor, ids: Tensor) -> Shape:
    return (Size.fresh() if ids.constant is None else max(ids.ints, default=-1) + 1, *x.dims[1:])


def _stitched(indices: list[Tensor], parts: list[Tensor]) -> Shape:
    is_constant = all(x.constant is not None for x in indices)
    rows = max((i for x in indices for i in x.ints), default=-1) + 1 if is_constant else Size.fresh()
    return (rows, *parts[0].dims[indices[0].rank :])


def _partitioned(x: Tensor, ids: Tensor, num_partitions: int) -> list[Shape]:
    same_shape(x.dims[: ids.rank], ids.dims)
    sizes = (Size.fresh() if ids.constant is None else ids.ints.count(i) for i in range(num_partitions))
    return [(size, *x.dims[ids.rank :]) for size in sizes]


def _with_rows_shape(x: Tensor, indices: Tensor, rows: Tensor) -> Shape:
    (count,) = indices.dims
    same_shape((count, *x.dims[1:]), rows.dims)
    return x.dims


def _unique(x: Array) -> Any:
    """The distinct elements in the order of their first occurrence, and where each element went."""
    _, firsts, ranks = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
    return x[np.sort(firsts)], np.argsort(np.argsort(firsts))[ranks]


TABLE = [
    op("GatherV2", "x, indices:int, axis:int -> T", _gathered_shape, _gather, families="sizes", batch_dims=0),
    op(
        "OneHot",
        "indices:int, depth:int, on, off -> T",
        lambda indices, depth, on, off, axis: with_new_axis(indices.dims, axis, *depth.sizes),
        axis=-1,
    ),
    op(
        "GatherNd",
        "x, indices:int -> T",
        lambda x, indices: _picked_shape(x.dims, indices),
        _gather_nd,
        bad_indices_policy=INDEX_POLICY,
    ),
    op(
        "ScatterNd",
        "indices:int, updates, shape:int -> T",
        lambda indices, updates, shape: _scattered_shape(tuple(shape.sizes), indices, updates),
        _scatter_nd,
        bad_indices_policy=INDEX_POLICY,
    ),
    _tensor_scatter("TensorScatterUpdate", ANY),
    _tensor_scatter("TensorScatterAdd TensorScatterSub", NUMBER),
    _tensor_scatter("TensorScatterMax TensorScatterMin", REAL),
    op("UnsortedSegmentSum SegmentSumV2", "x, ids:int, count:int -> T", _segments_shape, takes=NUMBER),
    _by_segment("UnsortedSegmentProd", np.multiply, NUMBER),
    _by_segment("UnsortedSegmentMax", np.maximum, REAL, "min"),
    _by_segment("UnsortedSegmentMin", np.minimum, REAL, "max"),
    op("SegmentSum SegmentMean SegmentProd", "x, ids:int -> T", sorted_segments_shape, takes=NUMBER),
    op("SegmentMax SegmentMin", "x, ids:int -> T", sorted_segments_shape, takes=REAL),
    op("DynamicStitch ParallelDynamicStitch", "*indices:int, *parts -> T", _stitched),
    op("DynamicPartition", "x, ids:i32 -> T*num_partitions", _partitioned),
    op("InplaceUpdate", "x, indices:i32, rows -> T", _with_rows_shape),
    op("InplaceAdd InplaceSub", "x, indices:i32, rows -> T", _with_rows_shape, takes=NUMBER),
    op("Where", "x -> i64", lambda x: (Size.fresh(), x.rank), lambda x: np.argwhere(x)),
    op("Unique", "x -> T, out_idx", lambda x: [(Size.fresh(),), x.shape], _unique, takes=REAL, out_idx=I32),
]
