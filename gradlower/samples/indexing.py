"""Samples of ops that read or write at computed positions. Positions repeat."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradlower.dialects.dtypes import I32, I64, Array
from gradlower.samples.draw import Draw, Generator, Sample, ShapeOf


def _places(draw: Draw) -> tuple[Array, Array, Array]:
    """A tensor, indices into it, and updates for those."""
    shape, outer = draw.shape(1), draw.shape(1, 2)
    depth = draw.integer(1, len(shape))
    indices = np.stack([draw.indices(outer, size) for size in shape[:depth]], -1)
    return draw.floats(shape), indices, draw.floats(outer + shape[depth:])


def _tensor_scatter(draw: Draw) -> Sample:
    x, indices, updates = _places(draw)
    return Sample(x, indices.astype(draw.pick("int32", "int64")), updates)


def _scatter_nd(draw: Draw) -> Sample:
    x, indices, updates = _places(draw)
    return Sample(indices, updates, ShapeOf(x.shape))


def _gather(draw: Draw) -> Sample:
    shape = draw.shape(1)
    return Sample(draw.floats(shape), draw.indices(draw.shape(0, 2), shape[0]))


def _unsorted_segments(draw: Draw) -> Sample:
    shape, count = draw.shape(1), draw.integer(1, 4)
    ids = draw.indices(shape[: draw.integer(1, len(shape))], count + 1) - 1
    return Sample(draw.floats(shape), ids.astype(draw.pick("int32", "int64")), count)


def _sorted_segments(draw: Draw) -> Sample:
    rows = 2 * draw.batch
    return Sample(draw.floats([rows, *draw.sizes(draw.integer(0, 2))]), np.sort(draw.indices([rows], 4)))


def _stitch(draw: Draw, overlaps: bool) -> Sample:
    """Every row is written."""
    order, rest = draw.shuffled(draw.integer(2, 5)), draw.shape(0, 2)
    indices: list[Any] = [order[1:], order[0], *[[order[:2]]] * overlaps]
    given = [np.array(some, np.int32) for some in indices] if draw.flag() else indices
    return Sample(*given, *(draw.floats([*np.shape(some), *rest]) for some in indices))


def _partition(draw: Draw) -> Sample:
    shape, count = draw.shape(1), draw.integer(1, 4)
    ids = draw.indices(shape[: draw.integer(0, len(shape))], count)
    return Sample(draw.floats(shape), ids, num_partitions=count)


def _inplace(draw: Draw) -> Sample:
    shape, count = draw.shape(1), draw.integer(1, 3)
    return Sample(draw.floats(shape), draw.indices([count], shape[0]), draw.floats([count, *shape[1:]]))


SAMPLES: dict[str, Generator] = {
    "Gather": _gather,
    "GatherNd": lambda draw: Sample(*_tensor_scatter(draw).operands[:2]),
    "ScatterNd": _scatter_nd,
    "TensorScatterUpdate TensorScatterAdd TensorScatterSub": _tensor_scatter,
    "TensorScatterMax TensorScatterMin": _tensor_scatter,
    "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin": _unsorted_segments,
    "SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin": _sorted_segments,
    "SegmentSumV2": lambda draw: Sample(*_sorted_segments(draw).operands, 5),
    "DynamicStitch": lambda draw: _stitch(draw, overlaps=True),
    "ParallelDynamicStitch": lambda draw: _stitch(draw, overlaps=False),
    "InvertPermutation": lambda draw: Sample(np.argsort(draw.indices([draw.batch + 3], 99)).astype(np.int32)),
    "DynamicPartition": _partition,
    "InplaceUpdate InplaceAdd InplaceSub": _inplace,
    "Where": lambda draw: Sample(draw.bools(draw.shape(1))),
    "Unique": lambda draw: Sample(draw.indices([3 * draw.batch], 4), out_idx=draw.pick(I32, I64)),
}
