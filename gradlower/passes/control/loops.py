"""Loops: a short one unrolls, and any other leaves a `tf.While` on plain tensors and fixed buffers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis import layouts
from gradlower.analysis.layouts import LENGTH, ROWS, Capacity, Layout, Path, Stored, Uniform, layout_of
from gradlower.analysis.slices import backward_slice, loop_slice, passed_through
from gradlower.analysis.trip_counts import Counter, TripCount, counter_of, trip_count
from gradlower.analysis.variables import may_assign
from gradlower.dialects.functions import returned
from gradlower.dialects.operation import effect_of
from gradlower.dialects.sizes import Dim, IllTyped, Size, Unknown
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.passes.control.blocks import Blocks, Scope

# A loop unrolls if it ends within this many iterations, which make no more than this many ops.
MAX_UNROLLED_STEPS = 64
MAX_UNROLLED_OPS = 6000
_MAX_NESTING = 32  # Of aggregates in a layout. Nothing else can keep one from its fixed point.
_NO_BOUND = (
    "the length of a list has no bound; give the loop `maximum_iterations`, or the TensorArray a fixed `size`"
)
_NO_FIXED_POINT = "what it carries keeps growing or changing in structure; carry tensors of one type"

Values: TypeAlias = Sequence[SSAValue]
# Copies ops into the block at hand, and adds their results to the values given.
Inline: TypeAlias = Callable[[Sequence[Operation], dict[SSAValue, SSAValue]], Mapping[SSAValue, SSAValue]]


@dataclass
class _Iteration:
    """The condition and the body, lowered for loop-carried values of one layout."""

    cond: Scope
    condition: SSAValue
    trips: TripCount | None
    body: Scope
    results: SSAValue  # Bundled.
    layout: Layout  # Of the results.

    def discard(self) -> None:
        self.cond.block.drop_all_references()
        self.body.block.drop_all_references()


class Loop:
    def __init__(
        self, blocks: Blocks, inline: Inline, functions: Mapping[str, FuncOp], cond: FuncOp, body: FuncOp
    ) -> None:
        self._blocks, self._facts, self._inline = blocks, blocks.facts, inline
        self._cond, self._body = cond, body
        # A gradient has the body push its weights. Hoisted, they are alike in every row and need no buffer.
        is_taped = any(op.name == "tf.TensorListPushBack" for op in body.body.ops)
        hoists = is_taped and not may_assign([cond, body], functions)
        self._hoisted = dict[Hashable, Values]() if hoists else None
        self._counters: dict[Path, Counter] = {}

    def lower(self, initial: Values) -> Values:
        mark = self._blocks.mark()
        iterations = self._iterations_to_unroll(initial)
        if self._blocks.op_count > mark[1]:  # Mere constants stay, so that the real iterations reuse them.
            self._blocks.roll_back(mark)
        if iterations is not None and (results := self._unrolled(initial, iterations)) is not None:
            return results
        self._blocks.roll_back(mark)
        return self._rolled(initial)

    def _run(self, function: FuncOp, arguments: Values, ops: Sequence[Operation] | None = None) -> Values:
        """With `ops`, only that slice runs, and an argument stands in for each result outside it."""
        values = dict[SSAValue, SSAValue](zip(function.args, arguments, strict=True))
        found = self._inline(list(function.body.ops)[:-1] if ops is None else ops, values)
        return [found.get(result) or arguments[index] for index, result in enumerate(returned(function))]

    def _test(self, values: Values) -> SSAValue:
        if len(answers := self._run(self._cond, values)) != 1:
            raise IllTyped(f"needs one result from its condition, not {len(answers)}")
        answer = (
            answers[0]
            if self._facts[answers[0]].shape == ()
            else self._blocks.op("tf.Reshape", answers[0], [])
        )
        return self._blocks.call("truth_of", answer)[0]

    # Unrolling

    def _iterations_to_unroll(self, values: Values) -> int | None:
        """Runs just what the condition depends on. None if the loop is long or decides at run time."""
        ops, iterations = loop_slice(self._cond, self._body).ops, 0
        while (goes_on := self._facts[self._test(values)].number) and iterations < MAX_UNROLLED_STEPS:
            values, iterations = self._run(self._body, values, ops), iterations + 1
        return iterations if goes_on == 0 else None

    def _unrolled(self, values: Values, iterations: int) -> Values | None:
        """None as soon as it is clear that there would be too many ops."""
        blocks, costs = self._blocks, list[int]()
        budget = blocks.op_count + MAX_UNROLLED_OPS
        has_effects = any(effect_of(op) is Effect.WRITE for op in list(self._cond.body.ops)[:-1])
        for left in reversed(range(iterations)):
            count = blocks.op_count
            if has_effects:
                self._test(values)
            values = self._run(self._body, values)
            costs.append(blocks.op_count - count)
            if blocks.op_count + left * min(costs[1:], default=0) > budget:
                return None
        self._test(values)
        return values

    # Loops that stay

    def _rolled(self, initial: Values) -> Values:
        """Widens the layout of the loop-carried values until the body's results fit it: a fixed point."""
        blocks = self._blocks
        bundle = blocks.bundled(initial)
        entry = layout_of(bundle, self._facts)
        layout = blocks.joined(entry, self._first_guess(entry, initial))
        op_count, has_grown = blocks.op_count, False
        limits: dict[Path, Dim] = {}  # What the program allows the lists whose capacity has been fixed here.
        while True:
            blocks.op_count, counters = op_count, self._counters
            iteration = self._iteration(layout)
            wider = self._widened(layout, iteration, entry)
            growth = _growth(layout, wider)
            changed = {path for path, leaf in wider.items() if layout.get(path) != leaf}
            types_are_stable = counters == self._counters and changed <= growth.keys()
            if types_are_stable and not growth:
                return self._emit(iteration, bundle, layout, limits)
            iteration.discard()
            if max(map(len, wider), default=0) > _MAX_NESTING or (limits and types_are_stable):
                raise Unknown(_NO_FIXED_POINT)
            # A write at an index grows a list once. A list that grows twice is pushed to in every iteration.
            if types_are_stable and has_grown:
                limits = {path: capacity.limit for path, capacity in growth.items()}
                wider |= _with_room(growth, layout, entry, iteration.trips)
            layout, has_grown = wider, bool(growth)

    def _widened(self, layout: Layout, iteration: _Iteration, entry: Layout) -> Layout:
        """Joins the body's results in. Counters that count alike are one value, whatever advances them."""
        self._counters = self._counters_in(iteration, layout, entry)
        alike = {path: replace(_stored(layout, path), identity=x) for path, x in self._counters.items()}
        return self._blocks.joined(layout, iteration.layout | alike)

    def _first_guess(self, entry: Layout, initial: Values) -> Layout:
        """Assumes that floats and counters vary and that an empty list grows, which saves a round or two."""
        guess, invariant = Layout(), passed_through(self._body)
        for path, leaf in entry.items():
            if not isinstance(leaf, Uniform) or (index := path[0][1]) in invariant:
                continue
            counter = Counter(0, 1) if path[1:] == (LENGTH,) and leaf.tensor.number == 0 else None
            if len(path) == 1 and (counter := self._counter_ahead(index, initial, invariant)):
                self._counters[path] = counter
            if counter or (len(path) == 1 and leaf.tensor.dtype.kind == "float"):
                guess[path] = Stored(leaf.tensor.dtype, leaf.tensor.shape, counter or path)
        return guess

    def _counter_ahead(self, index: int, initial: Values, invariant: Sequence[int]) -> Counter | None:
        """Finds a counter before the body is lowered, whose lists may need its upper bound."""
        if (start := self._facts[initial[index]]).number is None:
            return None
        ops, arguments = backward_slice(self._body, [index])
        if not arguments <= {index, *invariant} or any(effect_of(op) is not Effect.NONE for op in ops):
            return None
        scope = self._blocks.new_scope([Tensor(start.dtype, start.shape)])
        with self._blocks.inside(scope):
            following = self._run(
                self._body, [*initial[:index], *scope.block.args, *initial[index + 1 :]], ops
            )
        counter = counter_of(start.number, scope.block.args[0], following[index], self._facts)
        scope.block.drop_all_references()
        return counter

    def _iteration(self, layout: Layout) -> _Iteration:
        blocks, tensors = self._blocks, layouts.stored_tensors(layout)
        cond, body = (blocks.new_scope(list(tensors.values())) for _ in range(2))
        body.hoisted = self._hoisted
        with blocks.inside(cond):
            condition = self._test(blocks.loaded(layout, cond.block.args))
        trips = trip_count(condition, self._counters_among(tensors, cond.block.args), self._facts)
        for argument, counter in self._counters_among(tensors, body.block.args).items():
            if trips and isinstance(highest := counter.highest(trips.most - 1), int):
                self._facts.upper_bounds[argument] = highest
        with blocks.inside(body):
            results = blocks.bundled(self._run(self._body, blocks.loaded(layout, body.block.args)))
            return _Iteration(cond, condition, trips, body, results, layout_of(results, self._facts))

    def _counters_among(self, paths: Mapping[Path, object], values: Values) -> dict[SSAValue, Counter]:
        pairs = zip(paths, values, strict=False)
        return {value: self._counters[path] for path, value in pairs if path in self._counters}

    def _counters_in(self, iteration: _Iteration, layout: Layout, entry: Layout) -> dict[Path, Counter]:
        results, counters = dict(layouts.leaves_of(iteration.results)), {}
        arguments = dict(zip(layouts.stored_tensors(layout), iteration.body.block.args, strict=True))
        for path, first in layouts.storage(layout).items():
            if isinstance(start := entry.get(path), Uniform) and path in results and ROWS not in path:
                counters[path] = counter_of(start.tensor.number, arguments[first], results[path], self._facts)
        return {path: counter for path, counter in counters.items() if counter}

    def _emit(
        self, iteration: _Iteration, initial: SSAValue, layout: Layout, limits: Mapping[Path, Dim]
    ) -> Values:
        blocks, cond, body = self._blocks, iteration.cond, iteration.body
        with blocks.inside(body):
            following = blocks.stored(iteration.results, layout)
        operands, tensors = blocks.stored(initial, layout), layouts.stored_tensors(layout)
        captured = list(
            dict.fromkeys([*blocks.close(cond, [iteration.condition]), *blocks.close(body, following)])
        )
        results = blocks.control_op(
            "tf.While",
            [*operands, *captured],
            [*tensors.values(), *(replace(self._facts[value], value=None) for value in captured)],
            (cond, body),
            cond=blocks.outline(cond, captured, "while_cond"),
            body=blocks.outline(body, captured, "while_body", returns_them=True),
        )[: len(tensors)]
        finals = {
            value: self._final(value, counter, iteration.trips)
            for value, counter in self._counters_among(tensors, results).items()
        }
        restored = {path: replace(_capacity(layout, path), limit=limit) for path, limit in limits.items()}
        return blocks.loaded(layout | restored, [finals.get(value, value) for value in results])

    def _final(self, result: SSAValue, counter: Counter, trips: TripCount | None) -> SSAValue:
        """A counter's last value is known if the trip count is."""
        if trips and trips.is_exact and self._facts.can_read(last := counter.after(trips.most)):
            builder = self._blocks.builder()
            return self._blocks.append(builder, [builder.value(last, self._facts[result].dtype)])[0]
        if trips and isinstance(highest := counter.highest(trips.most), int):
            self._facts.upper_bounds[result] = highest
        return result


