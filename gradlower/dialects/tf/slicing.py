"""Ops that cut a regular part out of a tensor, or put a border around it."""

from contextlib import suppress
from itertools import zip_longest
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from gradlower.dialects.attributes import Kind, choice
from gradlower.dialects.dtypes import NUMBER, Array
from gradlower.dialects.sizes import Dim, IllTyped, Shape, Size, Unknown, axis_index, product, same_size
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.elementwise import first_shape
from gradlower.dialects.tf.layout import whole_parts, with_size

Subscript: TypeAlias = Dim | slice | None
SLICE_MASKS: dict[str, Any] = dict.fromkeys(
    ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0
)
SLICE_UPDATE = "begin:int, end:int, strides:int, value"
_MIRROR = choice("REFLECT", "SYMMETRIC", required=True)


def subscripts(
    rank: int, begin: list[Dim], end: list[Dim], strides: list[Dim], **masks: int
) -> list[Subscript]:
    """A StridedSlice as NumPy writes it, with the ellipsis spelt out."""
    entries: list[Subscript | EllipsisType] = []
    for i, (first, last, step) in enumerate(zip(begin, end, strides, strict=True)):
        flags = {name.removesuffix("_mask") for name in SLICE_MASKS if masks.get(name, 0) >> i & 1}
        if "ellipsis" in flags:
            entries.append(...)
        elif "new_axis" in flags:
            entries.append(None)
        elif "shrink_axis" in flags:
            entries.append(first)
        else:
            entries.append(slice(None if "begin" in flags else first, None if "end" in flags else last, step))
    spare = rank - sum(entry is not None and entry is not ... for entry in entries)
    if spare < 0 or entries.count(...) > 1:
        raise IllTyped(f"its subscripts do not fit a tensor of rank {rank}")
    at = entries.index(...) if ... in entries else len(entries)
    spelt_out = [*entries[:at], *[slice(None, None, 1)] * spare, *entries[at:]]
    return [entry for entry in spelt_out if not isinstance(entry, EllipsisType)]


def slice_length(size: Dim, part: slice) -> Dim:
    if part.step == 1 and part.start in (None, 0) and part.stop in (None, size):
        return size
    if part == slice(None, None, -1):
        return size
    if any(isinstance(x, Size) for x in (size, part.start, part.stop, part.step)):
        return Size.fresh()
    return len(range(size)[part])


def _strided_slice_shape(x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, **masks: int) -> Shape:
    sizes = iter(x.dims)
    result: list[Dim] = []
    for entry in subscripts(x.rank, begin.sizes, end.sizes, strides.sizes, **masks):
        size = 1 if entry is None else next(sizes)
        if entry is None or isinstance(entry, slice):
            result.append(slice_length(size, entry) if entry else 1)
        elif isinstance(size, int) and isinstance(entry, int) and not -size <= entry < size:
            raise IllTyped(f"index {entry} is out of range for size {size}")
    return tuple(result)


def updated_shape(
    x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, value: Tensor, **masks: int
) -> Shape:
    """The value must broadcast to the slice, apart from leading axes of size 1."""
    with suppress(Unknown):
        part = _strided_slice_shape(x, begin, end, strides, **masks)
        pairs = zip_longest(reversed(value.dims), reversed(part), fillvalue=1)
        if any(isinstance(a, int) and isinstance(b, int) and a not in (1, b) for a, b in pairs):
            raise IllTyped(f"cannot assign {value} to a slice of shape {list(part)}")
    return x.dims


def _strided_slice(x: Array, begin: Array, end: Array, strides: Array, **masks: int) -> Any:
    if None in (*begin.flat, *end.flat, *strides.flat):  # NumPy would take that for a new axis.
        raise Unknown("a subscript is not known until run time")
    return x[(*subscripts(x.ndim, begin.tolist(), end.tolist(), strides.tolist(), **masks), ...)]


def _slice_extents(shape: Shape, begin: list[Dim], sizes: list[Dim]) -> Shape:
    extents = []
    for whole, first, size in zip(shape, begin, sizes, strict=True):
        extents.append(whole - first if size == -1 else size)
        slack = whole - first - extents[-1]
        if any(isinstance(margin, int) and margin < 0 for margin in (first, slack, extents[-1])):
            raise IllTyped(f"a slice of {sizes} at {begin} does not fit in {list(shape)}")
    return tuple(extents)


def _slice(x: Array, begin: Array, sizes: Array) -> Any:
    extents = _slice_extents(x.shape, begin.tolist(), sizes.tolist())
    return x[tuple(slice(first, first + size) for first, size in zip(begin.tolist(), extents, strict=True))]


def _update_slice(x: Array, update: Array, corner: Array) -> Array:
    """The corner moves as far as it must for the update to fit."""
    starts = np.clip(corner, 0, np.subtract(x.shape, update.shape))
    result = x.copy()
    result[tuple(slice(at, at + size) for at, size in zip(starts, update.shape, strict=True))] = update
    return result


