"""Finds the convolutions that became matrix products of patches, whose filters are constants by now.

Slices and reshapes are followed by running them on the elements' own numbers, so whatever is found is exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.dtypes import F32, Array
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import Dim, Shape, Size, Unknown
from gradlower.rules.builder import Builder
from gradlower.rules.driver import erase
from gradlower.rules.helpers.axes import with_minus_one

_MOVES = ("tf.Reshape", "tf.Slice", "tf.ConcatV2")
_ROWS = 2  # Stands for an open batch size.


def convolve_patches(function: FuncOp, facts: Facts) -> None:
    """Makes a VALID convolution of each product of an image's patches with a constant."""
    places = {op: at for at, op in enumerate(function.body.ops)}
    for op in [op for op in places if isinstance(op, TableOp) and op.name == "tf.BatchMatMulV2"]:
        matrix, result = facts[op.operands[1]].constant, facts[op.results[0]]
        if matrix is None or result.dtype is not F32 or math.prod(matrix.shape[:-2]) > 1 or not result.shape:
            continue
        matrix = (
            matrix.reshape(matrix.shape[-2:]).T if op.attrs["adj_y"] else matrix.reshape(matrix.shape[-2:])
        )
        for image, moves in reversed(list(_images_behind(op.operands[0], places, facts))):
            try:
                found = _window(image, moves, op, facts)
            except (Unknown, ValueError):
                continue
            if found:
                taps, attributes = found
                builder = Builder(facts, op.location)
                x = builder.op("tf.Reshape", image, with_minus_one(_as_image(facts[image].dims)))
                y = builder.op("tf.Conv2D", x, matrix.reshape(*taps, -1, len(matrix.T)), **attributes)
                _replace(op, builder, builder.op("tf.Reshape", y, with_minus_one(list(result.dims))))
                break


def _images_behind(
    value: SSAValue, places: dict[Operation, int], facts: Facts
) -> Iterator[tuple[SSAValue, list[TableOp]]]:
    """Each image or sequence that alone is moved into `value`, nearest first, with the ops that do it."""
    frontier, moves = {value}, list[TableOp]()
    while True:
        if len(frontier) == 1 and len(facts[value].shape or ()) in (3, 4):
            yield value, moves
        op = value.owner
        if not isinstance(op, TableOp) or op.name not in _MOVES:
            return
        moves = [op, *moves]
        frontier = frontier - {value} | set(op.operands[:-1] if op.name == "tf.ConcatV2" else op.operands[:1])
        value = max(frontier, key=lambda x: places.get(x.owner, -1) if isinstance(x.owner, Operation) else -1)


