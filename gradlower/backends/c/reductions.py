"""The loops of a kernel that reduces.

A C compiler may not reorder a sum of floats. So the innermost loop runs in blocks, with a partial result for
each lane of a block, and that is what vectorises. The lanes do not depend on the CPU.
"""

from __future__ import annotations

from collections.abc import Sequence

from gradlower.backends.c.formulas import c_type, formula
from gradlower.backends.c.graph import Kind, Node
from gradlower.backends.c.loops import For, Nest, summing, vectorized
from gradlower.backends.c.steps import Step, identity

_FEW_LANES, _MANY_LANES, _MOST_KEPT_LANES = 16, 64, 144


def reduction_nest(step: Step, first: Node) -> Nest:
    *others, last = step.loops
    is_kept = bool(first.target.access.stride_at(1))
    lanes_to_sum = _MANY_LANES if last.size >= _FEW_LANES * _MANY_LANES else _FEW_LANES
    width = _kept_lanes(last.size) if is_kept else min(last.size, lanes_to_sum)
    kept = [(step.loop_over(x), x) for x in others if first.target.access.stride_at(x.cut)]
    summed = [step.loop_over(x) for x in others if not first.target.access.stride_at(x.cut)]
    if not is_kept and width < _FEW_LANES:
        width, lanes, summed = 0, [], [*summed, step.loop_over(last)]
    else:
        blocks = [For("block", -(-last.size // width))] * (width < last.size)
        lanes = [For("lane", f"BLOCK({last.size}, block * {width}, {width})" if last.size % width else width)]
        step.indices[last] = f"(block * {width} + lane)" if blocks else "lane"
        kept, summed = (kept + [(x, last) for x in blocks], summed) if is_kept else (kept, summed + blocks)
    partials = _Partials(step, lanes, width)
    body = summing(summed, partials)
    while not is_kept and width > 1:  # By halves, of a power of two.
        width //= 2
        body += partials.combined("total", partials.at("total", f"lane + {width}"), width)
    results = zip(partials.nodes, partials.at("total", "lane" if is_kept else "0"), strict=True)
    stores = [f"{step.place(node.target)} = {result};" for node, result in results]
    return Nest(kept, body + vectorized(lanes * is_kept, stores))


def _kept_lanes(size: int) -> int:
    """Whole rows read memory in order. Long ones go in equal blocks of whole vectors, if there are any."""
    if size <= _MOST_KEPT_LANES:
        return size
    widths = range(_MOST_KEPT_LANES, _MANY_LANES - 1, -_FEW_LANES)
    return next((width for width in widths if size % width == 0), _MOST_KEPT_LANES)


class _Partials:
    """An array of `width` partial results for each of a kernel's reductions, or one number if that is 0."""

    def __init__(self, step: Step, lanes: Sequence[For], width: int) -> None:
        self.nodes = [node for node in step.nodes if node.kind is Kind.REDUCE]
        self._step, self._lanes, self._width = step, lanes, width

    def at(self, name: str, lane: str = "lane") -> list[str]:
        return [f"{name}{index}" + f"[{lane}]" * bool(self._width) for index in range(len(self.nodes))]

    def start(self, name: str) -> list[str]:
        declared = zip(self.nodes, self.at(name, str(self._width)), strict=True)
        starts = [f"{x} = {identity(node)};" for node, x in zip(self.nodes, self.at(name), strict=True)]
        return [f"{c_type(node.target.buffer.dtype)} {x};" for node, x in declared] + _each_lane(
            self._width, starts
        )

    def add_term(self, name: str) -> list[str]:
        return vectorized(self._lanes, self._step.lines(dict(zip(self.nodes, self.at(name), strict=True))))

    def add_part(self, name: str, part: str) -> list[str]:
        return self.combined(name, self.at(part), self._width)

    def combined(self, name: str, others: Sequence[str], lanes: int) -> list[str]:
        pairs = zip(self.nodes, self.at(name), others, strict=True)
        return _each_lane(
            lanes, [f"{a} = {formula(x.function, x.target.buffer.dtype, [a, b])};" for x, a, b in pairs]
        )


def _each_lane(count: int, lines: list[str]) -> list[str]:
    return [f"{'VECTORIZED ' * (count > 2)}{For('lane', count)} " * bool(count) + line for line in lines]