def _padded_shape(x: Tensor, paddings: Tensor, *fill: Tensor) -> Shape:
    amounts = paddings.sizes
    if len(amounts) != 2 * x.rank or any(isinstance(amount, int) and amount < 0 for amount in amounts):
        raise IllTyped(f"needs two paddings of 0 or more for each of {x.rank} axes, not {amounts}")
    return tuple(size + amounts[2 * i] + amounts[2 * i + 1] for i, size in enumerate(x.dims))


def _cropped_shape(x: Tensor, paddings: Tensor) -> Shape:
    amounts = paddings.sizes
    return tuple(size - a - b for size, a, b in zip(x.dims, amounts[::2], amounts[1::2], strict=True))


def _space_to_batch_shape(x: Tensor, block: Tensor, paddings: Tensor) -> Shape:
    sides, amounts = block.ints, paddings.sizes
    axes = zip(x.dims[1 : len(sides) + 1], sides, amounts[::2], amounts[1::2], strict=True)
    space = [whole_parts(size + (before + after), side) for size, side, before, after in axes]
    return (x.dims[0] * product(sides), *space, *x.dims[len(sides) + 1 :])


def _batch_to_space_shape(x: Tensor, block: Tensor, crops: Tensor) -> Shape:
    sides, amounts = block.ints, crops.sizes
    axes = zip(x.dims[1 : len(sides) + 1], sides, amounts[::2], amounts[1::2], strict=True)
    space = [size * side - (before + after) for size, side, before, after in axes]
    return (whole_parts(x.dims[0], product(sides)), *space, *x.dims[len(sides) + 1 :])


def _pad(x: Array, paddings: Array, fill: Array) -> Array:
    return np.pad(x, paddings, constant_values=fill) if x.ndim else x


def _split_shapes(axis: Tensor, x: Tensor, num_split: int) -> list[Shape]:
    size = x.dims[axis_index(axis.integer, x.rank)]
    if isinstance(size, int) and size % num_split:
        raise IllTyped(f"cannot split {size} into {num_split} equal parts")
    return [with_size(x.dims, axis.integer, size // num_split)] * num_split


def _uneven_split_shapes(x: Tensor, sizes: Tensor, axis: Tensor) -> list[Shape]:
    whole, given = x.dims[axis_index(axis.integer, x.rank)], sizes.sizes
    parts = [whole - sum(given) - 1 if size == -1 else size for size in given]
    same_size(whole, sum(parts))
    return [with_size(x.dims, axis.integer, size) for size in parts]


def _unpacked_shapes(x: Tensor, axis: int, num: int) -> list[Shape]:
    same_size(x.dims[axis_index(axis, x.rank)], num)
    return [with_size(x.dims, axis)] * num


TABLE = [
    op(
        "Slice",
        "x, begin:int, size:int -> T",
        lambda x, begin, size: _slice_extents(x.dims, begin.sizes, size.sizes),
        _slice,
        families="sizes",
    ),
    op(
        "StridedSlice",
        "x, begin:int, end:int, strides:int -> T",
        _strided_slice_shape,
        _strided_slice,
        families="sizes",
        **SLICE_MASKS,
    ),
    op("TensorStridedSliceUpdate", f"x, {SLICE_UPDATE} -> T", updated_shape, **SLICE_MASKS),
    op("XlaDynamicUpdateSlice", "x, update, corner:int -> T", first_shape, _update_slice),
    op("PadV2", "x, paddings:int, fill -> T", _padded_shape, _pad),
    op("Pad", "x, paddings:int -> T", _padded_shape),
    op("ReverseV2", "x, axes:int -> T", first_shape, lambda x, at: np.flip(x, at.tolist()), families="sizes"),
    op("Split", "axis:int, x -> T*num_split", _split_shapes),
    op("SplitV", "x, sizes:int, axis:int -> T*num_split", _uneven_split_shapes),
    op("Unpack", "x -> T*num", _unpacked_shapes, axis=0),
    op(
        "StridedSliceGrad",
        "shape:int, begin:int, end:int, strides:int, dy -> T",
        lambda shape, begin, end, strides, dy: shape.sizes,
        **SLICE_MASKS,
    ),
    op("MirrorPad", "x, paddings:int -> T", _padded_shape, mode=_MIRROR),
    op("MirrorPadGrad", "dy, paddings:int -> T", _cropped_shape, takes=NUMBER, mode=_MIRROR),
    op("Roll", "x, shifts:int, axes:int -> T", first_shape),
    op("SpaceToBatchND", "x, block:int, paddings:int -> T", _space_to_batch_shape),
    op("BatchToSpaceND", "x, block:int, crops:int -> T", _batch_to_space_shape),
    op("ReverseSequence", "x, lengths:int -> T", first_shape, seq_dim=Kind.INT, batch_dim=0),
]
