"""Samples of reductions and of ops on matrices."""

from __future__ import annotations

import numpy as np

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


def _scan(draw: Draw) -> Sample:
    shape = draw.shape(1, 2) + draw.sizes(draw.integer(0, 1), 1, 7)
    return Sample(draw.floats(shape), draw.axis(len(shape)), exclusive=draw.flag(), reverse=draw.flag())


def _top_k(draw: Draw) -> Sample:
    shape = [*draw.shape(0, 2), draw.integer(1, 6)]
    return Sample(draw.floats(shape), draw.integer(1, shape[-1]), index_type=draw.pick(I32, I32, I64))


def _in_top_k(draw: Draw) -> Sample:
    """Scores tie, and some labels are out of range."""
    rows, classes = draw.shape(2, 2)
    return Sample(
        np.round(draw.floats([rows, classes])), draw.indices([rows], classes + 2) - 1, draw.integer(1, 3)
    )


def _einsum(draw: Draw) -> Sample:
    """Any equation over five labels: some summed, some repeated, and at times an ellipsis that broadcasts.

    TensorFlow takes repeated labels only at low ranks.
    """
    sizes = dict(zip("abcde", [draw.batch, *draw.sizes(4, 1, 3)], strict=True))
    spare = draw.sizes(draw.pick(0, 0, 1, 2), 1, 3)
    terms, operands = [], []
    for _ in range(draw.pick(1, 2, 2, 2)):
        labels = ["abcde"[i] for i in draw.shuffled(5)[: draw.integer(1, 4)]]
        labels += labels[:1] * (draw.integer(0, 4) == 0 and len(labels) + len(spare) <= 3)
        at, shape = draw.integer(0, len(labels)), [sizes[label] for label in labels]
        terms.append("".join(labels[:at]) + "..." * bool(spare) + "".join(labels[at:]))
        operands.append(draw.floats(shape[:at] + draw.broadcastable(spare) + shape[at:]))
    kept = [label for i in draw.shuffled(5) if (label := "abcde"[i]) in "".join(terms) and draw.integer(0, 2)]
    kept += kept[:1] * (draw.integer(0, 4) == 0 and len(kept) + len(spare) <= 3)
    kept.insert(draw.integer(0, len(kept)), "..." * bool(spare))
    return Sample(*operands, equation=f"{','.join(terms)}->{''.join(kept)}")


def _diagonal(draw: Draw) -> tuple[list[int], list[int], int]:
    """The shape of some matrices, that of one of their diagonals, and its number."""
    batch, (rows, columns) = draw.shape(0, 2), draw.sizes(2)
    k = draw.integer(1 - rows, columns - 1)
    return [*batch, rows, columns], [*batch, min(rows + min(k, 0), columns - max(k, 0))], k


def _matrix_diag(draw: Draw) -> Sample:
    matrices, diagonal, k = _diagonal(draw)
    return Sample(draw.floats(diagonal), k, *draw.pick(matrices[-2:], [-1, -1]), draw.floats([]))


def _matrix_diag_part(draw: Draw) -> Sample:
    matrices, _, k = _diagonal(draw)
    return Sample(draw.floats(matrices), k, 0)


def _matrix_set_diag(draw: Draw) -> Sample:
    matrices, diagonal, k = _diagonal(draw)
    return Sample(draw.floats(matrices), draw.floats(diagonal), k)


def _band(draw: Draw) -> Sample:
    shape = draw.shape(2)
    return Sample(draw.floats(shape), draw.integer(-1, 1), draw.integer(-1, shape[-1]))


def _invertible(draw: Draw) -> Sample:
    """Each row has one dominant element, in a column of its own."""
    size = draw.integer(1, 4)
    x = draw.floats([*draw.shape(0, 2), size, size], -1, 1)
    return Sample(x + 5 * np.eye(size, dtype=x.dtype)[draw.shuffled(size)], adjoint=draw.flag())


SAMPLES: dict[str, Generator] = {
    "Sum Prod Max Min Mean": _reduction,
    "All Any": lambda draw: _reduction(draw, of_bools=True),
    "ArgMax ArgMin": _arg_extreme,
    "MatMul": lambda draw: _product(draw, [[], []], "transpose_a", "transpose_b"),
    "BatchMatMul": lambda draw: _batched_product(draw, broadcasts=False),
    "BatchMatMulV2 BatchMatMulV3": lambda draw: _batched_product(draw, broadcasts=True),
    "Cumsum Cumprod": _scan,
    "L2Loss": lambda draw: Sample(draw.floats(draw.shape())),
    "TopKV2": _top_k,
    "InTopKV2": _in_top_k,
    "Einsum": _einsum,
    "MatrixInverse": _invertible,
    "MatrixBandPart": _band,
    "MatrixDiagV3": _matrix_diag,
    "MatrixDiagPartV3": _matrix_diag_part,
    "MatrixSetDiagV3": _matrix_set_diag,
}
