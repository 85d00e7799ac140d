"""Constants, shapes, and ops that rearrange or repeat whole tensors."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from gradlower.dialects.attributes import Kind, choice
from gradlower.dialects.dtypes import I32, INTEGER, NUMBER, REAL, STRING, Array, DType
from gradlower.dialects.sizes import (
    Dim,
    IllTyped,
    Shape,
    Size,
    Unknown,
    axis_index,
    broadcast_shapes,
    product,
    same_shape,
    same_size,
)
from gradlower.dialects.table import Effect, op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.elementwise import common_shape

_BLOCKS: dict[str, Any] = {"block_size": Kind.INT, "data_format": choice("NHWC", "NCHW")}
_ANY_SIZE = Size.fresh()  # For an axis that a comparison of shapes passes over.


def with_size(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    """`shape` with `sizes` in the place of one axis."""
    axis = axis_index(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def with_new_axis(shape: Shape, axis: int, size: Dim) -> Shape:
    axis = axis_index(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def _shape_of(x: Tensor, out_type: DType) -> Tensor:
    return Tensor(out_type, (Size.fresh(),)) if x.shape is None else Tensor.of_sizes(x.shape, out_type)


def _beside_zeros(old: Sequence[Dim], new: Sequence[Dim]) -> Dim:
    """What -1 stands for in a shape that also has a 0. TensorFlow leaves the zeros out on both sides."""
    return product([size for size in old if size != 0]) // product([n for n in new if n not in (0, -1)])


def _reshape(x: Array, shape: Array) -> Array:
    sizes = shape.tolist()
    return x.reshape([_beside_zeros(x.shape, sizes) if n == -1 and 0 in sizes else n for n in sizes])


def _reshaped(x: Tensor, shape: Tensor) -> Shape:
    sizes = shape.sizes
    if sizes.count(-1) > 1:
        raise IllTyped(f"the shape {sizes} has more than one -1")
    total = Size.fresh() if x.shape is None else product(x.shape)
    unknown = [i for i, size in enumerate(sizes) if size == -1 or isinstance(size, Size)]
    if open_axes := [i for i in unknown if sizes[i] == -1 or (len(unknown) == 1 and isinstance(total, int))]:
        rest = product(sizes[: open_axes[0]] + sizes[open_axes[0] + 1 :])
        if rest != 0:
            sizes[open_axes[0]] = total // rest
        elif sizes[open_axes[0]] == -1:
            sizes[open_axes[0]] = Size.fresh() if x.shape is None else _beside_zeros(x.shape, sizes)
    if isinstance(total, int) and isinstance(wanted := product(sizes), int) and wanted != total:
        raise IllTyped(f"cannot reshape {x} to {shape.sizes}")
    return tuple(sizes)


def _transposed(x: Tensor, permutation: Tensor) -> Shape:
    if x.shape is None or permutation.constant is None:
        return tuple(Size.fresh() for _ in (permutation.sizes if x.shape is None else x.shape))
    if sorted(axis_index(axis, x.rank) for axis in permutation.ints) != list(range(x.rank)):
        raise IllTyped(f"{permutation.ints} is not a permutation of {x.rank} axes")
    return tuple(x.shape[axis] for axis in permutation.ints)


def _broadcast_to(x: Tensor, shape: Tensor) -> Shape:
    sizes = shape.sizes
    if x.shape is None:
        return tuple(sizes)
    widest = broadcast_shapes(x.shape, sizes)
    if len(widest) > len(sizes) or any(
        a == 1 and isinstance(b, int) and b != 1 for a, b in zip(sizes, widest, strict=True)
    ):
        raise IllTyped(f"cannot broadcast {x} to {sizes}")
    return tuple(b if isinstance(b, int) else a for a, b in zip(sizes, widest, strict=True))


def _squeezed(x: Tensor, squeeze_dims: tuple[int, ...]) -> Shape:
    if not squeeze_dims and not x.is_static:
        raise Unknown("an unknown size may turn out to be 1")
    axes = {axis_index(axis, x.rank) for axis in squeeze_dims} or {i for i, n in enumerate(x.dims) if n == 1}
    for axis in axes:
        same_size(x.dims[axis], 1)
    return tuple(size for i, size in enumerate(x.dims) if i not in axes)


def _concatenated(parts: list[Tensor], axis: Tensor) -> Shape:
    along, shapes = axis.integer, [part.dims for part in parts]
    rest = reduce(same_shape, (with_size(shape, along, _ANY_SIZE) for shape in dict.fromkeys(shapes)))
    return with_size(rest, along, sum(shape[along] for shape in shapes))


def _packed(parts: list[Tensor], axis: int) -> Shape | None:
    shape = common_shape(*parts)
    return None if shape is None else with_new_axis(shape, axis, len(parts))


def _check_scalars(*scalars: Tensor) -> None:
    """TensorFlow also takes these as vectors of one element."""
    for x in scalars:
        if x.shape not in (None, (), (1,)):
            raise IllTyped(f"expected one number, not {x}")


def _filled(shape: Tensor, value: Tensor) -> Shape:
    _check_scalars(value)
    return tuple(shape.sizes)


def _range_shape(start: Tensor, limit: Tensor, delta: Tensor) -> Shape:
    _check_scalars(start, limit, delta)
    if any(x.value is None for x in (start, limit, delta)):
        return (Size.fresh(),)
    if limit.constant is None or start.constant is None or delta.constant is None:
        return (limit.sizes[0] if (start.sizes, delta.sizes) == ([0], [1]) else Size.fresh(),)
    return (_range_length(start.array, limit.array, delta.array),)


def _range_length(start: Array, limit: Array, delta: Array) -> int:
    if delta == 0 or not np.isfinite(length := (limit - start) / delta) or length < 0:
        raise IllTyped(f"there is no range from {start} to {limit} in steps of {delta}")
    return math.ceil(float(length.item()))


def _range(start: Array, limit: Array, delta: Array) -> Any:
    return start + np.arange(_range_length(start, limit, delta), dtype=start.dtype) * delta


def _broadcast_args(first: Tensor, second: Tensor) -> Tensor:
    return Tensor.of_sizes(broadcast_shapes(first.sizes, second.sizes), first.dtype)


def _axes_shapes(first: Tensor, second: Tensor) -> Sequence[Shape | Tensor]:
    """Equal shapes broadcast along no axis, whatever their unknown sizes turn out to be."""
    if first.value is not None and second.value is not None and first.sizes == second.sizes:
        return [Tensor.of_sizes([], first.dtype)] * 2
    return [(Size.fresh(),), (Size.fresh(),)]


def _broadcast_axes(first: Array, second: Array) -> Any:
    """For each of two shapes, the axes along which it has size 1, unless the two are equal."""
    shapes = first.tolist(), second.tolist()
    rank = len(broadcast_shapes(*shapes)) * (shapes[0] != shapes[1])
    return [np.flatnonzero(np.equal(([1] * (rank - len(shape)) + shape)[:rank], 1)) for shape in shapes]


def _concat_offsets(axis: Tensor, shapes: list[Tensor]) -> list[Tensor]:
    lengths = [shape.sizes[axis.integer] for shape in shapes]
    origin = (0,) * len(shapes[0].sizes)
    starts = (with_size(origin, axis.integer, sum(lengths[:i])) for i in range(len(shapes)))
    return [Tensor.of_sizes(start, shapes[0].dtype) for start in starts]


def _tile_grad_shape(dy: Tensor, multiples: Tensor) -> Shape:
    return tuple(size // times for size, times in zip(dy.dims, multiples.sizes, strict=True))


def _regrouped(x: Tensor, to_depth: bool, block_size: int, data_format: str) -> Shape:
    """The shape after square blocks of pixels move into the channels, or out of them."""
    side, (batch, *others) = block_size, x.dims
    height, width, channels = others if data_format == "NHWC" else (*others[1:], others[0])
    if to_depth:
        space, channels = (whole_parts(height, side), whole_parts(width, side)), channels * side * side
    else:
        space, channels = (height * side, width * side), whole_parts(channels, side * side)
    return (batch, *space, channels) if data_format == "NHWC" else (batch, channels, *space)


def _constant(value: Tensor) -> Array:
    """Strings are never decoded. They occur as the messages of assertions, and read as empty."""
    return np.full(value.dims, "", object) if value.dtype is STRING else value.array


def _assert(condition: Array, details: list[Array]) -> None:
    if not condition.all():
        raise ValueError(
            f"its condition is false for {[x.tolist() for x in details if not x.dtype.hasobject]}"
        )


def _ensured(x: Tensor, shape: tuple[int, ...] | None) -> Tensor:
    sizes = None if shape is None else tuple(Size.fresh() if size < 0 else size for size in shape)
    return x.merged(Tensor(x.dtype, sizes))


def whole_parts(size: Dim, divisor: Dim) -> Dim:
    if isinstance(size, int) and isinstance(divisor, int) and size % divisor:
        raise IllTyped(f"cannot divide a size of {size} by {divisor}")
    return size // divisor


TABLE = [
    op("Const", "-> any", lambda value: [value], _constant, families="literal constant", value=Kind.TENSOR),
    op("Identity", "x -> T", lambda x: x, lambda x: x),
    op("StopGradient", "x -> T", lambda x: x),
    op("PreventGradient", "x -> T", lambda x: x, message=""),
    op("EnsureShape", "x -> T", _ensured, shape=Kind.SHAPE),
    op("IdentityN", "*xs:any -> *", lambda xs: xs),
    op("Assert", "condition:bool, *details:any ->", None, _assert, effect=Effect.WRITE, summarize=3),
    op("NoOp", "->", None),
    op("Shape", "x -> out_type", _shape_of, lambda x: np.array(x.shape, np.int64), out_type=I32),
    op(
        "ShapeN",
        "*xs -> out_type*xs",
        lambda xs, out_type: [_shape_of(x, out_type) for x in xs],
        out_type=I32,
    ),
    op(
        "Size",
        "x -> out_type",
        lambda x, out_type: () if x.shape is None else Tensor.of_sizes(product(x.shape), out_type),
        out_type=I32,
    ),
    op("Rank", "x -> i32", lambda x: () if x.shape is None else Tensor.of_sizes(x.rank, I32)),
    op("Reshape", "x, shape:int -> T", _reshaped, _reshape, families="sizes"),
    op("ExpandDims", "x, axis:int -> T", lambda x, axis: with_new_axis(x.dims, axis.integer, 1)),
    op("Squeeze", "x -> T", _squeezed, squeeze_dims=()),
    op(
        "Transpose",
        "x, permutation:int -> T",
        _transposed,
        lambda x, order: x.transpose(order.tolist()),
        families="sizes",
    ),
    op(
        "BroadcastTo",
        "x, shape:int -> T",
        _broadcast_to,
        lambda x, shape: np.broadcast_to(x, shape.tolist()),
        families="sizes",
    ),
    op("Fill", "shape:int, value -> T", _filled),
    op("Empty", "shape:i32 -> dtype", lambda shape: shape.sizes, init=False),
    op("ZerosLike OnesLike", "x -> T", lambda x: Tensor(x.dtype, x.shape, holds=x.holds)),
    op(
        "Tile",
        "x, multiples:int -> T",
        lambda x, multiples: [a * b for a, b in zip(x.dims, multiples.sizes, strict=True)],
    ),
    op(
        "ConcatV2",
        "*parts, axis:int -> T",
        _concatenated,
        lambda parts, axis: np.concatenate(parts, axis.item()),
        families="sizes",
    ),
    op("Pack", "*parts -> T", _packed, axis=0),
    op("Range", "start, limit, delta -> T", _range_shape, _range, takes=REAL),
    op("ConcatOffset", "axis:int, *shapes -> T*shapes", _concat_offsets, takes=INTEGER),
    op("BroadcastArgs", "first, second -> T", _broadcast_args, takes=INTEGER),
    op("BroadcastGradientArgs", "first, second -> T, T", _axes_shapes, _broadcast_axes, takes=INTEGER),
    op("TileGrad", "dy, multiples:int -> T", _tile_grad_shape, takes=NUMBER),
    op("InvertPermutation", "x -> T", common_shape, takes=INTEGER),
    op("SpaceToDepth", "x -> T", lambda x, **blocks: _regrouped(x, True, **blocks), **_BLOCKS),
    op("DepthToSpace", "x -> T", lambda x, **blocks: _regrouped(x, False, **blocks), **_BLOCKS),
]
