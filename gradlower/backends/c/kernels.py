"""Prints one kernel as the body of a C function. Equal kernels get equal text, whatever their buffers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gradlower.backends.c.access import Loop, loops_for
from gradlower.backends.c.contractions import best_rows, most_lanes
from gradlower.backends.c.dialect import identity_of
from gradlower.backends.c.formulas import c_type, formula, literals
from gradlower.backends.c.fusion import Kernel
from gradlower.backends.c.graph import Kind, Node
from gradlower.backends.c.steps import Operands, Step, sum_of

# A longer sum is added in blocks of about this many terms, which keeps its rounding error small.
_BLOCK = 512
_SHARED_STEPS = 1 << 15  # Fewer do not pay for waking the threads.
_SHARES = 8


class For(NamedTuple):
    name: str
    stop: int | str
    step: int | str = 1
    start: int | str = 0

    def __str__(self) -> str:
        advance = f"{self.name}++" if self.step == 1 else f"{self.name} += {self.step}"
        # gcc drops the pragma of a loop whose condition holds a choice.
        end, stop = ("", self.stop) if isinstance(self.stop, int) else (f", {self.name}_end = {self.stop}", f"{self.name}_end")
        return f"for (int {self.name} = {self.start}{end}; {self.name} < {stop}; {advance})"


def block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in body), "}"]


def _nested(loops: Sequence[For], body: list[str], is_innermost: bool = False) -> list[str]:
    if not loops:
        return body
    *outer, last = loops
    return [*map(str, outer), *block("VECTORIZED " * is_innermost + str(last), body)]


def _summing(loops: Sequence[For], reset: list[str], add: list[str], flush: list[str]) -> list[str] | None:
    """The loops of a long sum, with a partial sum for each block of terms. None for a short one."""
    sizes = [int(loop.stop) for loop in loops]
    limit = max(_BLOCK, math.isqrt(math.prod(sizes)))
    if math.prod(sizes) <= 2 * limit:
        return None
    at = next(at for at in range(len(sizes)) if math.prod(sizes[at + 1 :]) <= limit)
    outer, (split, *inner) = loops[:at], loops[at:]
    if (step := limit // math.prod(sizes[at + 1 :])) == 1:
        return _nested([*outer, split], [*reset, *_nested(inner, add), *flush])
    part = For(split.name, f"first + BLOCK({split.stop}, first, {step})", start="first")
    return _nested([*outer, For("first", split.stop, step)], [*reset, *_nested([part, *inner], add), *flush])


class KernelText:
    def __init__(self, kernel: Kernel) -> None:
        self.operands, self.is_shared = Operands(kernel), False
        self._kernel, first = kernel, kernel.nodes[0]
        self.kind = next((x for x in (Kind.CONTRACT, Kind.REDUCE) if kernel.first(x)), first.kind)
        loops = loops_for(first.count, (cut for node in kernel.nodes for cut in node.cuts))
        assert loops is not None
        self._names = {loop: f"i{at}" for at, loop in enumerate(loops)}
        self._step = Step(kernel, self.operands, self._names)
        self.faults = self._step.faults
        print_body = {Kind.CONTRACT: self._contraction, Kind.REDUCE: self._reduction, Kind.SCAN: self._scan}
        self.body = print_body.get(self.kind, self._map)(kernel.first(self.kind) or first, loops)

    def _for(self, loop: Loop) -> For:
        return For(self._names[loop], loop.size)

    def _shared(self, outer: Sequence[tuple[For, Loop]], work: int) -> list[str]:
        """The line that shares the first few of these loops among threads, if no two then write one place."""
        count, shares = 0, 1
        while count < len(outer) and shares < _SHARES and self._step.writes_apart([x for _, x in outer[: count + 1]]):
            loop, _ = outer[count]
            count, shares = count + 1, shares * (int(loop.stop) // (loop.step if isinstance(loop.step, int) else 32))
        self.is_shared = shares > 1 and work >= _SHARED_STEPS and not self.faults
        return [f"SHARED({count})"] * self.is_shared

    def _map(self, node: Node, loops: list[Loop]) -> list[str]:
        fors = list(map(self._for, loops))
        outer = list(zip(fors, loops, strict=True))[: max(1, len(loops) - 1)]
        shared = self._shared(outer, node.count)
        return [*shared, *_nested(fors, self._step.lines(), is_innermost=len(loops) > 1)]

    def _scan(self, node: Node, loops: list[Loop]) -> list[str]:
        ((size, (stride,)),), (load,), dtype = node.summed, node.loads, node.target.buffer.dtype
        x, y = self.operands.pointer(load.buffer), self.operands.pointer(node.target.buffer)
        lines = [
            f"const {c_type(dtype)} item = {x}[{sum_of([('at', 1)], load.access.offset)}];",
            f"const {c_type(dtype)} before = at / {stride} % {size} ? {y}[at - {stride}] : {_identity(node)};",
            f"{y}[at] = {formula(node.function, dtype, ['before', 'item'])};",
        ]
        return _nested([For("at", node.count)], lines)

    def _reduction(self, first: Node, loops: list[Loop]) -> list[str]:
        """The innermost loop runs in blocks, with a partial result for each lane of a block."""
        *others, last = loops
        is_kept, name = bool(first.target.access.stride_at(1)), self._names[last]
        width = min(last.size, 64 if is_kept or last.size >= 1024 else 16)
        blocks = [For("block", -(-last.size // width))] * (width < last.size)
        lanes = For("lane", f"BLOCK({last.size}, block * {width}, {width})" if last.size % width else width)
        self._names[last] = f"(block * {width} + lane)" if blocks else "lane"
        kept = [(self._for(x), x) for x in others if first.target.access.stride_at(x.cut)]
        summed = [self._for(x) for x in others if not first.target.access.stride_at(x.cut)]
        kept, summed = (kept + [(x, last) for x in blocks], summed) if is_kept else (kept, summed + blocks)
        nodes = dict(enumerate(node for node in self._kernel.nodes if node.kind is Kind.REDUCE))

        def start(prefix: str) -> list[str]:
            arrays = [f"{c_type(x.target.buffer.dtype)} {prefix}{at}[{width}];" for at, x in nodes.items()]
            fill = [f"{prefix}{at}[lane] = {_identity(x)};" for at, x in nodes.items()]
            return [*arrays, *_nested([For("lane", width)], fill, True)]

        def add(prefix: str) -> list[str]:
            return _nested([lanes], self._step.lines({x: f"{prefix}{at}[lane]" for at, x in nodes.items()}), True)

        def fold(count: int, other: str) -> list[str]:
            pairs = [(x, f"total{at}[lane]", other.format(at)) for at, x in nodes.items()]
            lines = [f"{a} = {formula(x.function, x.target.buffer.dtype, [a, b])};" for x, a, b in pairs]
            return _nested([For("lane", count)], lines)

        long_sum = _summing(summed, start("part"), add("part"), fold(width, "part{}[lane]"))
        body = [*start("total"), *(long_sum or _nested(summed, add("total")))]
        stores = [f"{self._step.place(x.target)} = total{at}[{'lane' if is_kept else 0}];" for at, x in nodes.items()]
        while not is_kept and width > 1:  # By halves.
            body += fold(width // 2, f"total{{}}[lane + {width - width // 2}]")
            width -= width // 2
        body += _nested([lanes], stores, True) if is_kept else stores
        self._names[last] = name
        return [*self._shared(kept, first.count), *_nested([x for x, _ in kept], body)]

    def _contraction(self, node: Node, loops: list[Loop]) -> list[str]:
        """Sums a tile in registers. The last tile of an axis moves back to be whole, and stores what is new."""
        along, element = next(x for x in loops if x.cut == node.cut), c_type(node.target.buffer.dtype)
        rows, tiles = best_rows(node.loads, loops, along)
        height, others = rows.size if rows else 1, [x for x in loops if x not in (rows, along)]
        ks = [For(f"k{at}", x.size) for at, x in enumerate(node.summed)]
        corners, factors = [], []
        for side, (name, load) in enumerate(zip("ab", node.loads, strict=True)):
            stride = load.access.stride_at
            by_row = stride(rows.cut) if rows else 0
            outer = [(self._names[x], stride(x.cut)) for x in others]
            corner = sum_of([*outer, ("top", by_row), ("left", stride(along.cut))], load.access.offset)
            corners.append(f"const {element} *{name} = {self.operands.pointer(load.buffer)} + {corner};")
            inner = sum_of([*((k.name, x.strides[side]) for k, x in zip(ks, node.summed, strict=True)), ("r", by_row)])
            factors.append(f"AT_LANES({name} + {inner})" if stride(along.cut) else f"{name}[{inner}]")

        def start(sums: str) -> list[str]:
            return [f"Vector {sums}[ROWS][VECTORS];", f"EACH_SUM {sums}[r][v] = zero;"]

        def add(sums: str) -> list[str]:
            return [f"EACH_SUM {sums}[r][v] += {' * '.join(factors)};"]

        long_sum = _summing(ks, start("part"), add("part"), ["EACH_SUM total[r][v] += part[r][v];"])
        self._names |= {along: "(column + c)", **({rows: "(row + r)"} if rows else {})}
        after = [For("r", f"BLOCK({height}, row, ROWS)"), For("c", f"BLOCK({along.size}, column, WIDTH)")]
        finish = self._step.lines({node: "tile[row - top + r][column - left + c]"})
        body = [
            f"const int top = WHOLE({height}, row, ROWS), left = WHOLE({along.size}, column, WIDTH);",
            *corners,
            *start("total"),
            *(long_sum or _nested(ks, add("total"))),
            f"{element} tile[ROWS][WIDTH];",
            "EACH_SUM AT_LANES(tile[r]) = total[r][v];",
            *_nested(after[::-1] if rows and rows.cut == 1 else after, finish, True),
        ]
        outer_loops = [(self._for(x), x) for x in others]
        outer_loops += [(For("column", along.size, "WIDTH"), along), (For("row", height, "ROWS"), rows or along)]
        by_cpu = [f"BY_CPU({', '.join(map(str, x))})" for x in list(zip(*tiles, strict=True))[1:]]
        work = node.count * max(math.prod(x.size for x in node.summed) // 16, 1)
        return [
            f"TILE({element}, {most_lanes(along.size)}, {along.size}, {', '.join(by_cpu)});",
            *self._shared(outer_loops, work),
            *_nested([x for x, _ in outer_loops], body),
        ]


def _identity(node: Node) -> str:
    dtype = node.target.buffer.dtype
    return literals(identity_of(node.function, dtype), dtype)[0]
