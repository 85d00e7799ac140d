"""The loops of a kernel that reduces.

A C compiler may not reorder a sum of floats. So the innermost loop runs in blocks, with a partial result for
each lane of a block, and that is what vectorises. The lanes do not depend on the CPU.
"""

from __future__ import annotations

from collections.abc import Sequence

from gradlower.backends.c.formulas import c_type, formula
from gradlower.backends.c.graph import Kind, Node
from gradlower.backends.c.loops import For, Nest, is_long_sum, nested, summed_in_blocks, vectorized
from gradlower.backends.c.steps import Step, identity

_FEW_LANES, _MANY_LANES = 16, 64


def reduction_nest(step: Step, first: Node) -> Nest:
    *others, last = step.loops
    is_kept = bool(first.target.access.stride_at(1))
    width = min(last.size, _MANY_LANES if is_kept or last.size >= _FEW_LANES * _MANY_LANES else _FEW_LANES)
    kept = [(step.loop_over(x), x) for x in others if first.target.access.stride_at(x.cut)]
    summed = [step.loop_over(x) for x in others if not first.target.access.stride_at(x.cut)]
    if not is_kept and width < _FEW_LANES:
        width, lanes, summed = 0, [], [*summed, step.loop_over(last)]
    else:
        blocks = [For("block", -(-last.size // width))] * (width < last.size)
        lanes = [For("lane", f"BLOCK({last.size}, block * {width}, {width})" if last.size % width else width)]
        step.indices[last] = f"(block * {width} + lane)" if blocks else "lane"
        kept, summed = (kept + [(x, last) for x in blocks], summed) if is_kept else (kept, summed + blocks)
    nodes = [node for node in step.nodes if node.kind is Kind.REDUCE]
    total, part = (_Partials(name, nodes, width) for name in ("total", "part"))

    def added_to(partials: _Partials) -> list[str]:
        return vectorized(lanes, step.lines(dict(zip(nodes, partials.at("lane"), strict=True))))

    if is_long_sum(summed):
        body = total.start() + summed_in_blocks(
            summed, part.start(), added_to(part), total.join(part.at("lane"), width)
        )
    else:
        body = total.start() + nested(summed, added_to(total))
    while not is_kept and width > 1:  # By halves. Both widths are powers of two.
        width //= 2
        body += total.join(total.at(f"lane + {width}"), width)
    results = zip(nodes, total.at("lane" if is_kept else "0"), strict=True)
    stores = [f"{step.place(node.target)} = {result};" for node, result in results]
    return Nest(kept, body + vectorized(lanes * is_kept, stores))


class _Partials:
    """An array of `width` partial results for each reduction, or one number if that is 0."""

    def __init__(self, name: str, nodes: Sequence[Node], width: int) -> None:
        self._name, self._nodes, self._width = name, nodes, width

    def at(self, lane: str) -> list[str]:
        return [f"{self._name}{index}" + f"[{lane}]" * bool(self._width) for index in range(len(self._nodes))]

    def start(self) -> list[str]:
        declared = zip(self._nodes, self.at(str(self._width)), strict=True)
        starts = [f"{x} = {identity(node)};" for node, x in zip(self._nodes, self.at("lane"), strict=True)]
        return [
            *(f"{c_type(node.target.buffer.dtype)} {x};" for node, x in declared),
            *_each_lane(self._width, starts),
        ]

    def join(self, others: Sequence[str], lanes: int) -> list[str]:
        pairs = zip(self._nodes, self.at("lane"), others, strict=True)
        return _each_lane(
            lanes, [f"{a} = {formula(x.function, x.target.buffer.dtype, [a, b])};" for x, a, b in pairs]
        )


def _each_lane(count: int, lines: list[str]) -> list[str]:
    return [f"{'VECTORIZED ' * (count > 2)}{For('lane', count)} " * bool(count) + line for line in lines]
