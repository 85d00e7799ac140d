"""Prints one kernel as the body of a C function. Equal kernels get equal text, whatever their buffers."""

from __future__ import annotations

import math

from gradlower.backends.c.formulas import c_type, formula
from gradlower.backends.c.graph import Kernel, Kind, Node
from gradlower.backends.c.loops import For, Nest, nested, vectorized
from gradlower.backends.c.reductions import reduction_nest
from gradlower.backends.c.steps import Step, identity, sum_of
from gradlower.backends.c.threads import SHARED_STEPS
from gradlower.backends.c.tiles import contraction_nest

_SHARES = 8
_TERMS_PER_STEP = 16  # Of a contraction, in the time of one step of a map.


class KernelText:
    def __init__(self, kernel: Kernel) -> None:
        main, self.step = kernel.main, Step(kernel)
        self.kind = main.kind if main.kind in _NESTS else Kind.MAP
        nest = _NESTS[self.kind](self.step, main)
        work = main.count * max(math.prod(x.size for x in main.summed) // _TERMS_PER_STEP, 1)
        self.shared_loops = self._loops_to_share(nest) if work >= SHARED_STEPS and not self.step.faults else 0
        shared = [f"SHARED({self.shared_loops})"] * bool(self.shared_loops)
        self.body = [*nest.declarations, *shared, *nested([loop for loop, _ in nest.outer], nest.body)]

    def _loops_to_share(self, nest: Nest) -> int:
        """The first few, as long as no two threads would write one place."""
        count, shares = 0, 1
        for text, _ in nest.outer:
            if shares >= _SHARES or not self.step.writes_apart([x for _, x in nest.outer[: count + 1]]):
                break
            count, shares = count + 1, shares * -(-int(text.stop) // (1 if text.step == 1 else 32))
        return count


def _map_nest(step: Step, node: Node) -> Nest:
    loops = [(step.loop_over(loop), loop) for loop in step.loops]
    if len(loops) < 2:
        return Nest(loops, step.lines())
    return Nest(loops[:-1], vectorized([loops[-1][0]], step.lines()))


def _scan_nest(step: Step, node: Node) -> Nest:
    ((size, (stride,)),), (load,), dtype = node.summed, node.loads, node.target.buffer.dtype
    x, y = step.pointer(load.buffer), step.pointer(node.target.buffer)
    lines = [
        f"const {c_type(dtype)} item = {x}[{sum_of([('at', 1)], load.access.offset)}];",
        f"const {c_type(dtype)} before = at / {stride} % {size} ? {y}[at - {stride}] : {identity(node)};",
        f"{y}[at] = {formula(node.function, dtype, ['before', 'item'])};",
    ]
    return Nest([], nested([For("at", node.count)], lines))


_NESTS = {
    Kind.MAP: _map_nest,
    Kind.REDUCE: reduction_nest,
    Kind.CONTRACT: contraction_nest,
    Kind.SCAN: _scan_nest,
}
