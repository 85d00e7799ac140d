"""Samples of ops that move data."""

from __future__ import annotations

import math

import numpy as np

from gradlower.dialects.dtypes import I32, I64
from gradlower.dialects.tf.slicing import subscripts as numpy_subscripts
from gradlower.samples.draw import Draw, Generator, Sample, ShapeOf
from gradlower.samples.elementwise import broadcasting_shapes


def _reshape(draw: Draw) -> Sample:
    shape = draw.shape(1)
    flat = [draw.batch, math.prod(shape[1:])]
    return Sample(draw.floats(shape), draw.pick([-1], [-1, *shape[:0:-1]], [1, -1, flat[1]], ShapeOf(flat)))


def _expand_dims(draw: Draw) -> Sample:
    shape = draw.shape()
    return Sample(draw.floats(shape), draw.axis(len(shape) + 1))


def _squeeze(draw: Draw) -> Sample:
    return Sample(draw.floats([draw.batch, 1, 3, 1]), squeeze_dims=draw.pick([1], [-1], [1, 3]))


def _transpose(draw: Draw) -> Sample:
    shape = draw.shape(1, 5)
    return Sample(draw.floats(shape), draw.shuffled(len(shape)))


def _broadcast_to(draw: Draw) -> Sample:
    shape = draw.shape(1)
    return Sample(draw.floats(draw.broadcastable(shape)), ShapeOf(shape))


def _tile(draw: Draw) -> Sample:
    shape = draw.shape(1, 3)
    return Sample(draw.floats(shape), draw.sizes(len(shape), 1, 3))


def _concat(draw: Draw) -> Sample:
    shape = draw.shape(1)
    axis = draw.axis(len(shape))
    at = axis % len(shape)
    shapes = [
        [*shape[:at], size if at else draw.batch, *shape[at + 1 :]] for size in draw.sizes(draw.integer(2, 3))
    ]
    return Sample(*map(draw.floats, shapes), axis)


def _pack(draw: Draw) -> Sample:
    shape = draw.shape(0, 3)
    return Sample(*(draw.floats(shape) for _ in range(draw.integer(1, 3))), axis=draw.axis(len(shape) + 1))


def _unpack(draw: Draw) -> Sample:
    shape = draw.shape(2)
    axis = draw.axis(len(shape), first=1)
    return Sample(draw.floats(shape), axis=axis, num=shape[axis])


def _split(draw: Draw) -> Sample:
    count = draw.integer(1, 3)
    return Sample(draw.pick(1, -2), draw.floats([draw.batch, count * draw.integer(1, 3), 2]), num_split=count)


def _split_v(draw: Draw) -> Sample:
    sizes = draw.sizes(draw.integer(2, 4))
    given = draw.pick(sizes, [*sizes[:-1], -1])
    return Sample(draw.floats([draw.batch, sum(sizes), 2]), given, draw.pick(1, -2), num_split=len(sizes))


def _slice(draw: Draw) -> Sample:
    shape = draw.shape(1)
    begin = [draw.integer(0, size - 1) for size in shape[1:]]
    sizes = [
        draw.pick(-1, draw.integer(1, size - first)) for size, first in zip(shape[1:], begin, strict=True)
    ]
    return Sample(draw.floats(shape), [0, *begin], [-1, *sizes])


