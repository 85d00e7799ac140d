"""The schedule of a contraction: the axis that fills its vectors, and the register tile for each kind of CPU.

A tile of the result stays in registers while the sums run. Along its vectors, each operand must be dense or
constant, so an operand that is neither gets a transposed copy. Costs are rough counts of cycles.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise, starmap
from typing import NamedTuple, Protocol

from gradlower.backends.c.access import Access, Loop, dense_strides, loops_for
from gradlower.backends.c.graph import Buffer, Kind, Ref, Summed


class Cpu(NamedTuple):
    vector_bytes: int  # 0 without vectors.
    registers: int


# In the order of BY_CPU in prelude.h: AVX-512, AVX, NEON, SSE, and none.
CPUS = (Cpu(64, 32), Cpu(32, 16), Cpu(16, 32), Cpu(16, 16), Cpu(0, 32))
_SHUFFLE_COST = 1.5  # Of an element that is moved on its own.
_MOST_WHOLE_ROWS = 7  # They fit the registers of every CPU.
_LATENCY = 4  # Of a multiply-add.


class Tile(NamedTuple):
    cost: float  # For one term of each sum in the plane of the rows and the vectors.
    rows: int
    vectors: int


class Rows(NamedTuple):
    """A tile's rows: a block of one loop, times all of a short one, as on a small image."""

    blocked: Loop | None = None
    whole: Loop | None = None

    @property
    def sizes(self) -> tuple[int, int]:
        return self.blocked.size if self.blocked else 1, self.whole.size if self.whole else 1


class Emitter(Protocol):
    def add(
        self, kind: Kind, loads: list[Ref], target: Ref, function: str = "", **details: object
    ) -> Ref: ...

    def copied(self, ref: Ref) -> Ref: ...

    def is_invariant(self, ref: Ref) -> bool: ...

    def reduced(self, x: Ref, target: Ref, by: str) -> Ref: ...


