"""Arithmetic on the subscripts of a strided slice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gradlower.dialects.sizes import Dim
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.slicing import subscripts


@dataclass(frozen=True)
class PlainSlice:
    begin: list[Dim]
    end: list[Dim]
    strides: list[Dim]
    begin_mask: int
    end_mask: int


def plain_slice(
    x: Tensor, begin: list[Dim], end: list[Dim], strides: list[Dim], masks: Mapping[str, int]
) -> PlainSlice:
    """A strided slice with one range for each axis of `x`: no ellipsis, and no axis added or dropped."""
    ranges = [
        entry if isinstance(entry, slice) else slice(entry, None if entry == -1 else entry + 1, 1)
        for entry in subscripts(x.rank, begin, end, strides, **masks)
        if entry is not None and entry is not ...
    ]
    return PlainSlice(
        [part.start or 0 for part in ranges],
        [part.stop or 0 for part in ranges],
        [part.step for part in ranges],
        sum(1 << axis for axis, part in enumerate(ranges) if part.start is None),
        sum(1 << axis for axis, part in enumerate(ranges) if part.stop is None),
    )
