"""Index arithmetic: which element of a buffer each step of a loop nest touches.

The steps of a nest are numbered in row-major order, so a reshape changes nothing. A *cut* is a number of
steps after which some access starts a new row. Accesses can share one nest if their cuts divide one another.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gradlower.dialects.dtypes import Array


class Axis(NamedTuple):
    size: int
    stride: int


class Access(NamedTuple):
    """Made by `of`, which gives equal accesses one form."""

    axes: tuple[Axis, ...]  # Outermost first.
    offset: int = 0

    @staticmethod
    def of(sizes: Iterable[int], strides: Iterable[int], offset: int = 0) -> Access:
        axes: list[Axis] = []
        for size, stride in zip(sizes, strides, strict=True):
            if size != 1:
                outer = axes.pop().size if axes and axes[-1].stride == size * stride else 1
                axes.append(Axis(outer * size, stride))
        return Access(tuple(axes), offset)

    @staticmethod
    def whole(count: int) -> Access:
        return Access.of([count], [1])

    @staticmethod
    def broadcast(shape: Sequence[int], sizes: Sequence[int]) -> Access:
        own = [1] * (len(sizes) - len(shape)) + list(shape)
        return Access.of(sizes, [x * (size != 1) for size, x in zip(own, dense_strides(own), strict=True)])

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(axis.size for axis in self.axes)

    @property
    def cuts(self) -> list[int]:
        """The steps that one move along each axis takes."""
        return dense_strides([axis.size for axis in self.axes])

    @property
    def places(self) -> Array:
        """That of each step."""
        moves = (np.arange(size) * stride for size, stride in self.axes)
        return np.ravel(reduce(np.add.outer, moves, np.array(self.offset)))

    def stride_at(self, cut: int) -> int:
        """Along the axis of a finer nest on which one move takes `cut` steps."""
        return next(
            x.stride * (cut // own) for x, own in zip(self.axes, self.cuts, strict=True) if own <= cut
        )

    @property
    def is_injective(self) -> bool:
        """True only if no place is touched twice."""
        reach = 0
        for size, stride in sorted(self.axes, key=lambda axis: abs(axis.stride)):
            if abs(stride) <= reach:
                return False
            reach += (size - 1) * abs(stride)
        return True

    def seen_through(self, view: Access) -> Access | None:
        """The access that `view` makes if its places are steps of this one. None if no strides say that."""
        if not self.axes:
            return view._replace(offset=self.offset)
        pieces = [piece for axis in view.axes for piece in self._split(axis)]
        start, moves = self._digits(view.offset), [self._digits(piece.stride) for piece in pieces]
        for at, axis in enumerate(self.axes):
            reaches = [(piece.size - 1) * move[at] for piece, move in zip(pieces, moves, strict=True)]
            low, high = sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0)
            if start[at] + low < 0 or start[at] + high >= axis.size:
                return None  # It carries into the next axis.
        return Access.of([x.size for x in pieces], map(self._place, moves), self.offset + self._place(start))

    def _split(self, axis: Axis) -> list[Axis]:
        """`axis` in parts that each stay within one row of this access, as far as its size divides."""
        (size, stride), inner = axis, list[Axis]()
        for cut in reversed(self.cuts):
            if stride and cut % stride == 0 and 1 < (part := cut // abs(stride)) < size and size % part == 0:
                inner.insert(0, Axis(part, stride))
                size, stride = size // part, stride * part
        return [Axis(size, stride), *inner]

    def _digits(self, steps: int) -> list[int]:
        digits, rest = [], abs(steps)
        for cut in self.cuts:
            digit, rest = divmod(rest, cut)
            digits.append(digit if steps >= 0 else -digit)
        return digits

    def _place(self, digits: Sequence[int]) -> int:
        return sum(digit * axis.stride for digit, axis in zip(digits, self.axes, strict=True))


def dense_strides(sizes: Sequence[int]) -> list[int]:
    return [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


class Loop(NamedTuple):
    size: int
    cut: int


def loops_for(count: int, cuts: Iterable[int]) -> list[Loop] | None:
    """The fewest loops, outermost first, that have these cuts. None if they do not divide one another."""
    pairs = list(pairwise(sorted({1, count, *cuts}, reverse=True)))
    return None if any(a % b for a, b in pairs) else [Loop(a // b, b) for a, b in pairs]