def strided_slice(draw: Draw) -> Sample:
    """Every mask and both directions. The batch axis stays whole."""
    shape = [draw.batch, *draw.sizes(draw.integer(1, 3), 2, 5)]
    masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0)
    subscripts: list[tuple[int, int, int]] = []

    def add(begin: int, end: int, step: int, *flags: str) -> None:
        for flag in flags:
            masks[f"{flag}_mask"] |= 1 << len(subscripts)
        subscripts.append((begin, end, step))

    skipped = draw.integer(0, len(shape) - 1)
    add(0, 0, 1, *(["ellipsis"] if skipped else ["begin", "end"]))
    for size in shape[max(skipped, 1) :]:
        if draw.integer(0, 3) == 0:
            add(0, 0, 1, "new_axis")
        low = draw.integer(0, size - 2)
        high, step = draw.integer(low + 1, size - 1), draw.pick(1, 1, 2, 3, -1, -2)
        begin, end = (x - draw.pick(0, size) for x in ((low, high) if step > 0 else (high, low)))
        if draw.integer(0, 3) == 0:
            add(begin, begin + 1, 1, "shrink_axis")
        else:
            add(begin, end, step, *(flag for flag in ("begin", "end") if draw.integer(0, 2) == 0))
    return Sample(draw.floats(shape), *map(list, zip(*subscripts, strict=True)), **masks)


def _pad(draw: Draw, *fill: float) -> Sample:
    shape = draw.shape(1)
    return Sample(draw.floats(shape), [[0, 0], *(draw.sizes(2, 0, 2) for _ in shape[1:])], *fill)


def _reverse(draw: Draw) -> Sample:
    shape = draw.shape(1)
    return Sample(draw.floats(shape), draw.shuffled(len(shape))[: draw.integer(1, len(shape))])


def _gather(draw: Draw) -> Sample:
    shape, batch_dims = draw.shape(2), draw.integer(0, 1)
    axis = draw.axis(len(shape), first=1)
    indices = draw.indices(shape[:batch_dims] + draw.sizes(draw.integer(0, 2)), shape[axis])
    return Sample(draw.floats(shape), indices, axis, batch_dims=batch_dims)


def _one_hot(draw: Draw) -> Sample:
    shape, depth = draw.shape(0, 2), draw.integer(1, 4)
    indices = draw.indices(shape, depth + 2)
    indices -= 1
    return Sample(indices, depth, draw.floats([]), draw.floats([]), axis=draw.integer(-1, len(shape)))


def _strided_slice_grad(draw: Draw) -> Sample:
    forward = strided_slice(draw)
    x, *bounds = forward.operands
    dy = x[(*numpy_subscripts(x.ndim, *bounds, **forward.attributes), ...)]
    return Sample(ShapeOf(x.shape), *bounds, np.array(dy), **forward.attributes)


def _strided_slice_update(draw: Draw) -> Sample:
    forward = strided_slice(draw)
    x, *bounds = forward.operands
    part = x[(*numpy_subscripts(x.ndim, *bounds, **forward.attributes), ...)]
    return Sample(x, *bounds, draw.floats(draw.broadcastable(part.shape)), **forward.attributes)


def _mirror(draw: Draw, is_gradient: bool) -> Sample:
    shape, mode = draw.shape(1), draw.pick("REFLECT", "SYMMETRIC")
    paddings = [draw.sizes(2, 0, size - (mode == "REFLECT")) for size in [1, *shape[1:]]]
    padded = [size + sum(amounts) for size, amounts in zip(shape, paddings, strict=True)]
    return Sample(draw.floats(padded if is_gradient else shape), paddings, mode=mode)


def _roll(draw: Draw) -> Sample:
    shape = draw.shape(1)
    axes = [draw.axis(len(shape)) for _ in range(draw.integer(1, 3))]
    shifts = draw.pick(draw.sizes(len(axes), -5, 5), draw.indices([len(axes)], 5))
    return Sample(draw.floats(shape), *draw.pick((shifts, axes), (draw.integer(-5, 5), axes[0])))


def _reverse_sequence(draw: Draw) -> Sample:
    shape = draw.shape(2)
    batch, time = (0, draw.integer(1, len(shape) - 1))[:: draw.pick(1, 1, -1)]
    lengths = draw.indices([shape[batch]], shape[time] + 1).astype(draw.pick("int32", "int64"))
    return Sample(draw.floats(shape), lengths, seq_dim=time, batch_dim=batch)


def _depth_blocks(draw: Draw, to_depth: bool) -> Sample:
    side, (height, width, depth) = draw.integer(2, 3), draw.sizes(3, 1, 3)
    sizes = [height * side, width * side, depth] if to_depth else [height, width, depth * side * side]
    return Sample(draw.floats([draw.batch, *sizes]), block_size=side)


