"""Copies of a contraction's operands, in layouts that suit its vectors and the cache."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradlower.backends.c.access import Access, Loop, dense_strides
from gradlower.backends.c.graph import Emitter, Ref, Storage
from gradlower.backends.c.register_tiles import CACHE_BYTES, MOST_ROWS_IN_A_SET, SET_BYTES

_PANEL = 32  # Columns, which every CPU's vectors divide.
_LINE_BYTES = 64
_LOOP_TRIPS = 16  # A guess at how often a copy serves if it is made before a loop.
# Of each element, beside which that kind of copy costs little.
_USES_FOR_PANELS, _USES_FOR_GAPS = 64, 256


def packed_for_tiles(
    emitter: Emitter, operands: Sequence[Ref], loops: Sequence[Loop], along: Loop
) -> tuple[list[Ref], Loop]:
    """The operands for tiles whose vectors lie along that loop, and what is left of the loop.

    A large operand is cut into panels of a few columns, so that the terms of a tile lie side by side.
    """
    in_panels = [x for x in operands if _pays_in_panels(emitter, x, loops, along)]
    if in_panels:
        at, panels = loops.index(along), Loop(along.size // _PANEL, along.cut * _PANEL)
        along = Loop(_PANEL, along.cut)
        loops = [*loops[:at], panels, along, *loops[at + 1 :]]
    packed = list(operands)
    for at, operand in enumerate(operands):
        if operand in in_panels:
            packed[at] = _with_axis_last(emitter, operand, loops, along)
        else:
            packed[at] = _staggered(emitter, dense_along(emitter, operand, loops, along), loops)
    return packed, along


def dense_along(emitter: Emitter, operand: Ref, loops: Sequence[Loop], along: Loop) -> Ref:
    return _with_axis_last(emitter, operand, loops, along) if _is_strided(operand, along) else operand


def elements_to_transpose(
    emitter: Emitter, operands: Sequence[Ref], loops: Sequence[Loop], along: Loop
) -> float:
    """By `dense_along`, for each run of the contraction."""
    return sum(_count(x, loops) / _runs_served(emitter, x) for x in operands if _is_strided(x, along))


def _is_strided(operand: Ref, along: Loop) -> bool:
    return operand.access.stride_at(along.cut) not in (0, 1)


def _moving(operand: Ref, loops: Sequence[Loop]) -> list[Loop]:
    return [loop for loop in loops if operand.access.stride_at(loop.cut)]


def _count(operand: Ref, loops: Sequence[Loop]) -> int:
    """Of the elements in a copy, which repeats those that windows share."""
    return math.prod(loop.size for loop in _moving(operand, loops))


def _runs_served(emitter: Emitter, operand: Ref) -> int:
    return _LOOP_TRIPS if emitter.is_invariant(operand) else 1


def _pays_in_panels(emitter: Emitter, operand: Ref, loops: Sequence[Loop], along: Loop) -> bool:
    count = _count(operand, loops)
    if along not in _moving(operand, loops) or along.size % _PANEL or along.size == _PANEL:
        return False
    if count * operand.buffer.dtype.numpy.itemsize < CACHE_BYTES or count == operand.access.count:
        return False
    if operand.buffer.storage is Storage.CONSTANT:  # Each layout of it would take flash.
        return False
    if _is_strided(operand, along):  # It is copied anyway.
        return True
    uses = operand.access.count // count * _runs_served(emitter, operand)
    return not emitter.spares_memory and count <= operand.buffer.count and uses >= _USES_FOR_PANELS


def _with_axis_last(emitter: Emitter, operand: Ref, loops: Sequence[Loop], along: Loop) -> Ref:
    order = sorted(_moving(operand, loops), key=lambda loop: loop == along)
    sizes, access = [loop.size for loop in order], operand.access
    source = Access.of(sizes, [access.stride_at(loop.cut) for loop in order], access.offset)
    strides = dict(zip(order, dense_strides(sizes), strict=True))
    copy = emitter.copied(Ref(operand.buffer, source)).buffer
    return Ref(copy, Access.of([loop.size for loop in loops], [strides.get(loop, 0) for loop in loops]))


def _staggered(emitter: Emitter, operand: Ref, loops: Sequence[Loop]) -> Ref:
    """`operand`, from a copy with a gap after each row if its terms would evict each other from the cache."""
    access, size = operand.access, operand.buffer.dtype.numpy.itemsize
    row, count = access.stride_at(1), operand.buffer.count
    is_crowded = row > 0 and 2 * row * size % SET_BYTES == 0 and loops[-1].size > 4 * MOST_ROWS_IN_A_SET
    if not is_crowded or count % row or access.count < _USES_FOR_GAPS * count:
        return operand
    places = Access.of([count // row, row], [row + _LINE_BYTES // size, 1])
    seen = places.seen_through(access)
    if seen is None or not set(seen.cuts) <= {loop.cut for loop in loops}:
        return operand
    return Ref(emitter.spread(operand.buffer.whole, places), seen)
