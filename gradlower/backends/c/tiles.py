"""The loops of a kernel that contracts: a tile of sums in registers, and then the other nodes on that tile.

The last tile along an axis moves back until it is whole, and only its new elements go on to those nodes.
"""

from __future__ import annotations

from typing import NamedTuple

from gradlower.backends.c.contractions import best_rows, most_lanes
from gradlower.backends.c.formulas import c_type
from gradlower.backends.c.graph import Node
from gradlower.backends.c.loops import For, Nest, summing, vectorized
from gradlower.backends.c.steps import Step, sum_of


class _TileSums(NamedTuple):
    product: str

    def start(self, name: str) -> list[str]:
        return [f"Vector {name}[ROWS][VECTORS];", f"EACH_SUM {name}[r][v] = zero;"]

    def add_term(self, name: str) -> list[str]:
        return [f"EACH_SUM {name}[r][v] += {self.product};"]

    def add_part(self, name: str, part: str) -> list[str]:
        return [f"EACH_SUM {name}[r][v] += {part}[r][v];"]


def contraction_nest(step: Step, node: Node) -> Nest:
    columns, element = next(x for x in step.loops if x.cut == node.cut), c_type(node.target.buffer.dtype)
    rows, tiles = best_rows(node.loads, step.loops, columns)
    height, others = rows.size if rows else 1, [x for x in step.loops if x not in (rows, columns)]
    terms = [For(f"k{at}", axis.size) for at, axis in enumerate(node.summed)]
    corners, factors = [], []
    for side, (name, load) in enumerate(zip("ab", node.loads, strict=True)):
        by_row, by_column = (load.access.stride_at(x.cut) if x else 0 for x in (rows, columns))
        outer = [(step.indices[x], load.access.stride_at(x.cut)) for x in others]
        corner = sum_of([*outer, ("top", by_row), ("left", by_column)], load.access.offset)
        corners.append(f"const {element} *{name} = &{step.pointer(load.buffer)}[{corner}];")
        inner = [
            *((k.name, axis.strides[side]) for k, axis in zip(terms, node.summed, strict=True)),
            ("r", by_row),
        ]
        place = f"{name}[{sum_of(inner)}]"
        factors.append(f"AT_LANES(&{place})" if by_column else place)
    outer_loops = [(step.loop_over(x), x) for x in others]
    outer_loops += [
        (For("column", columns.size, "WIDTH"), columns),
        (For("row", height, "ROWS"), rows or columns),
    ]
    step.indices |= {columns: "(column + c)", **({rows: "(row + r)"} if rows else {})}
    in_tile = [For("r", f"BLOCK({height}, row, ROWS)"), For("c", f"BLOCK({columns.size}, column, WIDTH)")]
    body = [
        f"const int top = WHOLE({height}, row, ROWS), left = WHOLE({columns.size}, column, WIDTH);",
        *corners,
        *summing(terms, _TileSums(" * ".join(factors))),
        f"{element} tile[ROWS][WIDTH];",
        "EACH_SUM AT_LANES(tile[r]) = total[r][v];",
        *vectorized(
            in_tile[::-1] if rows and rows.cut == 1 else in_tile,
            step.lines({node: "tile[row - top + r][column - left + c]"}),
        ),
    ]
    heights, widths = (
        f"BY_CPU({', '.join(map(str, x))})" for x in ([t.rows for t in tiles], [t.vectors for t in tiles])
    )
    return Nest(
        outer_loops,
        body,
        [f"TILE({element}, {most_lanes(columns.size)}, {columns.size}, {heights}, {widths});"],
    )
