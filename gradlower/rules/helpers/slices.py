"""Arithmetic on the subscripts of a strided slice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gradlower.dialects.sizes import Dim, Size
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.slicing import slice_length, subscripts


@dataclass(frozen=True)
class Cut:
    """What a strided slice keeps of one axis."""

    # "range": `count` elements from `low` upwards, `step` apart, read backwards if that is negative.
    # "index": one element, chosen at run time. "other": a range that is known only at run time.
    kind: str
    count: Dim
    low: Dim = 0
    step: int = 1


@dataclass(frozen=True)
class Subscripts:
    """A strided slice with one subscript for each axis: no ellipsis, and no new axes."""

    cuts: list[Cut]
    # Where `begin`, `end` and `strides` hold each axis's numbers. Their length stands for "nowhere".
    places: list[int]
    masks: dict[str, int]


def subscripts_by_axis(
    shape: list[Dim], begin: Tensor, end: Tensor, strides: Tensor, masks: Mapping[str, int]
) -> Subscripts:
    """What a StridedSlice does to each axis of a tensor of this shape."""
    count = len(strides.sizes)
    entries = subscripts(len(shape), begin.sizes, end.sizes, strides.sizes, **masks)
    numbers: list[Dim] = list(range(count))
    numbered = [
        x
        for x in subscripts(len(shape), numbers, numbers, [-1 - i for i in numbers], **masks)
        if x is not None
    ]
    ranges = {axis: x for axis, x in enumerate(numbered) if isinstance(x, slice)}
    return Subscripts(
        [_cut(size, x) for size, x in zip(shape, (x for x in entries if x is not None), strict=True)],
        [(-1 - x.step if x.step < 0 else count) if isinstance(x, slice) else int(x) for x in numbered],
        {
            "begin_mask": sum(1 << axis for axis, x in ranges.items() if x.start is None),
            "end_mask": sum(1 << axis for axis, x in ranges.items() if x.stop is None),
            "shrink_axis_mask": sum(1 << axis for axis in range(len(shape)) if axis not in ranges),
        },
    )


def _cut(size: Dim, entry: Dim | slice) -> Cut:
    if isinstance(entry, Size):
        return Cut("index", 1)
    if isinstance(entry, int):
        return Cut("range", 1, entry + size if entry < 0 else entry)
    count = slice_length(size, entry)
    if count == size and entry.step in (1, -1):
        return Cut("range", size, 0, entry.step)
    if isinstance(count, Size):
        return Cut("other", count)
    kept = range(size)[entry]
    return Cut("range", count, min(kept[0], kept[-1]) if kept else 0, kept.step if count > 1 else 1)
