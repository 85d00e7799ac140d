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
_SUM_LANES = 16  # Of a reduction. The terms that are left over are added one by one.
# Places this far apart compete for one set of the cache, which holds only a few of them.
_SET_BYTES, _LINE_BYTES, _MOST_ROWS_IN_A_SET = 4096, 64, 7
_MANY_USES = 256  # Of each element, beside which a copy costs little.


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

    def spread(self, ref: Ref, places: Access) -> Buffer: ...

    def is_invariant(self, ref: Ref) -> bool: ...

    def reduced(self, x: Ref, target: Ref, by: str) -> Ref: ...


def contracted(emitter: Emitter, operands: Sequence[Ref], result: Buffer) -> Ref:
    """Adds the nests for operands whose steps run over the result's elements, and within those the terms."""
    terms = (steps := operands[0].access.count) // result.count
    loops = _loops(operands, terms)
    kept = [x for x in loops if x.cut >= terms]
    costs = {x: _tiled_cost(emitter, operands, loops, kept, x) for x in kept if any(_strides(operands, x))}
    best = min(costs, key=costs.__getitem__, default=None)
    if best and terms > 1 and result.dtype.kind == "float":
        if costs[best] <= _dot_cost(emitter, operands, loops, result):
            return _tiled(emitter, operands, result, best)
        operands = [_packed(emitter, operand, loops, loops[-1]) for operand in operands]
    products = emitter.add(Kind.MAP, list(operands), Buffer(result.dtype, steps).whole, "mul")
    return emitter.reduced(products, Ref(result, Access.of([result.count, terms], [1, 0])), "add")