def _stored(layout: Layout, path: Path) -> Stored:
    stored = layout[path]
    assert isinstance(stored, Stored)
    return stored


def _capacity(layout: Layout, path: Path) -> Capacity:
    capacity = layout[path]
    assert isinstance(capacity, Capacity)
    return capacity


def _growth(layout: Layout, wider: Layout) -> dict[Path, Capacity]:
    """The new capacities of the lists that an iteration made longer."""
    return {
        path: new
        for path, new in wider.items()
        if isinstance(new, Capacity)
        and path in layout
        and ROWS not in path
        and new.rows != _capacity(layout, path).rows
    }


def _with_room(
    growth: Mapping[Path, Capacity], before: Layout, entry: Layout, trips: TripCount | None
) -> Layout:
    """Capacities for the whole loop, if no list gains more in any iteration than one did in this."""
    gains = [capacity.rows - _capacity(before, path).rows for path, capacity in growth.items()]
    most = trips.most * max(gains) if trips and all(isinstance(gain, int) for gain in gains) else None
    fixed = Layout()
    for path, capacity in growth.items():
        start, limit = _capacity(entry, path).rows, capacity.limit
        rows = None if most is None else start + most
        if isinstance(rows, int):
            rows = max(rows, 1) if isinstance(limit, Size) or limit < 0 else min(max(rows, 1), limit)
        elif limit != -1:
            rows = limit
        elif rows is None or not rows.at_least(1):
            raise Unknown(_NO_BOUND)
        fixed[path] = Capacity(rows, rows)
    return fixed