def _window(
    image: SSAValue, moves: Sequence[TableOp], product: TableOp, facts: Facts
) -> tuple[list[int], dict[str, Any]] | None:
    """The filter's height and width and the convolution's attributes, if the product takes such patches."""
    batch, *rest = _as_image(facts[image].dims)
    shape = (_ROWS if isinstance(batch, Size) else batch, *map(int, rest))
    numbers = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    values = {image: numbers if facts[image].rank == 4 else numbers[:, 0]}
    for op in moves:
        values[op.results[0]] = _moved(op, values, facts)
    patches = values[product.operands[0]]
    patches = patches.swapaxes(-1, -2) if product.attrs["adj_x"] else patches
    is_matrix = patches.ndim == 2
    patches = patches.reshape(-1, patches.shape[-1])
    offsets, starts = (map(np.unique, np.unravel_index(x, shape)[1:3]) for x in (patches[0], patches[:, 0]))
    (height, down), (width, across) = ((len(x), _step(x)) for x in offsets)
    spans = (height - 1) * down + 1, (width - 1) * across + 1
    strides = [_step(x, size - span + 1) for x, size, span in zip(starts, shape[1:3], spans, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(numbers, spans, (1, 2))
    wanted = np.moveaxis(windows[:, :: strides[0], :: strides[1], :, ::down, ::across], 3, -1)
    is_dense = (is_matrix and len(patches) == shape[0]) or (
        facts[image].rank == 3 and width * strides[1] == 1
    )
    if is_dense or not np.array_equal(wanted.reshape(-1, height * width * shape[3]), patches):
        return None
    return [height, width], {
        "padding": "VALID",
        "strides": [1, *strides, 1],
        "dilations": [1, down, across, 1],
    }


def _as_image(sizes: Shape) -> list[Dim]:
    """A sequence is an image of height 1."""
    return [sizes[0], *[1] * (4 - len(sizes)), *sizes[1:]]


def _step(positions: Array, alone: int = 1) -> int:
    return int(positions[1] - positions[0]) if len(positions) > 1 else alone


def _moved(op: TableOp, values: dict[SSAValue, Array], facts: Facts) -> Array:
    if op.name == "tf.ConcatV2":
        return np.concatenate([values[x] for x in op.operands[:-1]], facts[op.operands[-1]].integer)
    x, sizes = values[op.operands[0]], facts[op.results[0]].dims
    if op.name == "tf.Reshape":
        if sum(isinstance(size, Size) for size in sizes) > 1:
            raise Unknown("several sizes are open")
        return x.reshape([-1 if isinstance(size, Size) else size for size in sizes])
    cuts = zip(facts[op.operands[1]].ints, sizes, facts[op.operands[0]].dims, strict=True)
    return x[tuple(slice(None) if size == whole else slice(at, at + int(size)) for at, size, whole in cuts)]


def join_half_patches(function: FuncOp, facts: Facts) -> None:
    """A convolution of height 1 whose blocks of channels add up, each a row further down, is a taller one."""
    for op in [op for op in function.body.ops if isinstance(op, TableOp) and op.name == "tf.Conv2D"]:
        filter, blocks, margins = facts[op.operands[1]].constant, op.results[0], [[0, 0]] * 4
        if len(users := _users(blocks)) == 1 and users[0].name == "tf.Pad":
            blocks, margins = users[0].results[0], np.asarray(facts[users[0].operands[1]].constant).tolist()
        slices = _users(blocks)
        if filter is None or len(filter) > 1 or len(slices) < 2 or filter.shape[3] % len(slices):
            continue
        begins = [facts[x.operands[1]].constant if x.name == "tf.Slice" else None for x in slices]
        by_begin = {tuple(at.tolist()): x for at, x in zip(begins, slices, strict=True) if at is not None}
        outputs, down = (
            filter.shape[3] // len(slices),
            max([at[1] for at in by_begin], default=0) // (len(slices) - 1),
        )
        terms = [by_begin.get((0, tap * down, 0, tap * outputs)) for tap in range(len(slices))]
        is_plain = op.attrs["padding"] == "VALID" and op.attrs["strides"][1] == 1 and down > 0
        if not (
            is_plain and margins and margins[:1] + margins[2:] == [[0, 0]] * 3 and (total := _sum_of(terms))
        ):
            continue
        builder, rows = Builder(facts, op.location), facts[blocks].dims
        tall = np.moveaxis(filter.reshape(*filter.shape[1:3], len(slices), outputs), 2, 0)
        expected = (rows[0], rows[1] - (len(slices) - 1) * down, rows[2], outputs)
        if all(x and facts[x.results[0]].shape == expected for x in terms):
            attributes = {**op.attrs, "dilations": [1, down, op.attrs["dilations"][2], 1]}
            padded = builder.op("tf.Pad", op.operands[0], margins)
            _replace(total, builder, builder.op("tf.Conv2D", padded, tall, **attributes))


def _users(value: SSAValue) -> list[Operation]:
    return [use.operation for use in value.uses if use.operation.name != "tf.Shape"]


def _sum_of(terms: Sequence[Operation | None]) -> Operation | None:
    """The last of the additions that add up these results, one after the other."""
    total = terms[0]
    for term in terms[1:]:
        if not total or not term:
            return None
        pair = {total.results[0], term.results[0]}
        total = next(
            (x for x in _users(term.results[0]) if x.name == "tf.AddV2" and {*x.operands} == pair), None
        )
    return total


def _replace(op: Operation, builder: Builder, value: SSAValue) -> None:
    builder.insert_before(op, [value])
    op.results[0].replace_all_uses_with(value)
    erase(op, builder.facts)