def _batch_blocks(draw: Draw, to_batch: bool) -> Sample:
    block = draw.sizes(draw.integer(1, 3), 1, 3)
    counts, margins = draw.sizes(len(block), 3, 4), [draw.sizes(2, 0, 1) for _ in block]
    space = [n * side - sum(margin) for n, side, margin in zip(counts, block, margins, strict=True)]
    shape = [draw.batch, *space] if to_batch else [draw.batch * math.prod(block), *counts]
    return Sample(draw.floats(shape + draw.sizes(draw.integer(0, 2), 1, 2)), block, margins)


def _concat_offset(draw: Draw) -> Sample:
    *parts, axis = _concat(draw).operands
    return Sample(axis, *(ShapeOf(part.shape) for part in parts))


def _axis_first(sample: Sample) -> Sample:
    return Sample(sample.operands[-1], *sample.operands[:-1])


def _tile_grad(draw: Draw) -> Sample:
    x, times = _tile(draw).operands
    return Sample(draw.floats(np.tile(x, times).shape), times)


SAMPLES: dict[str, Generator] = {
    "Identity StopGradient Snapshot PreventGradient ZerosLike OnesLike Rank": lambda draw: Sample(
        draw.floats(draw.shape())
    ),
    "IdentityN ShapeN": lambda draw: Sample(draw.floats(draw.shape(1)), draw.floats(draw.shape(1))),
    "Shape Size": lambda draw: Sample(draw.floats(draw.shape(1)), out_type=draw.pick(I32, I64)),
    "EnsureShape": lambda draw: Sample(
        draw.floats([draw.batch, 3]), shape=draw.pick([-1, 3], [-1, -1], None)
    ),
    "Reshape": _reshape,
    "ExpandDims": _expand_dims,
    "Squeeze": _squeeze,
    "Transpose ConjugateTranspose": _transpose,
    "BroadcastTo": _broadcast_to,
    "Fill": lambda draw: Sample(ShapeOf(draw.shape(1)), draw.floats([])),
    "Tile": _tile,
    "ConcatV2": _concat,
    "Pack": _pack,
    "Unpack": _unpack,
    "Range": lambda draw: Sample(
        draw.indices(draw.pick([], [], [1]), 3), draw.integer(3, 9), draw.integer(1, 3)
    ),
    "Split": _split,
    "SplitV": _split_v,
    "Slice": _slice,
    "StridedSlice": strided_slice,
    "Pad": _pad,
    "PadV2": lambda draw: _pad(draw, 1.5),
    "ReverseV2": _reverse,
    "GatherV2": _gather,
    "OneHot": _one_hot,
    "Concat": lambda draw: _axis_first(_concat(draw)),
    "ConcatOffset": _concat_offset,
    "BroadcastArgs BroadcastGradientArgs": lambda draw: Sample(*map(ShapeOf, broadcasting_shapes(draw))),
    "TileGrad": _tile_grad,
    "TensorStridedSliceUpdate": _strided_slice_update,
    "Empty": lambda draw: Sample(ShapeOf(draw.shape(1)), dtype=draw.pick(draw.dtype, I32), init=True),
    "StridedSliceGrad": _strided_slice_grad,
    "MirrorPad": lambda draw: _mirror(draw, is_gradient=False),
    "MirrorPadGrad": lambda draw: _mirror(draw, is_gradient=True),
    "Roll": _roll,
    "ReverseSequence": _reverse_sequence,
    "SpaceToDepth": lambda draw: _depth_blocks(draw, to_depth=True),
    "DepthToSpace": lambda draw: _depth_blocks(draw, to_depth=False),
    "SpaceToBatchND": lambda draw: _batch_blocks(draw, to_batch=True),
    "BatchToSpaceND": lambda draw: _batch_blocks(draw, to_batch=False),
}
