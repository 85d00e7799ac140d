"""The loops of a kernel that contracts: a tile of sums in registers, and then the other nodes on that tile.

The last tile along an axis moves back until it is whole, and only its new elements go on to those nodes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from gradlower.backends.c.access import Loop
from gradlower.backends.c.formulas import c_type
from gradlower.backends.c.graph import Node, Ref
from gradlower.backends.c.loops import For, Nest, summing, vectorized
from gradlower.backends.c.register_tiles import (
    CACHE_BYTES,
    Rows,
    best_rows,
    most_lanes,
    moves_along,
    tiles_for,
)
from gradlower.backends.c.steps import Step, sum_of
from gradlower.rules.helpers.axes import largest_factor


class _TileSums(NamedTuple):
    product: str

    def start(self, name: str) -> list[str]:
        return [f"Vector {name}[ROWS][VECTORS];", f"EACH_SUM {name}[r][v] = zero;"]

    def add_term(self, name: str) -> list[str]:
        return [f"EACH_SUM {name}[r][v] += {self.product};"]

    def add_part(self, name: str, part: str) -> list[str]:
        return [f"EACH_SUM {name}[r][v] += {part}[r][v];"]


def contraction_nest(step: Step, node: Node) -> Nest:
    columns, dtype = next(x for x in step.loops if x.cut == node.cut), node.target.buffer.dtype
    rows = best_rows(node.loads, step.loops, columns)
    tiles = tiles_for(node.loads, rows, columns)
    (height, whole), others = rows.sizes, [x for x in step.loops if x not in (*rows, columns)]
    blocked = "ROWS" if whole == 1 else f"ROWS / {whole}"
    terms = [For(f"k{at}", axis.size) for at, axis in enumerate(node.summed)]
    outer_loops = _outer_loops(step, node, rows, columns, For("row", height, blocked))
    corners, factors = [], []
    for side, (name, load) in enumerate(zip("ab", node.loads, strict=True)):
        by_row, by_whole, by_column = (load.access.stride_at(x.cut) if x else 0 for x in (*rows, columns))
        outer = [(step.indices[x], load.access.stride_at(x.cut)) for x in others]
        corner = sum_of([*outer, ("top", by_row), ("left", by_column)], load.access.offset)
        corners.append(f"const {c_type(dtype)} *{name} = &{step.pointer(load.buffer)}[{corner}];")
        inner = [(k.name, axis.strides[side]) for k, axis in zip(terms, node.summed, strict=True)]
        inner += [("r", by_row)] if whole == 1 else [(f"r / {whole}", by_row), (f"r % {whole}", by_whole)]
        place = f"{name}[{sum_of(inner)}]"
        factors.append(f"{'AT_LANES' if by_row else 'HELD'}(&{place})" if by_column else place)
    spelt = zip((*rows, columns), ("(row + r)", "w", "(column + c)"), strict=True)
    step.indices |= {loop: index for loop, index in spelt if loop}
    in_tile = [For("r", f"BLOCK({height}, row, {blocked})"), *[For("w", whole)] * (whole > 1)]
    is_transposed = any(loop and loop.cut == 1 for loop in rows)
    in_tile.insert(0 if is_transposed else len(in_tile), For("c", f"BLOCK({columns.size}, column, WIDTH)"))
    own_row = "row - top + r" if whole == 1 else f"(row - top + r) * {whole} + w"
    body = [
        f"const int top = WHOLE({height}, row, {blocked}), left = WHOLE({columns.size}, column, WIDTH);",
        *corners,
        *["HOLDING"] * bool(_shared_by_rows(node, rows, columns)),
        *summing(terms, _TileSums(" * ".join(factors))),
        f"{c_type(dtype)} tile[ROWS][WIDTH];",
        "EACH_SUM AT_LANES(tile[r]) = total[r][v];",
        *vectorized(in_tile, step.lines({node: f"tile[{own_row}][column - left + c]"})),
    ]
    heights, widths = (
        f"BY_CPU({', '.join(map(str, x))})" for x in ([t.rows for t in tiles], [t.vectors for t in tiles])
    )
    sizes = f"{most_lanes(columns.size)}, {columns.size}, {heights}, {widths}"
    return Nest(outer_loops, body, [f"TILE({c_type(dtype)}, {sizes});"])


def _shared_by_rows(node: Node, rows: Rows, columns: Loop) -> list[Ref]:
    """The operands whose vectors are the same in every row of a tile."""
    moves = zip(
        node.loads, moves_along(node.loads, columns), moves_along(node.loads, rows.blocked), strict=True
    )
    return [load for load, by_column, by_row in moves if by_column and not by_row]


def _outer_loops(step: Step, node: Node, rows: Rows, columns: Loop, row: For) -> list[tuple[For, Loop]]:
    """Row by row, results are written in order. But each reads one operand again, which must be cached.

    Also tells `step` how the position of a loop over panels is spelt.
    """
    by_column, terms = moves_along(node.loads, columns), math.prod(x.size for x in node.summed)
    reused = sum(
        columns.size * terms * x.buffer.dtype.numpy.itemsize for x in _shared_by_rows(node, rows, columns)
    )
    batches, panels, down = [], None, []
    for loop in (x for x in step.loops if x not in (*rows, columns)):
        moves = moves_along(node.loads, loop)
        if all(moves):
            batches.append((step.loop_over(loop), loop))
        elif (
            moves == by_column and loop.cut == columns.cut * columns.size and reused * loop.size > CACHE_BYTES
        ):
            panels = loop
        else:
            down.append((step.loop_over(loop), loop))
    down.append((row, rows.blocked or columns))
    across = [(For("column", columns.size, "WIDTH"), columns)]
    if panels:  # All rows pass over a strip of as many panels as the cache holds.
        width = largest_factor(panels.size, max(1, CACHE_BYTES // reused))
        step.indices[panels] = f"(strip * {width} + panel)"
        strip, panel = For("strip", panels.size // width), For("panel", width)
        return [*batches, (strip, panels), *down, (panel, panels), *across]
    is_row_by_row = reused <= max(CACHE_BYTES, node.target.buffer.bytes // 4)
    return batches + (down + across if is_row_by_row else across + down)
