"""Scheduling for a low peak of memory.

The best order is NP-hard to find. This tries two that suit a training step, and keeps the best of those and
the present one. Ops are numbered by their present place throughout.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp

from gradlower.analysis.memory import bytes_of
from gradlower.analysis.variables import effect_orders
from gradlower.dialects.operation import effect_of
from gradlower.dialects.table import Effect
from gradlower.passes.compilation import Compilation


def order_for_memory(compilation: Compilation) -> None:
    """Orders each function's ops for a low peak of memory."""
    for function in compilation.functions:
        _reorder(function)


def _reorder(function: FuncOp) -> None:
    *ops, returning = function.body.ops
    place, returned = {op: index for index, op in enumerate(ops)}, set(returning.operands)
    sizes = {x: bytes_of(x) for x in (*function.args, *(x for op in ops for x in op.results))}
    steps = [
        Step(
            [place[x.owner] for x in op.operands if x.owner in place],  # type: ignore[index]
            sum(sizes[x] for x in op.results),
            {x: sizes[x] for x in op.operands if sizes[x] and x not in returned},
            effect_of(op) is Effect.WRITE or not returned.isdisjoint(op.results),
        )
        for op in ops
    ]
    for before, after in effect_orders(ops):
        steps[after].needs.append(before)
    for op in ops:
        op.detach()
    function.body.block.insert_ops_before([ops[index] for index in low_peak_order(steps)], returning)


class Step(NamedTuple):
    """An op, as far as memory goes."""

    needs: list[int]  # The steps that must come before it.
    made: int  # Bytes.
    held: Mapping[Hashable, int]  # The tensors whose memory it may free, with their bytes.
    is_end: bool  # Whether it is a goal even if other steps follow it.


def low_peak_order(steps: Sequence[Step]) -> Sequence[int]:
    graph = _Graph(steps)
    deepest_first = sorted(graph.ends, key=lambda op: -graph.depth[op])
    # The longest chain is the forward pass and then the backward pass. Updates branch off it, and can run
    # as soon as it has passed them, or else at the end, when the activations are gone.
    released = graph.latest_ancestor_in(graph.on_demand(deepest_first[:1], eager=False))
    early = sorted(graph.ends, key=lambda op: (released[op], graph.depth[op]))
    return min(range(len(steps)), graph.on_demand(early), graph.on_demand(early[::-1]), key=graph.peak)


class _Graph:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.needs = [list(step.needs) for step in steps]
        self.depth: list[int] = []
        self.followers: list[list[int]] = [[] for _ in steps]
        for index, needed in enumerate(self.needs):
            # Working on the deepest operand first keeps the others from waiting in memory.
            needed[:] = sorted(dict.fromkeys(needed), key=lambda op: -self.depth[op])
            self.depth.append(self.depth[needed[0]] + 1 if needed else 0)
            for op in needed:
                self.followers[op].append(index)
        self.ends = [index for index, step in enumerate(steps) if step.is_end or not self.followers[index]]
        self.sizes = {tensor: size for step in steps for tensor, size in step.held.items()}
        self.made, self.held = [step.made for step in steps], [step.held for step in steps]
        self.users: dict[Hashable, list[int]] = {}
        for index, tensors in enumerate(self.held):
            for tensor in tensors:
                self.users.setdefault(tensor, []).append(index)

    def peak(self, order: Sequence[int]) -> int:
        uses_left = {tensor: len(users) for tensor, users in self.users.items()}
        live = highest = 0
        for op in order:
            live += self.made[op]
            highest = max(highest, live)
            for tensor in self.held[op]:
                uses_left[tensor] -= 1
                live -= 0 if uses_left[tensor] else self.sizes[tensor]
        return highest

    def latest_ancestor_in(self, chain: Sequence[int]) -> list[int]:
        """For each op, the last place in `chain` that it depends on."""
        place, latest = {op: index for index, op in enumerate(chain)}, list[int]()
        for op, needed in enumerate(self.needs):
            latest.append(place.get(op, max((latest[other] for other in needed), default=-1)))
        return latest

    def on_demand(self, goals: Sequence[int], eager: bool = True) -> list[int]:
        """Each goal after what it needs. With `eager`, an op that frees what it takes runs once it can."""
        order = _Order(self, eager)
        for goal in goals:
            path = [(goal, iter(self.needs[goal]))]
            while path:
                op, needed = path[-1]
                if (missing := next((x for x in needed if x not in order.done), None)) is None:
                    order.add(op)
                    path.pop()
                else:
                    path.append((missing, iter(self.needs[missing])))
        return list(order.done)


class _Order:
    """An order while it grows."""

    def __init__(self, graph: _Graph, eager: bool) -> None:
        self._graph = graph
        self._eager = eager
        self._uses_left = {tensor: len(users) for tensor, users in graph.users.items()}
        self._missing = list(map(len, graph.needs))
        self.done: dict[int, None] = {}
        for op, needed in enumerate(graph.needs):
            if eager and not needed and not graph.made[op]:
                self.add(op)

    def add(self, op: int) -> None:
        candidates = [] if op in self.done else self._run(op)
        while candidates and self._eager:
            if (op := candidates.pop()) not in self.done and not self._missing[op] and self._pays_off(op):
                candidates += self._run(op)

    def _pays_off(self, op: int) -> bool:
        graph = self._graph
        return graph.made[op] <= sum(graph.sizes[x] for x in graph.held[op] if self._uses_left[x] == 1)

    def _run(self, op: int) -> list[int]:
        """Returns the ops that this may have made ready, or the last user of a tensor."""
        graph = self._graph
        self.done[op] = None
        for follower in graph.followers[op]:
            self._missing[follower] -= 1
        affected = list(graph.followers[op])
        for tensor in graph.held[op]:
            self._uses_left[tensor] -= 1
            if self._uses_left[tensor] == 1:
                affected += graph.users[tensor]
        return affected
