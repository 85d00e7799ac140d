"""Loops: a short one unrolls, and any other leaves a `tf.While` on plain tensors and fixed buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl.ir import SSAValue

from gradlower.dialects import row_named
from gradlower.dialects.dtypes import BOOL
from gradlower.dialects.sizes import Dim, Size
from gradlower.passes.control.counting import Counter, Trips, counter_of, trips_of
from gradlower.passes.control.emitter import Emitter, Scope, captures, has_effects
from gradlower.passes.control.layout import Slot, common_layout, pack, slot_tensors, unpack
from gradlower.passes.control.lists import flatten
from gradlower.passes.control.values import (
    HAS,
    WHEN,
    Bound,
    Known,
    Leaf,
    Leaves,
    Path,
    Unsupported,
    Value,
    depth,
    larger,
    numbered,
    under,
)
from gradlower.passes.control.variant_ops import NO_BOUND
from gradlower.targets.memory import bytes_of

# A loop unrolls if it ends within this many steps, which make no more than this many ops.
MAX_UNROLLED_STEPS = 64
MAX_UNROLLED_OPS = 6000
_MAX_TRACES = 32
# WHILE copies the buffers that it changes on each turn. From this size on, a turn takes several steps.
LARGE_BUFFER_BYTES = 1 << 18
_MAX_OPS_PER_TURN = 2500

Test: TypeAlias = Callable[[Sequence[Value]], Leaf]
Step: TypeAlias = Callable[[Sequence[Value]], Sequence[Value]]


def unrolled(
    emitter: Emitter, values: Sequence[Value], test: Test, steer: Step, step: Step
) -> Sequence[Value] | None:
    """The results, or None, with nothing emitted, if the loop is too long or decides at run time.

    `steer` is the part of `step` on which the test depends.
    """
    last_op = emitter.last_op
    steps = _steps_until_done(emitter, values, test, steer)
    emitter.undo_after(last_op)
    if steps is None:
        return None
    budget, costs = emitter.count + MAX_UNROLLED_OPS, list[int]()
    for left in reversed(range(steps)):
        count = emitter.count
        test(values)  # For its effects.
        values = step(values)
        costs.append(emitter.count - count)
        # The first step also makes what the others share, so it says little about them.
        if emitter.count + left * min(costs[1:], default=0) > budget:
            emitter.undo_after(last_op)
            return None
    test(values)
    return values


def _steps_until_done(emitter: Emitter, values: Sequence[Value], test: Test, step: Step) -> int | None:
    steps = 0
    while (goes_on := emitter.truth(test(values))) and steps < MAX_UNROLLED_STEPS:
        values, steps = step(values), steps + 1
    return steps if goes_on is False else None


@dataclass
class _Trace:
    cond: Scope
    condition: SSAValue
    body: Scope
    results: Leaves

    def discard(self) -> None:
        for scope in (self.cond, self.body):
            scope.block.drop_all_references()


class RolledLoop:
    """Assumes that nothing changes from step to step, and traces again until the assumptions left hold."""

    def __init__(
        self,
        emitter: Emitter,
        values: Sequence[Value],
        test: Test,
        step: Step,
        faults: list[Exception],
        early_reads: dict[str, SSAValue] | None,
    ) -> None:
        self._emitter, self._test, self._step, self._faults = emitter, test, step, faults
        self._values, self._early_reads = values, early_reads
        self._entry = numbered([flatten(emitter, value) for value in values])
        self._history: list[Leaves] = [self._entry]
        self._layout = common_layout(emitter, self._history)
        self._counters: dict[Path, Counter] = {}
        self._trips: Trips | None = None
        # For a list that grows on each step: its reach at the start of the last step, and after it.
        self._growing: dict[Path, tuple[Dim, Dim]] = {}
        self._has_grown = False

    def results(self, most_steps_per_turn: int) -> Sequence[Value]:
        earlier_faults, count = len(self._faults), self._emitter.count
        trace = self._settled()
        if (steps := self._steps_per_turn(trace, self._emitter.count - count, most_steps_per_turn)) == 1:
            return self._emit(trace)
        trace.discard()
        del self._faults[earlier_faults:]
        self._emitter.count = count

        def turn(values: Sequence[Value]) -> Sequence[Value]:
            for _ in range(steps):
                values = self._step(values)
            return values

        longer = RolledLoop(self._emitter, self._values, self._test, turn, self._faults, self._early_reads)
        return longer.results(1)

    def _steps_per_turn(self, trace: _Trace, ops: int, most: int) -> int:
        """The condition is skipped within a turn, so the number of steps must be known, and a multiple."""
        trips, arguments = self._trips, zip(slot_tensors(self._layout), trace.body.block.args, strict=True)
        if not trips or not trips.is_exact or not isinstance(total := trips.most, int):
            return 1
        # Later steps of a turn could know a branch that the first does not, and would resize nested buffers.
        if any(depth(path) > 1 or WHEN in path or HAS in path for path in self._layout):
            return 1
        if (
            has_effects(trace.cond)
            or sum(bytes_of(x) for path, x in arguments if depth(path)) < LARGE_BUFFER_BYTES
        ):
            return 1
        fitting = range(2, min(most, total, _MAX_OPS_PER_TURN // max(ops, 1)) + 1)
        return max((steps for steps in fitting if total % steps == 0), default=1)

    def _settled(self) -> _Trace:
        earlier_faults, count = len(self._faults), self._emitter.count
        for _ in range(_MAX_TRACES):
            del self._faults[earlier_faults:]
            self._emitter.count = count
            if self._settles(trace := self._trace()):
                return trace
            trace.discard()
        raise Unsupported(
            "what it carries from step to step keeps changing in structure",
            "carry tensors of one type instead",
        )

    def _arguments(self, scope: Scope, is_body: bool) -> list[Value]:
        """The condition runs once more than the body."""
        leaves = unpack(self._layout, scope.block.args)
        for path, (reach, _) in self._growing.items():
            leaves[path] = replace(self._bound(path), reach=reach)
        for path, counter in self._counters.items():
            if self._trips and isinstance(top := self._highest(counter, self._trips.most - is_body), int):
                self._emitter.ceilings[leaves[path]] = top
        return [Value(under(index, leaves)) for index in range(len(self._values))]

    @staticmethod
    def _highest(counter: Counter, steps: Dim) -> Dim:
        return counter.after(steps) if counter.step > 0 else counter.start

    def _bound(self, path: Path) -> Bound:
        bound = self._layout[path]
        assert isinstance(bound, Bound)
        return bound

    def _trace(self) -> _Trace:
        emitter, tensors = self._emitter, list(slot_tensors(self._layout).values())
        cond, body = emitter.new_scope(tensors), emitter.new_scope(tensors)
        body.early_reads = self._early_reads
        with emitter.inside(cond):
            condition = emitter.tensor(self._test(self._arguments(cond, is_body=False)))
        with emitter.inside(body):
            results = numbered(
                [flatten(emitter, value) for value in self._step(self._arguments(body, is_body=True))]
            )
        return _Trace(cond, condition, body, results)

    def _settles(self, trace: _Trace) -> bool:
        """Learns from a trace, and says whether all that it assumed holds."""
        before, counted = self._layout, (self._counters, self._trips)
        self._count_steps(trace)
        self._history.append(self._lasting(trace.results))
        self._layout = common_layout(self._emitter, self._history)
        grown = [path for path, x in before.items() if isinstance(x, Bound) and x != self._layout[path]]
        is_steady = counted == (self._counters, self._trips) and all(
            path in grown or before.get(path) == entry for path, entry in self._layout.items()
        )
        if is_steady and grown and self._has_grown and not self._growing:
            self._make_room({path: x.reach for path in grown if isinstance(x := before[path], Bound)})
        self._has_grown = is_steady and bool(grown)
        return is_steady and not grown

    def _lasting(self, results: Leaves) -> Leaves:
        """Without the optionals and conditions that a trace pushed while it took a changing tensor for fixed.

        It may have skipped a branch, and then they differ in structure from those of the real steps.
        """
        emitter = self._emitter
        doubted = {
            path[0]
            for path, leaf in results.items()
            if depth(path) and isinstance(leaf, Known | SSAValue) and emitter.describe(leaf).dtype is BOOL
        } - {path[0] for path in self._entry if depth(path)}
        if not doubted or not self._shows_a_new_change(results):
            return results
        return {path: leaf for path, leaf in results.items() if not depth(path) or path[0] not in doubted}

    def _shows_a_new_change(self, results: Leaves) -> bool:
        """Whether a plain tensor that the trace took for fixed turns out to need a slot."""
        return any(
            len(path) == 1 and isinstance(entry, Slot) and not isinstance(self._layout.get(path), Slot)
            for path, entry in common_layout(self._emitter, [*self._history, results]).items()
        )

    def _count_steps(self, trace: _Trace) -> None:
        paths, emitter = list(slot_tensors(self._layout)), self._emitter
        self._counters = {
            path: counter
            for path, argument in zip(paths, trace.body.block.args, strict=True)
            if isinstance(following := trace.results.get(path), SSAValue)
            and (counter := counter_of(emitter, self._entry.get(path), argument, following))
        }
        arguments = dict(zip(paths, trace.cond.block.args, strict=True))
        self._trips = trips_of(emitter, trace.condition, {arguments[p]: x for p, x in self._counters.items()})

    def _make_room(self, reaches: dict[Path, Dim]) -> None:
        """No list gains more in any step than the fastest one gained in this step."""
        gains = [self._bound(path).reach - reach for path, reach in reaches.items()]
        trips = self._trips.most if self._trips else None
        if isinstance(trips, Size) and trips.at_least(1) and all(isinstance(x, int) for x in gains):
            # As if the program had promised this, for lists that start empty.
            promised = Bound(trips * max(gains), trips * max(gains))
            if all(self._entry.get(path) == Bound(0) for path in reaches):
                self._entry = {**self._entry, **dict.fromkeys(reaches, promised)}
                self._history = [self._entry]
                self._layout = common_layout(self._emitter, self._history)
                return
        for path, reach in reaches.items():
            limit, first = self._bound(path).limit, self._entry.get(path)
            if isinstance(trips, int) and all(isinstance(x, int) for x in (reach, *gains)):
                start = first.reach if isinstance(first, Bound) else reach
                last = larger(reach, start + max(gains) * (trips - 1))
                span = last, last + max(gains)
                self._growing[path] = (limit, limit) if limit is not None and limit < span[1] else span
            elif limit is not None:
                self._growing[path] = limit, limit
            else:
                raise Unsupported(*NO_BOUND)
        room = {path: replace(self._bound(path), reach=reach) for path, (_, reach) in self._growing.items()}
        self._history[0] = {**self._entry, **room}
        self._layout = common_layout(self._emitter, self._history)

    def _emit(self, trace: _Trace) -> Sequence[Value]:
        emitter, layout = self._emitter, self._layout
        with emitter.inside(trace.body):
            following = pack(emitter, layout, trace.results)
        initial = pack(emitter, layout, self._entry)
        captured = captures((trace.cond, [trace.condition]), (trace.body, following))
        attributes = {
            "is_stateless": not has_effects(trace.cond, trace.body),
            "cond": emitter.outline(trace.cond, [trace.condition], captured, "while_cond"),
            "body": emitter.outline(trace.body, [*following, *captured], captured, "while_body"),
        }
        tensors = slot_tensors(layout)
        like = [*tensors.values(), *(emitter.facts[value] for value in captured)]
        results = emitter.emit(row_named("tf.While"), [*initial, *captured], attributes, like)
        leaves = unpack(layout, [self._final(*pair) for pair in zip(tensors, results, strict=False)])
        return [Value(under(index, leaves)) for index in range(len(self._values))]

    def _final(self, path: Path, result: SSAValue) -> Leaf:
        """A counter's last value is known if the number of steps is."""
        slot, counter = self._layout[path], self._counters.get(path)
        if not counter or not self._trips or not isinstance(slot, Slot) or slot.shape != ():
            return result
        if self._trips.is_exact and self._emitter.can_read(last := counter.after(self._trips.most)):
            return Known.number(last, slot.dtype)
        if isinstance(top := self._highest(counter, self._trips.most), int):
            self._emitter.ceilings[result] = top
        return result
