"""Samples of reductions and matrix products."""

from __future__ import annotations

from gradlower.dialects.dtypes import I32, I64
from gradlower.samples.draw import Draw, Generator, Sample


def _reduction(draw: Draw, of_bools: bool = False) -> Sample:
    shape = draw.shape()
    axes = [
        axis - draw.pick(0, len(shape)) for axis in draw.shuffled(len(shape))[: draw.integer(0, len(shape))]
    ]
    x = draw.bools(shape) if of_bools else draw.floats(shape)
    return Sample(x, axes[0] if len(axes) == 1 and draw.flag() else axes, keep_dims=draw.flag())


def _arg_extreme(draw: Draw) -> Sample:
    shape = draw.shape(1)
    return Sample(draw.floats(shape), draw.axis(len(shape)), output_type=draw.pick(I32, I64))


def _product(draw: Draw, batches: list[list[int]], *flags: str) -> Sample:
    rows, (inner, columns) = draw.integer(1, 4) if any(batches) else draw.batch, draw.sizes(2)
    flips = [draw.flag(), draw.flag()]
    matrices = zip(batches, ([rows, inner], [inner, columns]), flips, strict=True)
    operands = [draw.floats(batch + (matrix[::-1] if flip else matrix)) for batch, matrix, flip in matrices]
    return Sample(*operands, **dict(zip(flags, flips, strict=True)))


def _batched_product(draw: Draw, broadcasts: bool) -> Sample:
    batch = draw.shape(0, 3)
    batches = [batch, draw.broadcastable(batch) if broadcasts else batch]
    return _product(draw, batches[:: draw.pick(1, -1)], "adj_x", "adj_y")


SAMPLES: dict[str, Generator] = {
    "Sum Prod Max Min Mean": _reduction,
    "All Any": lambda draw: _reduction(draw, of_bools=True),
    "ArgMax ArgMin": _arg_extreme,
    "MatMul": lambda draw: _product(draw, [[], []], "transpose_a", "transpose_b"),
    "BatchMatMul": lambda draw: _batched_product(draw, broadcasts=False),
    "BatchMatMulV2 BatchMatMulV3": lambda draw: _batched_product(draw, broadcasts=True),
}
