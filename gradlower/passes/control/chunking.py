"""Rebuilds a loop as a nest, in which each loop works on a chunk of the buffers of the one around it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from gradlower.analysis.buffered_loops import BufferedLoop
from gradlower.analysis.facts import Facts
from gradlower.analysis.row_accesses import INDEX_OPERAND, READ, WRITE, Buffer
from gradlower.analysis.slices import passed_through
from gradlower.analysis.trip_counts import NO_END
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I32
from gradlower.dialects.functions import functions_of, returned, terminator
from gradlower.dialects.operation import discardable_attributes, set_type
from gradlower.dialects.sizes import Dim, Size
from gradlower.dialects.state import distinct
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.passes.inlining import copy_body
from gradlower.rules.builder import Builder
from gradlower.rules.evaluator import Evaluator
from gradlower.rules.library import builtin_function

_INDEX = Tensor(I32, ())


@dataclass(frozen=True)
class _State:
    """The loop-carried values at some point of the nest, with chunks in the places of the buffers."""

    before: Operation  # New ops go in front of this.
    values: Sequence[SSAValue]
    origins: Mapping[int, SSAValue]  # For each chunk, the row of the whole buffer at which it begins.


class LoopNest:
    """`facts` describe the loop's body."""

    def __init__(self, compilation: Compilation, buffered: BufferedLoop, facts: Facts) -> None:
        loop, buffers = buffered.op, buffered.buffers
        self._compilation, self._loop, self._buffers, self._facts = compilation, loop, buffers, Facts()
        self._cond, self._body = buffered.cond, buffered.body
        self._invariant = set(passed_through(self._body))
        self._buffer_of = {op: at for at, buffer in buffers.items() for op in buffer.ops}
        self._arguments, self._results = facts.of(self._body.args), facts.of(loop.results)
        for at, operand in enumerate(loop.operands):
            if self._arguments[at].shape == self._results[at].shape:
                self._facts[operand] = self._carried(at)
        self._tests_condition = True

    def build(self, trips: Dim | None, strides: Sequence[int]) -> Sequence[SSAValue]:
        """Puts the nest in front of the loop, and gives its results.

        `strides` are the steps in one iteration of each loop, from the outermost on. The innermost's are
        unrolled, and a loop after the nest takes those that remain. If `trips` is None, each loop tests the
        condition, and the last stride must be 1.
        """
        self._tests_condition = trips is None
        state, factor = _State(self._loop, self._loop.operands, {}), strides[-1]
        count = self._built(state, lambda builder: builder.value(NO_END if trips is None else trips, I32))
        rest = self._call(state, "remainder_of", count, factor)
        state = self._looped(self._op(state, "tf.Sub", count, rest), strides, state)
        if self._facts[rest].number != 0:
            state = self._on_chunks(state, factor, self._buffers, partial(self._looped, rest, [1]))
        return state.values

    def _looped(self, steps: SSAValue, strides: Sequence[int], state: _State) -> _State:
        """A loop that takes this many steps. It also carries the number that are left, and the origins."""
        (stride, *inner_strides), count = strides, len(state.values)
        origins = list(dict.fromkeys(state.origins.values()))

        def tensors() -> list[Tensor]:
            carried = (self._carried(at, x) for at, x in enumerate(state.values))
            return [*carried, *[_INDEX] * (1 + len(origins))]

        def condition(arguments: Sequence[SSAValue], before: Operation) -> Sequence[SSAValue]:
            inner = _State(before, arguments[:count], {})
            goes_on = self._op(inner, "tf.Greater", arguments[count], 0)
            if self._tests_condition:
                (holds,) = copy_body(self._cond, inner.values, before)
                goes_on = self._op(inner, "tf.LogicalAnd", goes_on, holds)
            return [goes_on]

        def body(arguments: Sequence[SSAValue], before: Operation) -> Sequence[SSAValue]:
            left, *own_origins = arguments[count:]
            renamed = {at: own_origins[origins.index(x)] for at, x in state.origins.items()}
            inner = _State(before, arguments[:count], renamed)
            if inner_strides:
                work = partial(self._looped, self._op(inner, "tf.Minimum", left, stride), inner_strides)
                inner = self._on_chunks(inner, stride, self._buffers, work)
            else:
                written = {at: x for at, x in self._buffers.items() if x.is_written and stride > 1}
                inner = self._on_chunks(inner, stride, written, partial(self._unrolled, stride))
            return [*inner.values, self._op(inner, "tf.Sub", left, stride), *own_origins]

        attributes = {
            "cond": self._function("chunk_cond", tensors(), condition),
            "body": self._function("chunk_body", tensors(), body),
            "is_stateless": self._loop.attrs["is_stateless"],
        }
        builder, described = Builder(Facts(), self._loop.location), tensors()
        results = builder.emit(row_named("tf.While"), [*state.values, steps, *origins], attributes, described)
        builder.ops[-1].attributes.update(discardable_attributes(self._loop))
        builder.insert_before(state.before, results)
        self._describe(state.before.parent_op(), results, described)
        # A runtime need not copy a value that a loop passes through, as long as that result is unused.
        values = [x if at in self._invariant else results[at] for at, x in enumerate(state.values)]
        return replace(state, values=values)

    def _on_chunks(
        self, state: _State, size: int, buffers: Mapping[int, Buffer], work: Callable[[_State], _State]
    ) -> _State:
        """Cuts out the rows that the next `size` steps touch, works on those, and puts them back."""
        values, origins, starts = list(state.values), dict(state.origins), {}
        places: dict[Any, Sequence[SSAValue]] = {}  # Buffers of one length share what one cursor gives.
        for at, (cursor, _, _) in buffers.items():
            origin = state.origins.get(at, 0)
            if (key := (cursor, origin, self._facts[values[at]].dims[0])) not in places:
                lowest = cursor.offset + min(0, cursor.step * (size - 1))
                first = self._op(state, "tf.AddV2", state.values[cursor.counter], lowest)
                start = self._call(state, "chunk_start", values[at], first, origin, size)
                rows = self._call(state, "chunk_rows", values[at], start, size)
                places[key] = start, rows, self._op(state, "tf.AddV2", start, origin)
            starts[at], rows, origins[at] = places[key]
            values[at] = self._op(state, "tf.GatherV2", values[at], rows, 0)
        values = list(work(_State(state.before, values, origins)).values)
        for at, buffer in buffers.items():
            whole, chunk = state.values[at], values[at]
            values[at] = (
                self._call(state, "with_chunk", whole, starts[at], chunk) if buffer.is_written else whole
            )
        return replace(state, values=values)

    def _unrolled(self, steps: int, state: _State) -> _State:
        """The copies of the body share the functions that it runs."""
        values, block = state.values, state.before.parent
        assert block
        for _ in range(steps):
            copies = dict[SSAValue, SSAValue](zip(self._body.args, values, strict=True))
            for op in list(self._body.body.ops)[:-1]:
                block.insert_op_before(copy := op.clone(copies), state.before)
                copy.location = op.location
                if self._buffer_of.get(op) in state.origins:
                    self._move_to_chunk(op, replace(state, before=copy))
            values = [copies[x] for x in returned(self._body)]
        return replace(state, values=values)

    def _move_to_chunk(self, original: Operation, state: _State) -> None:
        """Adapts `state.before`, a copy of an op on a whole buffer."""
        op, at, source = state.before, self._buffer_of[original], original.operands[0]
        if index := INDEX_OPERAND.get(op.name):
            op.operands[index] = self._call(state, "within_chunk", op.operands[index], state.origins[at])
        if op.name == WRITE and source is not self._body.args[at] and source.owner not in self._buffer_of:
            op.operands[0] = self._call(state, "zero_chunk", state.values[at])  # For a term to add.
        if op.name != READ:
            set_type(op.results[0], state.values[at].type)

    def _carried(self, at: int, chunk: SSAValue | None = None) -> Tensor:
        """A loop-carried value, with a new unknown size for each that changes between iterations."""
        argument, result = self._arguments[at], self._results[at]
        if argument.shape is None or result.shape is None:
            return Tensor(argument.dtype, None, holds=argument.holds)
        sizes = [x if x == y else Size.fresh() for x, y in zip(argument.shape, result.shape, strict=True)]
        if chunk is not None and at in self._buffers:
            sizes[0] = self._facts[chunk].dims[0]
        return Tensor(argument.dtype, tuple(sizes), holds=argument.holds)

    def _function(
        self,
        name: str,
        tensors: Sequence[Tensor],
        fill: Callable[[Sequence[SSAValue], Operation], Sequence[SSAValue]],
    ) -> str:
        module, types = self._compilation.module, [tensor.type for tensor in tensors]
        name = distinct([*functions_of(module), name])[-1]
        function = FuncOp(name, (types, []), Region(Block([ReturnOp()], arg_types=types)), "private")
        module.body.block.add_op(function)
        self._describe(function, function.args, tensors)
        terminator(function).operands = fill(function.args, terminator(function))
        function.update_function_type()
        return name

    def _describe(self, function: object, values: Sequence[SSAValue], tensors: Sequence[Tensor]) -> None:
        assert isinstance(function, FuncOp)
        for value, tensor in zip(values, tensors, strict=True):
            self._compilation.facts_of(function)[value] = self._facts[value] = tensor

    def _op(self, state: _State, name: str, *operands: Any) -> SSAValue:
        return self._built(state, lambda builder: builder.op(name, *operands))

    def _call(self, state: _State, name: str, *arguments: Any) -> SSAValue:
        """Applies a `fn` of patterns/control/lib/chunks.rules."""
        function = builtin_function(name)
        assert function
        return self._built(state, lambda builder: Evaluator(builder).apply(function, arguments))

    def _built(self, state: _State, build: Callable[[Builder], SSAValue]) -> SSAValue:
        self._facts.start_over()
        self._facts.passed(state.values)
        result = build(builder := Builder(self._facts, self._loop.location))
        builder.insert_before(state.before, [result])
        return result
