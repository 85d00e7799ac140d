"""Arithmetic on axes, permutations and shapes."""

from __future__ import annotations

import itertools
from typing import Any

from gradlower.dialects.sizes import Dim, Size, axis_index
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.linalg import einsum_labels


def axes_of(x: Tensor, axes: int | list[int]) -> list[int]:
    """One axis or several as a sorted list, counted from the front."""
    return sorted({axis_index(axis, x.rank) for axis in ([axes] if isinstance(axes, int) else axes)})


def axes_except(x: Tensor, axes: int | list[int]) -> list[int]:
    """All the other axes of `x`."""
    return sorted(set(range(x.rank)).difference(axes_of(x, axes)))


def channel_axis(x: Tensor, layout: str) -> int:
    """The channel axis under a `data_format` such as "NHWC" or "NCHW"."""
    return 1 if layout.startswith("NC") else x.rank - 1


def compose(first: list[int], second: list[int]) -> list[int]:
    """The permutation that transposes by `first`, then by `second`."""
    return [first[axis] for axis in second]


def inverse(permutation: list[int]) -> list[int]:
    """The permutation that undoes another."""
    return sorted(range(len(permutation)), key=lambda i: permutation[i] % len(permutation))


def replace(items: list[Dim], index: int, item: Dim) -> list[Dim]:
    """A list with one item changed."""
    at = axis_index(index, len(items))
    return [*items[:at], item, *items[at + 1 :]]


def insert(items: list[Dim], index: int, item: Dim) -> list[Dim]:
    """A list with one more item, which ends up at `index`."""
    at = axis_index(index, len(items) + 1)
    return [*items[:at], item, *items[at:]]


def with_minus_one(shape: list[Dim]) -> list[Dim]:
    """A shape for Reshape, which is a constant if -1 can stand for its one unknown size."""
    if sum(isinstance(size, Size) or size == -1 for size in shape) != 1 or 0 in shape:
        return shape
    return [-1 if isinstance(size, Size) else size for size in shape]


def positions_in(items: list[Any], wanted: list[Any]) -> list[int]:
    """Where each of `wanted` first occurs in `items`."""
    return [items.index(item) for item in wanted]


def einsum_terms(equation: str, ranks: list[int]) -> list[list[str]]:
    """A label for each axis of each operand of an Einsum, then of its result. Ellipses are spelt out."""
    return einsum_labels(equation, ranks)


def axis_runs(sizes: list[Dim], roles: list[Any]) -> list[list[int]]:
    """The groups of neighbouring axes that have one role, and so can merge. Axes of size 1 are left out."""
    axes = [axis for axis, size in enumerate(sizes) if size != 1]
    return [list(run) for _, run in itertools.groupby(axes, roles.__getitem__)]


def sizes_in(shape: Tensor) -> list[Dim]:
    """The sizes that a shape operand holds. One that cannot be traced is equal to no other."""
    return shape.sizes


def largest_factor(size: Dim, limit: int) -> int:
    """The largest number up to `limit` that is known to divide a size."""
    known = size.factor if isinstance(size, Size) else size
    return next(factor for factor in range(limit, 0, -1) if known % factor == 0)


def may_be_zero(size: Dim) -> bool:
    """Whether an unknown size depends on data, as the number of rows that a mask selects does."""
    if not isinstance(size, Size) or size.at_least(1):
        return False
    for atom in size.atoms:
        match atom.formula:
            case "tf.AddV2", int(offset), _ if offset > 0:
                pass
            case _, first, second if may_be_zero(first) or may_be_zero(second):
                return True
            case None if atom.least < 1:
                return True
    return False