def _tiled(emitter: Emitter, operands: Sequence[Ref], result: Buffer, along: Loop) -> Ref:
    terms = operands[0].access.count // result.count
    loops = _loops(operands, terms)
    kept = [x for x in loops if x.cut >= terms]
    packed = [_staggered(emitter, _packed(emitter, x, loops, along), loops) for x in operands]
    loads = [
        Ref(
            x.buffer,
            Access.of([y.size for y in kept], [x.access.stride_at(y.cut) for y in kept], x.access.offset),
        )
        for x in packed
    ]
    summed = tuple(Summed(x.size, _strides(packed, x)) for x in _loops(packed, terms) if x.cut < terms)
    return emitter.add(Kind.CONTRACT, loads, result.whole, summed=summed, cut=along.cut // terms)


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
    rows = best_rows(operands, kept, along)
    tile = _tile(operands, rows, along, CPUS[0])
    planes = operands[0].access.count / along.size / math.prod(rows.sizes)
    scattered = math.prod(loop.size for loop in kept) * (along is not kept[-1])
    return planes * tile.cost + _SHUFFLE_COST * scattered + _packing_cost(emitter, operands, loops, along)


def _dot_cost(emitter: Emitter, operands: Sequence[Ref], loops: Sequence[Loop], result: Buffer) -> float:
    """With the vectors along the terms and no tile, which suits a result with very few columns."""
    along = loops[-1]
    additions = operands[0].access.count / along.size * sum(divmod(along.size, _SUM_LANES))
    return 1.5 * additions + _SUM_LANES * result.count + _packing_cost(emitter, operands, loops, along)


def _packing_cost(emitter: Emitter, operands: Sequence[Ref], loops: Sequence[Loop], along: Loop) -> float:
    return _SHUFFLE_COST * sum(
        math.prod(loop.size for loop in _moving(operand, loops))
        / (16 if emitter.is_invariant(operand) else 1)
        for operand in operands
        if operand.access.stride_at(along.cut) not in (0, 1)
    )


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


def _staggered(emitter: Emitter, operand: Ref, loops: Sequence[Loop]) -> Ref:
    """`operand`, from a copy with a gap after each row if its terms would evict each other from the cache."""
    access, size = operand.access, operand.buffer.dtype.numpy.itemsize
    row, count = access.stride_at(1), operand.buffer.count
    is_crowded = row > 0 and 2 * row * size % _SET_BYTES == 0 and loops[-1].size > 4 * _MOST_ROWS_IN_A_SET
    if not is_crowded or count % row or access.count < _MANY_USES * count:
        return operand
    places = Access.of([count // row, row], [row + _LINE_BYTES // size, 1])
    seen = places.seen_through(access)
    if seen is None or not set(seen.cuts) <= {loop.cut for loop in loops}:
        return operand
    return Ref(emitter.spread(operand.buffer.whole, places), seen)


def best_rows(operands: Sequence[Ref], kept: Sequence[Loop], along: Loop) -> Rows:
    def cost(rows: Rows) -> float:
        # Of two that are about as good, the inner one reads less far apart.
        distance = math.log2(rows.blocked.cut) / 50 if rows.blocked else 0
        widest, scalar = (_tile(operands, rows, along, cpu) for cpu in (CPUS[0], CPUS[-1]))
        return (widest.cost * 32 + scalar.cost) * (1 + distance) / math.prod(rows.sizes)

    others = [loop for loop in kept if loop != along]
    short = (x for x in pairwise(others) if x[1].size <= _MOST_WHOLE_ROWS)
    pairs = (x for x in short if _moves(operands, x[0]) == _moves(operands, x[1]))
    return min([*map(Rows, others), *starmap(Rows, pairs)], key=cost, default=Rows())


def tiles_for(operands: Sequence[Ref], rows: Rows, along: Loop) -> list[Tile]:
    """For each of CPUS. Rows that share a set of the cache, in an operand or in the result, must be few."""
    strides = [*_strides(operands, rows.blocked), rows.blocked.cut] if rows.blocked else []
    is_crowded = any(x and x * operands[0].buffer.dtype.numpy.itemsize % _SET_BYTES == 0 for x in strides)
    return [_tile(operands, rows, along, cpu, is_crowded and cpu.vector_bytes > 0) for cpu in CPUS]


def _moves(operands: Sequence[Ref], loop: Loop | None) -> list[bool]:
    return [bool(loop and operand.access.stride_at(loop.cut)) for operand in operands]


def _tile(operands: Sequence[Ref], rows: Rows, along: Loop, cpu: Cpu, is_crowded: bool = False) -> Tile:
    lanes = cpu.vector_bytes // operands[0].buffer.dtype.numpy.itemsize
    moves = tuple(zip(_moves(operands, rows.blocked), _moves(operands, along), strict=True))
    most_rows = _MOST_ROWS_IN_A_SET * rows.sizes[1] if is_crowded else cpu.registers
    return _best_tile(cpu, lanes, *rows.sizes, along.size, moves, most_rows)


def most_lanes(width: int) -> int:
    """A vector is never wider than its axis. The last one overlaps its neighbour, and nothing is masked."""
    return 1 << width.bit_length() - 1


@cache
def _best_tile(
    cpu: Cpu,
    lanes: int,
    height: int,
    whole: int,
    width: int,
    moves: Sequence[tuple[bool, bool]],
    most_rows: int,
) -> Tile:
    """`moves` says for each operand whether it changes from row to row, and from lane to lane."""
    lanes = max(1, min(lanes, most_lanes(width)))
    tiles = []
    for vectors in range(1, min(-(-width // lanes), 8) + 1):
        for rows in range(whole, min(height * whole, cpu.registers // vectors, most_rows) + 1, whole):
            loads = [(rows if by_row else 1) * (vectors if by_lane else 1) for by_row, by_lane in moves]
            is_reused = min(loads) < rows * vectors
            spare = (min(loads) if is_reused else 1) + 2
            if cpu.vector_bytes == 32 and rows > 1 and (False, True) in moves:
                spare = vectors + 1
            if (sums := rows * vectors) + spare > cpu.registers:
                continue
            if cpu.vector_bytes:
                streamed = sum(n for n, (_, by_lane) in zip(loads, moves, strict=True) if by_lane)
                cycles = max(sums / 2, sum(loads) / 2, _LATENCY) + sum(loads) / 16 + streamed * cpu.vector_bytes / 128 + 0.5
            else:  # One instruction a cycle, and a pointer to move on for each row.
                cycles = sums + sum(loads) + rows / 2 + 3
            tiles.append(
                Tile(cycles * -(-height * whole // rows) * -(-width // (vectors * lanes)), rows, vectors)
            )
    return min(tiles)
