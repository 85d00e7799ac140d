"""Samples of ops on sparse tensors and on bags of table rows. Some rows and bags are empty."""

from __future__ import annotations

import numpy as np

from gradlower.dialects.dtypes import Array
from gradlower.samples.draw import Draw, Generator, Sample

_ROWS, _BAGS = 5, 4
_COMBINERS = ("Sum", "Mean", "SqrtN")


def _bags(draw: Draw, given: int, *wanted: int) -> Sample:
    """`given` and `wanted` count the rows of the operand and of the result."""
    entries = [2 * draw.batch]
    indices, ids = draw.indices(entries, _ROWS), np.sort(draw.indices(entries, _BAGS))
    typed = (x.astype(draw.pick("int32", "int64")) for x in (indices, ids))
    return Sample(draw.floats([given, *draw.sizes(draw.integer(0, 2))]), *typed, *wanted)


def _places(draw: Draw, shape: list[int], count: int) -> Array:
    """Distinct indices into `shape`, in any order."""
    positions = np.argsort(draw.indices([int(np.prod(shape))], 999))[:count]
    return np.stack(np.unravel_index(positions, shape), -1).astype(np.int64)


def _fill_empty_rows(draw: Draw) -> Sample:
    shape, entries = [draw.batch + 2, *draw.sizes(draw.integer(1, 2), 2)], draw.batch + 2
    return Sample(_places(draw, shape, entries), draw.floats([entries]), np.array(shape), draw.floats([]))


def _reshape(draw: Draw) -> Sample:
    shape = [draw.batch, 2, 6]
    wanted = draw.pick([-1], [-1, 6], [3, draw.batch, 4], [2, -1, 1, 3])
    return Sample(_places(draw, shape, 3 * draw.batch), np.array(shape), np.array(wanted))


def _to_dense(draw: Draw) -> Sample:
    shape = draw.sizes(draw.integer(1, 3), 3)
    places = np.unique(_places(draw, shape, draw.batch), axis=0).astype(np.int32)
    indices = places[:, 0] if len(shape) == 1 and draw.flag() else places
    return Sample(indices, shape, draw.floats(draw.pick([], [draw.batch])), draw.floats([]))


def _ctc_loss(draw: Draw) -> Sample:
    """Each utterance has two labels, which may be equal or blank, and enough frames for them."""
    places, classes = np.argwhere(np.ones([draw.batch, 2])), draw.integer(2, 4)
    labels = np.sort(draw.indices([draw.batch, 2], classes)).ravel()
    flags = {name: draw.flag() for name in ("ctc_merge_repeated", "preprocess_collapse_repeated")}
    logits = draw.floats([4, draw.batch, classes])
    return Sample(logits, places, labels, draw.indices([draw.batch], 2) + 3, **flags)


def _named(*suffixes: str) -> str:
    return " ".join(f"SparseSegment{combiner}{suffix}" for combiner in _COMBINERS for suffix in suffixes)


SAMPLES: dict[str, Generator] = {
    _named(""): lambda draw: _bags(draw, _ROWS),
    _named("WithNumSegments"): lambda draw: _bags(draw, _ROWS, _BAGS + 1),
    _named("Grad", "GradV2"): lambda draw: _bags(draw, _BAGS, _ROWS),
    "SparseFillEmptyRows": _fill_empty_rows,
    "SparseFillEmptyRowsGrad": lambda draw: Sample(_places(draw, [5], draw.batch)[:, 0], draw.floats([5])),
    "SparseReshape": _reshape,
    "CTCLoss": _ctc_loss,
    "SparseToDense": _to_dense,
}
