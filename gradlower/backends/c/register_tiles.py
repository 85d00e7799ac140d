"""The tile of a contraction's result that stays in registers while the sums run, for each kind of CPU.

Costs are rough counts of cycles.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise, starmap
from typing import NamedTuple

from gradlower.backends.c.access import Loop
from gradlower.backends.c.graph import Ref


class Cpu(NamedTuple):
    vector_bytes: int  # 0 without vectors.
    registers: int
    holds_vectors: bool = False  # See HELD in prelude.h.


# In the order of BY_CPU in prelude.h: AVX-512, AVX, NEON, SSE, and none.
CPUS = (Cpu(64, 32), Cpu(32, 16, holds_vectors=True), Cpu(16, 32), Cpu(16, 16), Cpu(0, 32))
CACHE_BYTES = 256 << 10  # What stays in the second level, beside all that passes through.
# Places this far apart compete for one set of the first level, which holds only a few of them.
SET_BYTES, MOST_ROWS_IN_A_SET = 4096, 7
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


def strides_along(operands: Sequence[Ref], loop: Loop) -> tuple[int, ...]:
    return tuple(operand.access.stride_at(loop.cut) for operand in operands)


def best_rows(operands: Sequence[Ref], kept: Sequence[Loop], along: Loop) -> Rows:
    def cost(rows: Rows) -> float:
        # Of two that are about as good, the inner one reads less far apart.
        distance = math.log2(rows.blocked.cut) / 50 if rows.blocked else 0
        widest, scalar = (tile_for(operands, rows, along, cpu) for cpu in (CPUS[0], CPUS[-1]))
        return (widest.cost * 32 + scalar.cost) * (1 + distance) / math.prod(rows.sizes)

    others = [loop for loop in kept if loop != along]
    short = (x for x in pairwise(others) if x[1].size <= _MOST_WHOLE_ROWS)
    pairs = (x for x in short if moves_along(operands, x[0]) == moves_along(operands, x[1]))
    return min([*map(Rows, others), *starmap(Rows, pairs)], key=cost, default=Rows())


def tiles_for(operands: Sequence[Ref], rows: Rows, along: Loop) -> list[Tile]:
    """For each of CPUS. Rows that share a set of the cache, in an operand or in the result, must be few."""
    strides = [*strides_along(operands, rows.blocked), rows.blocked.cut] if rows.blocked else []
    is_crowded = any(x and x * operands[0].buffer.dtype.numpy.itemsize % SET_BYTES == 0 for x in strides)
    return [tile_for(operands, rows, along, cpu, is_crowded and cpu.vector_bytes > 0) for cpu in CPUS]


def moves_along(operands: Sequence[Ref], loop: Loop | None) -> list[bool]:
    return [bool(loop and operand.access.stride_at(loop.cut)) for operand in operands]


def tile_for(operands: Sequence[Ref], rows: Rows, along: Loop, cpu: Cpu, is_crowded: bool = False) -> Tile:
    lanes = cpu.vector_bytes // operands[0].buffer.dtype.numpy.itemsize
    moves = tuple(zip(moves_along(operands, rows.blocked), moves_along(operands, along), strict=True))
    most_rows = MOST_ROWS_IN_A_SET * rows.sizes[1] if is_crowded else cpu.registers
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
            if cpu.holds_vectors and rows > 1 and (False, True) in moves:
                spare = vectors + 1
            if (sums := rows * vectors) + spare > cpu.registers:
                continue
            if cpu.vector_bytes:
                streamed = sum(n for n, (_, by_lane) in zip(loads, moves, strict=True) if by_lane)
                cycles = (
                    max(sums / 2, sum(loads) / 2, _LATENCY)
                    + sum(loads) / 16
                    + streamed * cpu.vector_bytes / 128
                    + 0.5
                )
            else:  # One instruction a cycle, and a pointer to move on for each row.
                cycles = sums + sum(loads) + rows / 2 + 3
            tiles.append(
                Tile(cycles * -(-height * whole // rows) * -(-width // (vectors * lanes)), rows, vectors)
            )
    return min(tiles)
