"""The schedule of a contraction: the axis that fills its vectors.

Along that axis, each operand must be dense or constant, so one that is neither gets a transposed copy. Costs
are rough counts of cycles.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradlower.backends.c.access import Access, Loop, loops_for
from gradlower.backends.c.graph import Buffer, Emitter, Kind, Ref, Summed
from gradlower.backends.c.packing import dense_along, elements_to_transpose, packed_for_tiles
from gradlower.backends.c.register_tiles import CPUS, best_rows, strides_along, tile_for

_SHUFFLE_COST = 1.5  # Of an element that is moved on its own.
_SUM_LANES = 16  # Of a reduction. The terms that are left over are added one by one.


def contracted(emitter: Emitter, operands: Sequence[Ref], result: Buffer) -> Ref:
    """Adds the nests for operands whose steps run over the result's elements, and within those the terms."""
    terms = (steps := operands[0].access.count) // result.count
    loops = _loops(operands, terms)
    kept = [x for x in loops if x.cut >= terms]
    costs = {
        x: _tiled_cost(emitter, operands, loops, kept, x) for x in kept if any(strides_along(operands, x))
    }
    best = min(costs, key=costs.__getitem__, default=None)
    if best and terms > 1 and result.dtype.kind == "float":
        if costs[best] <= _dot_cost(emitter, operands, loops, result):
            return _tiled(emitter, operands, result, best)
        operands = [dense_along(emitter, operand, loops, loops[-1]) for operand in operands]
    products = emitter.add(Kind.MAP, list(operands), Buffer(result.dtype, steps).whole, "mul")
    return emitter.reduced(products, Ref(result, Access.of([result.count, terms], [1, 0])), "add")


def _tiled(emitter: Emitter, operands: Sequence[Ref], result: Buffer, along: Loop) -> Ref:
    terms = operands[0].access.count // result.count
    packed, along = packed_for_tiles(emitter, operands, _loops(operands, terms), along)
    loops = _loops(packed, terms)
    kept = [x for x in loops if x.cut >= terms]
    loads = [
        Ref(
            x.buffer,
            Access.of([y.size for y in kept], [x.access.stride_at(y.cut) for y in kept], x.access.offset),
        )
        for x in packed
    ]
    summed = tuple(Summed(x.size, strides_along(packed, x)) for x in loops if x.cut < terms)
    return emitter.add(Kind.CONTRACT, loads, result.whole, summed=summed, cut=along.cut // terms)


def _loops(operands: Sequence[Ref], terms: int) -> list[Loop]:
    loops = loops_for(operands[0].access.count, [terms, *(cut for x in operands for cut in x.access.cuts)])
    assert loops is not None
    return loops


def _tiled_cost(
    emitter: Emitter, operands: Sequence[Ref], loops: Sequence[Loop], kept: Sequence[Loop], along: Loop
) -> float:
    rows = best_rows(operands, kept, along)
    tile = tile_for(operands, rows, along, CPUS[0])
    planes = operands[0].access.count / along.size / math.prod(rows.sizes)
    scattered = math.prod(loop.size for loop in kept) * (along is not kept[-1])
    return planes * tile.cost + _SHUFFLE_COST * (
        scattered + elements_to_transpose(emitter, operands, loops, along)
    )


def _dot_cost(emitter: Emitter, operands: Sequence[Ref], loops: Sequence[Loop], result: Buffer) -> float:
    """With the vectors along the terms and no tile, which suits a result with very few columns."""
    along = loops[-1]
    additions = operands[0].access.count / along.size * sum(divmod(along.size, _SUM_LANES))
    return (
        1.5 * additions
        + _SUM_LANES * result.count
        + _SHUFFLE_COST * elements_to_transpose(emitter, operands, loops, along)
    )
