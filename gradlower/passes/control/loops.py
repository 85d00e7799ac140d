"""Loops: a short one unrolls, and any other leaves a `tf.While` on plain tensors and fixed buffers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis import layouts
from gradlower.analysis.layouts import LENGTH, ROWS, Capacity, Layout, Path, Stored, Uniform, layout_of
from gradlower.analysis.slices import backward_slice, loop_slice, passed_through
from gradlower.analysis.trip_counts import Counter, TripCount, counter_of, trip_count
from gradlower.analysis.variables import may_assign
from gradlower.dialects.dtypes import BOOL
from gradlower.dialects.functions import returned
from gradlower.dialects.operation import effect_of
from gradlower.dialects.sizes import IllTyped, Unknown
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.passes.control.blocks import Blocks, Scope
from gradlower.passes.control.capacities import Capacities

# A loop unrolls if it ends within this many iterations, which make no more than this many ops.
MAX_UNROLLED_STEPS = 64
MAX_UNROLLED_OPS = 6000
_SPARE_ROUNDS = 32  # Only lists that nest ever deeper, or grow inside another, use these up.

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
        # For its gradient, a loop pushes what each iteration used, weights included. If loop-invariant ops
        # are hoisted, such a list repeats one value and needs no buffer.
        is_taped = any(op.name == "tf.TensorListPushBack" for op in body.body.ops)
        hoists = is_taped and not may_assign([cond, body], functions)
        self._hoisted = dict[Hashable, Values]() if hoists else None
        self._counters: dict[Path, Counter] = {}

    def lower(self, initial: Values) -> Values:
        mark, op_count = self._blocks.mark(), self._blocks.op_count
        iterations = self._iterations_to_unroll(initial)
        if self._blocks.op_count > op_count:  # Mere constants stay, so that the real iterations reuse them.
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
        if (tensor := self._facts[answers[0]]).shape == () and tensor.dtype is BOOL:
            return answers[0]
        return self._blocks.call("truth_of", self._blocks.op("tf.Reshape", answers[0], []))[0]

    # Unrolling

    def _iterations_to_unroll(self, values: Values) -> int | None:
        """Runs just what the condition depends on. None if the loop is long or decides at run time."""
        ops, iterations = loop_slice(self._cond, self._body).ops, 0
        most = 1 if self._blocks.keeps_loops else MAX_UNROLLED_STEPS
        while (goes_on := self._facts[self._test(values)].number) and iterations < most:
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
        op_count, capacities = blocks.op_count, Capacities(entry)
        # A change may need a round for each value that it passes through.
        for _ in range(len(initial) + _SPARE_ROUNDS):
            blocks.op_count = op_count
            iteration = self._iteration(layout)
            assumed, self._counters = self._counters, self._counters_in(iteration, layout, entry)
            wider = capacities.kept_fixed(self._joined_with_results(layout, iteration))
            changed = [leaf for path, leaf in wider.items() if layout.get(path) != leaf]
            types_fit = assumed == self._counters and all(isinstance(leaf, Capacity) for leaf in changed)
            if types_fit and not changed:
                return self._emit(iteration, bundle, layout, layout | capacities.with_own_limits)
            iteration.discard()
            layout = capacities.widened(wider, iteration.layout, iteration.trips, can_fix=types_fit)
        raise Unknown("what it carries keeps growing or changing in structure; carry tensors of one type")

    def _joined_with_results(self, layout: Layout, iteration: _Iteration) -> Layout:
        """Counters that count alike are one value, whichever ops advance them."""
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

    def _emit(self, iteration: _Iteration, initial: SSAValue, layout: Layout, afterwards: Layout) -> Values:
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
        return blocks.loaded(afterwards, [finals.get(value, value) for value in results])

    def _final(self, result: SSAValue, counter: Counter, trips: TripCount | None) -> SSAValue:
        """A counter's last value is known if the trip count is."""
        if trips and trips.is_exact and self._facts.can_read(last := counter.after(trips.most)):
            if isinstance(last, int) and abs(last) > np.iinfo(self._facts[result].dtype.numpy).max:
                return result  # It wraps round.
            builder = self._blocks.builder()
            return self._blocks.append(builder, [builder.value(last, self._facts[result].dtype)])[0]
        if trips and isinstance(highest := counter.highest(trips.most), int):
            self._facts.upper_bounds[result] = highest
        return result


def _stored(layout: Layout, path: Path) -> Stored:
    stored = layout[path]
    assert isinstance(stored, Stored)
    return stored