def contracted(emitter: Emitter, operands: Sequence[Ref], result: Buffer) -> Ref:
    """Adds the nests for operands whose steps run over the result's elements, and within those the terms."""
    terms = (steps := operands[0].access.count) // result.count
    loops = _loops(operands, terms)
    kept = [x for x in loops if x.cut >= terms]
    costs = {x: _tiled_cost(emitter, operands, loops, kept, x) for x in kept if any(_strides(operands, x))}
    best = min(costs, key=costs.__getitem__, default=None)
    is_dense = loops and set(_strides(operands, loops[-1])) <= {0, 1}
    plain_cost = steps / (min(loops[-1].size, 16) if is_dense else 1) * 1.5 + 16 * result.count
    if best is None or result.dtype.kind != "float" or plain_cost < costs[best]:
        products = emitter.add(Kind.MAP, list(operands), Buffer(result.dtype, steps).whole, "mul")
        return emitter.reduced(products, Ref(result, Access.of([result.count, terms], [1, 0])), "add")
    packed = [_packed(emitter, operand, loops, best) for operand in operands]
    loads = [
        Ref(
            x.buffer,
            Access.of([y.size for y in kept], [x.access.stride_at(y.cut) for y in kept], x.access.offset),
        )
        for x in packed
    ]
    summed = tuple(Summed(x.size, _strides(packed, x)) for x in _loops(packed, terms) if x.cut < terms)
    return emitter.add(Kind.CONTRACT, loads, result.whole, summed=summed, cut=best.cut // terms)


def _loops(operands: Sequence[Ref], terms: int) -> list[Loop]:
    loops = loops_for(operands[0].access.count, [terms, *(cut for x in operands for cut in x.access.cuts)])
    assert loops is not None
    return loops


def _strides(operands: Sequence[Ref], loop: Loop) -> tuple[int, ...]:
    return tuple(operand.access.stride_at(loop.cut) for operand in operands)


def _moving(operand: Ref, loops: Sequence[Loop]) -> list[Loop]:
    return [loop for loop in loops if operand.access.stride_at(loop.cut)]


def _tiled_cost(
    emitter: Emitter, operands: Sequence[Ref], loops: Sequence[Loop], kept: Sequence[Loop], along: Loop
) -> float:
    rows, (tile, *_) = best_rows(operands, kept, along)
    planes = operands[0].access.count / along.size / math.prod(rows.sizes)
    moved = sum(
        math.prod(loop.size for loop in _moving(operand, loops))
        / (16 if emitter.is_invariant(operand) else 1)
        for operand in operands
        if operand.access.stride_at(along.cut) not in (0, 1)
    )
    scattered = math.prod(loop.size for loop in kept) * (along is not kept[-1])
    return planes * tile.cost + _SHUFFLE_COST * (moved + scattered)


def _packed(emitter: Emitter, operand: Ref, loops: Sequence[Loop], along: Loop) -> Ref:
    """`operand`, from a copy with that loop's axis last if it is not dense along it."""
    if operand.access.stride_at(along.cut) in (0, 1):
        return operand
    order = sorted(_moving(operand, loops), key=lambda loop: loop == along)
    sizes, access = [loop.size for loop in order], operand.access
    source = Access.of(sizes, [access.stride_at(loop.cut) for loop in order], access.offset)
    strides = dict(zip(order, dense_strides(sizes), strict=True))
    copy = emitter.copied(Ref(operand.buffer, source)).buffer
    return Ref(copy, Access.of([loop.size for loop in loops], [strides.get(loop, 0) for loop in loops]))


def best_rows(operands: Sequence[Ref], kept: Sequence[Loop], along: Loop) -> tuple[Rows, list[Tile]]:
    """A tile's rows, and the tile for each of CPUS."""
    size = operands[0].buffer.dtype.numpy.itemsize

    def moving(loop: Loop | None) -> list[bool]:
        return [bool(loop and operand.access.stride_at(loop.cut)) for operand in operands]

    def tile(rows: Rows, cpu: Cpu) -> Tile:
        moves = tuple(zip(moving(rows.blocked), moving(along), strict=True))
        return _best_tile(cpu, cpu.vector_bytes // size, *rows.sizes, along.size, moves)

    def cost(rows: Rows) -> float:
        # Of two that are about as good, the inner one reads less far apart.
        distance = math.log2(rows.blocked.cut) / 50 if rows.blocked else 0
        cycles = tile(rows, CPUS[0]).cost * 32 + tile(rows, CPUS[-1]).cost
        return cycles * (1 + distance) / math.prod(rows.sizes)

    others = [loop for loop in kept if loop != along]
    pairs = (x for x in pairwise(others) if x[1].size <= _MOST_WHOLE_ROWS and moving(x[0]) == moving(x[1]))
    best = min([*map(Rows, others), *starmap(Rows, pairs)], key=cost, default=Rows())
    return best, [tile(best, cpu) for cpu in CPUS]


def most_lanes(width: int) -> int:
    """A vector is never wider than its axis. The last one overlaps its neighbour, and nothing is masked."""
    return 1 << width.bit_length() - 1


@cache
def _best_tile(
    cpu: Cpu, lanes: int, height: int, whole: int, width: int, moves: Sequence[tuple[bool, bool]]
) -> Tile:
    """`moves` says for each operand whether it changes from row to row, and from lane to lane."""
    lanes = max(1, min(lanes, most_lanes(width)))
    tiles = []
    for vectors in range(1, min(-(-width // lanes), 8) + 1):
        for rows in range(whole, min(height * whole, cpu.registers // vectors) + 1, whole):
            loads = [(rows if by_row else 1) * (vectors if by_lane else 1) for by_row, by_lane in moves]
            is_reused = min(loads) < rows * vectors
            if (sums := rows * vectors) + (min(loads) if is_reused else 1) + 2 > cpu.registers:
                continue
            if cpu.vector_bytes:
                streamed = sum(n for n, (_, by_lane) in zip(loads, moves, strict=True) if by_lane)
                cycles = max(sums / 2, sum(loads) / 2, _LATENCY) + sum(loads) / 16 + streamed / 2 + 0.5
            else:  # One instruction a cycle, and a pointer to move on for each row.
                cycles = sums + sum(loads) + rows / 2 + 3
            tiles.append(
                Tile(cycles * -(-height * whole // rows) * -(-width // (vectors * lanes)), rows, vectors)
            )
    return min(tiles)
