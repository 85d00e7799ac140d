"""From a function of `nest` ops to a graph.

A variable becomes a value that is read when the call starts and stored when it ends. A loop or a branch that
assigns it carries that value, so all in-place updates are decided in one way, by in_place.py.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from gradlower.analysis.slices import passed_through
from gradlower.analysis.variables import variable_of
from gradlower.backends.c.access import Access, dense_strides, loops_for
from gradlower.backends.c.contractions import contracted
from gradlower.backends.c.dialect import identity_of, terms_of
from gradlower.backends.c.graph import Buffer, Graph, Kind, Node, Ref, Storage, Summed, copy_of
from gradlower.backends.c.threads import parts_of_sum, total_of
from gradlower.dialects.dtypes import BOOL, Array, DType
from gradlower.dialects.functions import callees, functions_of, returned
from gradlower.dialects.locations import label_of
from gradlower.dialects.operation import TableOp, in_family
from gradlower.dialects.state import ASSIGN, READ
from gradlower.dialects.tensor import Tensor


def shape_of(value: SSAValue) -> list[int]:
    return list(map(int, Tensor.of_type(value.type).dims))


def _buffer_for(value: SSAValue, storage: Storage = Storage.SCRATCH) -> Buffer:
    return Buffer(Tensor.of_type(value.type).dtype, math.prod(shape_of(value)), storage)


def constant(array: Array, dtype: DType, count: int) -> Ref:
    """`array` has one element, or `count`."""
    elements = np.ascontiguousarray(array).reshape(-1, 1).view(np.uint8)
    if dtype.kind != "complex" and (elements == elements[0]).all():
        return Ref(Buffer(dtype, 1, Storage.LITERAL, value=array.ravel()[:1]), Access.of([count], [0]))
    return Ref(Buffer(dtype, array.size, Storage.CONSTANT, value=array), Access.of([count], [array.size > 1]))


def assigned_by(module: ModuleOp, ops: Iterable[Operation]) -> list[str]:
    """The variables that these ops may assign, or the loops and branches among them."""
    names: list[str | None] = []
    for op in ops:
        if op.name == ASSIGN:
            names.append(variable_of(op.operands[0]))
        elif in_family(op, "control"):
            names += assigned_by(
                module, (x for name in callees(op) for x in functions_of(module)[name].body.ops)
            )
    return list(filter(None, dict.fromkeys(names)))


class Tracer:
    """Builds one graph. `variables` holds their values so far."""

    def __init__(
        self, module: ModuleOp, variables: Mapping[str, Ref], spares_memory: bool, outer: Tracer | None = None
    ) -> None:
        self.graph, self.variables, self.spares_memory = Graph(), dict(variables), spares_memory
        self._module, self._outer = module, outer  # A loop's body has one, for what it can hoist.
        self._refs: dict[SSAValue, Ref] = {}
        self._copies: dict[Ref, Ref] = {}
        self._origin = ""

    def run(self, function: FuncOp, arguments: Sequence[Ref]) -> list[Ref]:
        self.graph.name = function.sym_name.data
        self._refs.update(zip(function.args, arguments, strict=True))
        for op in function.body.ops:
            if isinstance(op, TableOp) and op.name not in ("tf.VarHandleOp", "tf._CallOnce"):
                self._origin = label_of(op) if op.operands else ""
                self._refs.update(zip(op.results, self._trace(op), strict=True))
        return [self._refs[value] for value in returned(function)]

    def store(self, destination: Buffer, ref: Ref) -> None:
        """Makes `ref` a result of the graph, in the place of `destination`."""
        if destination.count:
            result = Buffer(destination.dtype, destination.count)
            self.graph.add(Node(Kind.STORE, [ref], [result.whole], "set", bases=[destination], is_final=True))

    def add(self, kind: Kind, loads: list[Ref], target: Ref, function: str = "", **details: object) -> Ref:
        node = Node(kind, loads, [target], function, self._origin, **details)  # type: ignore[arg-type]
        return self.graph.add(node).target.buffer.whole

    def copied(self, ref: Ref) -> Ref:
        """The same elements in a dense buffer, which other readers may share."""
        if ref.buffer.storage is Storage.CONSTANT and ref.access.count <= ref.buffer.count:
            value = ref.buffer.number.ravel()[ref.access.places]
            return Buffer(ref.buffer.dtype, value.size, Storage.CONSTANT, value=value).whole
        if self._outer and self.is_invariant(ref):
            return self._outer.copied(ref)
        if ref not in self._copies:
            self._copies[ref] = self.graph.add(copy_of(ref, self._origin)).target
        return self._copies[ref]

    def spread(self, ref: Ref, places: Access) -> Buffer:
        """A buffer with the same elements at these places, and nothing defined between them."""
        count = 1 + sum((size - 1) * stride for size, stride in places.axes)
        base, target = Buffer(ref.buffer.dtype, count, owner=self.graph), Buffer(ref.buffer.dtype, count)
        return self.add(Kind.STORE, [ref], Ref(target, places), "set", bases=[base]).buffer

    def is_invariant(self, ref: Ref) -> bool:
        return bool(self._outer) and ref.buffer.owner is not self.graph

    def dense(self, ref: Ref) -> Ref:
        return ref if ref.is_dense else self.copied(ref)

    def aligned(self, operands: Sequence[tuple[Ref, Access]], cuts: Sequence[int] = ()) -> list[Ref]:
        """Each operand as seen through a view, such that one nest with these cuts can read them all."""
        for is_second_try in (False, True):
            sources = [(self.dense(ref) if is_second_try else ref, view) for ref, view in operands]
            refs = [Ref(x.buffer, seen) for x, view in sources if (seen := x.access.seen_through(view))]
            all_cuts = [*cuts, *(cut for ref in refs for cut in ref.access.cuts)]
            if len(refs) == len(operands) and loops_for(operands[0][1].count, all_cuts) is not None:
                return refs
        raise AssertionError("dense operands always align")

    def _trace(self, op: TableOp) -> Sequence[Ref]:
        if op.name in (READ, ASSIGN):
            name = variable_of(op.operands[0])
            assert name is not None
            if op.name == ASSIGN:
                self.variables[name] = self._refs[op.operands[1]]
            return [self.variables[name]] * len(op.results)
        operands = [self._refs[value] for value in op.operands]
        if "control" in op.row.families:
            return self._loop(op, operands) if "body" in op.attrs else self._branch(op, *operands)
        if op.name == "nest.require":
            if count := operands[0].access.count:
                self.add(Kind.MAP, operands * 2, Buffer(BOOL, count).whole, "check", fault="assertion")
            return []
        if not (result := _buffer_for(op.results[0])).count or op.name == "nest.empty":
            return [_buffer_for(op.results[0], Storage.UNDEFINED).whole]
        method: Callable[..., Ref] = getattr(
            self, "_map" if "map" in op.row.families else "_" + op.name.partition(".")[2].lower()
        )
        return [method(op, result, *operands)]

    # One method for each op, which gets a buffer for the result, and the operands.

    def _const(self, op: TableOp, result: Buffer) -> Ref:
        return constant(op.attrs["value"].array, result.dtype, result.count)

    def _iota(self, op: TableOp, result: Buffer) -> Ref:
        return _buffer_for(op.results[0], Storage.IOTA).whole

    def _view(self, op: TableOp, result: Buffer, x: Ref) -> Ref:
        return self.aligned([(x, Access.of(op.attrs["sizes"], op.attrs["strides"], op.attrs["offset"]))])[0]

    def _map(self, op: TableOp, result: Buffer, *operands: Ref) -> Ref:
        views = [Access.broadcast(shape_of(value), shape_of(op.results[0])) for value in op.operands]
        loads = self.aligned(list(zip(operands, views, strict=True)))
        function = op.name.removeprefix("nest.")
        return self.add(Kind.MAP, loads, result.whole, function, fault=op.attrs.get("fault", ""))

    def _bitcast(self, op: TableOp, result: Buffer, x: Ref) -> Ref:
        return self.add(Kind.BITCAST, [self.dense(x)], result.whole)

    def _gather(self, op: TableOp, result: Buffer, x: Ref, offsets: Ref) -> Ref:
        if x.buffer.storage in (Storage.LITERAL, Storage.UNDEFINED):  # The offsets are still checked.
            return Ref(x.buffer, Access.of([result.count], [0]))
        table, sizes = self.dense(x), op.attrs["sizes"]
        access = Access.of(sizes, op.attrs["strides"], table.access.offset)
        (starts,) = self.aligned([(offsets, Access.broadcast(shape_of(op.operands[1]), sizes))], access.cuts)
        return self.add(Kind.MAP, [Ref(table.buffer, access, starts)], result.whole, "copy")

    def _update(self, op: TableOp, result: Buffer, base: Ref, *written: Ref) -> Ref:
        if 0 in (sizes := shape_of(op.operands[-1])):
            return base
        access = Access.of(sizes, op.attrs["strides"], op.attrs.get("offset", 0))
        views = [Access.broadcast(shape_of(value), sizes) for value in op.operands[1:]]
        *offsets, x = self.aligned(list(zip(written, views, strict=True)), access.cuts)
        return self.add(
            Kind.STORE, [x], Ref(result, access, *offsets), op.attrs["by"], bases=[self._own(base)]
        )

    _scatter = _update

    def _reduce(self, op: TableOp, result: Buffer, x: Ref) -> Ref:
        sizes, by = shape_of(op.operands[0]), op.attrs["by"]
        if 0 in sizes:
            return constant(identity_of(by, result.dtype), result.dtype, result.count)
        reduced = {axis % len(sizes) for axis in op.attrs["axes"]}
        kept = [1 if axis in reduced else size for axis, size in enumerate(sizes)]
        target = Access.broadcast(kept, sizes)
        if by != "add" or not target.axes or target.axes[0].stride:
            return self.reduced(x, Ref(result, target), by)
        first, *rest = target.axes
        parts = parts_of_sum(result, target.count, first.size, reused_bytes=0)
        axes = [(parts, result.count), (first.size // parts, 0), *rest]
        in_parts = Access.of((size for size, _ in axes), (stride for _, stride in axes))
        partial = self.reduced(x, Ref(Buffer(result.dtype, parts * result.count), in_parts), by)
        return total_of(self, partial, parts)

    def reduced(self, x: Ref, target: Ref, by: str) -> Ref:
        if target.is_whole:
            return x
        loads = self.aligned([(x, Access.whole(x.access.count))], target.access.cuts)
        return self.add(Kind.REDUCE, loads, target, by)

    def _scan(self, op: TableOp, result: Buffer, x: Ref) -> Ref:
        sizes, axis = shape_of(op.operands[0]), op.attrs["axis"]
        cut = dense_strides(sizes)[axis]
        along = (Summed(sizes[axis], (cut,)),)
        return self.add(Kind.SCAN, [self.dense(x)], result.whole, op.attrs["by"], summed=along)

    def _contract(self, op: TableOp, result: Buffer, *operands: Ref) -> Ref:
        *terms, kept = terms_of(op.attrs["equation"])
        shapes = [shape_of(value) for value in op.operands]
        sizes = {
            label: size
            for term, shape in zip(terms, shapes, strict=True)
            for label, size in zip(term, shape, strict=True)
        }
        if 0 in sizes.values():
            return constant(identity_of("add", result.dtype), result.dtype, result.count)
        labels = list(dict.fromkeys([*kept, *sizes]))
        strides = [
            dict(zip(term, dense_strides(shape), strict=True))
            for term, shape in zip(terms, shapes, strict=True)
        ]
        steps, parts = math.prod(sizes.values()), 1
        if first := next((x for x in labels if x not in kept and sizes[x] > 1), None):
            batch = math.prod(sizes[x] for x in kept if all(x in term for term in terms))
            operand_bytes = sum(x.buffer.bytes for x in operands) // batch
            parts = parts_of_sum(result, steps, sizes[first], operand_bytes)
            labels, sizes = ["part", *labels], sizes | {"part": parts, first: sizes[first] // parts}
            strides = [own | {"part": own.get(first, 0) * sizes[first]} for own in strides]
        views = [Access.of([sizes[x] for x in labels], [own.get(x, 0) for x in labels]) for own in strides]
        stored = [x if x.buffer.is_in_memory else self.copied(x) for x in operands]
        partial = Buffer(result.dtype, parts * result.count)
        loads = self.aligned(list(zip(stored, views, strict=True)), [steps // partial.count])
        return total_of(self, contracted(self, loads, partial), parts)

    def _own(self, ref: Ref) -> Buffer:
        """A buffer with these elements that may be overwritten, unless something still needs them."""
        if ref.buffer.storage is Storage.UNDEFINED or not ref.access.count:
            return Buffer(ref.buffer.dtype, ref.access.count, owner=self.graph)
        if ref.is_whole and ref.buffer.owner is self.graph:
            return ref.buffer
        return self.graph.add(copy_of(ref, self._origin)).target.buffer

    # Control flow

    def _loop(self, op: TableOp, operands: list[Ref]) -> list[Ref]:
        cond, body = (functions_of(self._module)[op.attrs[name]] for name in ("cond", "body"))
        invariant = passed_through(body)
        carried = {at: _buffer_for(x) for at, x in enumerate(op.results) if at not in invariant}
        variables, goes_on = self._assigned_by(op), Buffer(BOOL, 1)

        def traced(function: FuncOp, destinations: Mapping[int, Buffer]) -> Graph:
            inner = {at: _alias(buffer) for at, buffer in carried.items()}
            arguments = [inner[at].whole if at in inner else ref for at, ref in enumerate(operands)]
            return self._inner(function, arguments, destinations or inner, variables, function is body)

        graphs = traced(cond, {0: _alias(goes_on)}), traced(body, {})
        initial = {buffer: operands[at] for at, buffer in carried.items()}
        self._control(Kind.WHILE, graphs, [], initial, [goes_on], variables)
        return [carried[at].whole if at in carried else ref for at, ref in enumerate(operands)]

    def _branch(self, op: TableOp, condition: Ref, *operands: Ref) -> list[Ref]:
        results, variables = [_buffer_for(value) for value in op.results], self._assigned_by(op)
        branches = [functions_of(self._module)[name] for name in callees(op)]
        # An operand that one branch returns as it is becomes that result in place, as in a loop.
        kept = {
            value.index: at
            for branch in branches
            for at, value in enumerate(returned(branch))
            if isinstance(value, BlockArgument) and results[at].count > 1
        }
        operand_of = {at: index for index, at in kept.items()}

        def traced(branch: FuncOp) -> Graph:
            inner = dict(enumerate(map(_alias, results)))
            arguments = dict(enumerate(operands)) | {
                index: inner[at].whole for at, index in operand_of.items()
            }
            return self._inner(branch, list(arguments.values()), inner, variables)

        initial = {results[at]: operands[index] for at, index in operand_of.items()}
        fresh = [buffer for buffer in results if buffer not in initial]
        self._control(
            Kind.IF, tuple(map(traced, branches)), [self.dense(condition)], initial, fresh, variables
        )
        return [buffer.whole for buffer in results]

    def _assigned_by(self, op: TableOp) -> dict[str, Buffer]:
        """A buffer for the value after `op` of each variable that it may assign."""
        before = {name: self.variables[name] for name in assigned_by(self._module, [op])}
        return {name: Buffer(ref.buffer.dtype, ref.access.count) for name, ref in before.items()}

    def _inner(
        self,
        function: FuncOp,
        arguments: Sequence[Ref],
        destinations: Mapping[int, Buffer],
        variables: Mapping[str, Buffer],
        hoists: bool = False,
    ) -> Graph:
        places = {name: _alias(buffer) for name, buffer in variables.items()}
        tracer = Tracer(
            self._module,
            self.variables | {name: x.whole for name, x in places.items()},
            self.spares_memory,
            self if hoists else None,
        )
        tracer.run_into(function, arguments, destinations, places)
        return tracer.graph

    def run_into(
        self,
        function: FuncOp,
        arguments: Sequence[Ref],
        destinations: Mapping[int, Buffer],
        variables: Mapping[str, Buffer],
    ) -> None:
        """Runs a function, and leaves some of its results and of the variables in the places given."""
        for buffer in (*destinations.values(), *variables.values()):
            buffer.owner = self.graph
        results = self.run(function, arguments)
        for at, buffer in destinations.items():
            self.store(buffer, results[at])
        for name, buffer in variables.items():
            self.store(buffer, self.variables[name])
        self.graph.drop_dead_nodes()

    def _control(
        self,
        kind: Kind,
        graphs: tuple[Graph, ...],
        loads: list[Ref],
        initial: Mapping[Buffer, Ref],
        fresh: Sequence[Buffer],
        variables: Mapping[str, Buffer],
    ) -> None:
        initial = {**initial, **{buffer: self.variables[name] for name, buffer in variables.items()}}
        targets = [*initial, *fresh]
        read = (ref.buffer for graph in graphs for node in graph.nodes for ref in node.reads)
        outer = [x.whole for x in dict.fromkeys(read) if x.owner not in graphs and x.home not in targets]
        bases = [self._own(ref) for ref in initial.values()]
        node = Node(kind, loads + outer, [x.whole for x in targets], "", self._origin, bases, graphs=graphs)
        self.graph.add(node)
        self.variables |= {name: buffer.whole for name, buffer in variables.items()}


def _alias(buffer: Buffer) -> Buffer:
    """The value that an inner graph finds in the place of a result of its op."""
    return Buffer(buffer.dtype, buffer.count, home=buffer)
