"""Writes traced ops into nested blocks. An inner block may use outer values until it is outlined."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from gradlower.dialects.operation import TableOp, effect_of
from gradlower.dialects.sizes import Dim, Size
from gradlower.dialects.table import Attributes, Effect, Row
from gradlower.dialects.tensor import Tensor
from gradlower.passes.control.values import Known, Leaf, number_of
from gradlower.rules.builder import Builder
from gradlower.rules.evaluator import Evaluator
from gradlower.rules.facts import Facts
from gradlower.rules.library import builtin_function


@dataclass
class Scope:
    block: Block
    made: dict[Hashable, Operation] = field(default_factory=dict)  # For merging equal ops.
    witnesses: list[SSAValue] = field(default_factory=list)
    assumed: dict[Leaf, bool] = field(default_factory=dict)  # The condition that leads here.
    # For the body of a loop that assigns no variable: the reads before the loop, by variable.
    early_reads: dict[str, SSAValue] | None = None


class Emitter(Builder):
    def __init__(self, facts: Facts, function: FuncOp, functions: dict[str, FuncOp]) -> None:
        super().__init__(facts, function.location)
        self.functions = functions
        self.ceilings: dict[Leaf, int] = {}  # Upper bounds of run-time integers.
        self.count = 0  # Of the ops emitted so far.
        self._scopes = [Scope(function.body.block)]
        facts.start_over()
        self._note_witnesses(function.args)

    def new_scope(self, arguments: Sequence[Tensor] = ()) -> Scope:
        scope = Scope(Block(arg_types=[tensor.type for tensor in arguments]))
        for argument, tensor in zip(scope.block.args, arguments, strict=True):
            self.facts[argument] = tensor
        scope.witnesses += scope.block.args
        return scope

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        self._scopes.append(scope)
        self.facts.passed(scope.witnesses)
        try:
            yield
        finally:
            self._scopes.pop()
            self._recall_witnesses()

    @property
    def scope(self) -> Scope:
        return self._scopes[-1]

    @contextmanager
    def outside(self) -> Iterator[None]:
        """Ops go before the loop or the branch that is being traced."""
        scope = self._scopes.pop()
        self._recall_witnesses()
        try:
            yield
        finally:
            self._scopes.append(scope)
            self._recall_witnesses()

    def _recall_witnesses(self) -> None:
        """Sizes can be read only from the values that the current block sees."""
        self.facts.start_over()
        for scope in self._scopes:
            scope.witnesses = [value for value in scope.witnesses if block_of(value)]
            self.facts.passed(scope.witnesses)

    @property
    def last_op(self) -> Operation | None:
        return self.scope.block.last_op

    def undo_after(self, kept: Operation | None) -> None:
        while (op := self.last_op) is not kept and op is not None:
            op.detach()
            op.drop_all_references()
            self.count -= 1
        self._recall_witnesses()

    def emit(
        self, row: Row, operands: Sequence[Any], given: Attributes, like: Sequence[Tensor] | None = None
    ) -> Sequence[SSAValue]:
        values = self.values_for(row, operands)
        key = (row, tuple(values), *row.complete(given).values()) if row.effect is Effect.NONE else None
        if not (op := self._equal_op(key)):
            super().emit(row, values, given, like)
            op = self._append(self.ops.pop(), key)
        return op.results

    def constant(self, tensor: Tensor) -> SSAValue:
        if not (op := self._equal_op(key := Known.of(tensor))):
            super().constant(tensor)
            op = self._append(self.ops.pop(), key)
        return op.results[0]

    def copy(self, source: Operation, operands: Sequence[SSAValue], results: Sequence[Tensor]) -> Operation:
        """`source` on other operands."""
        key: Hashable = Known.of(results[0], source) if len(results) == 1 and not operands else None
        if operands and isinstance(source, TableOp) and source.name.startswith("tf."):
            key = source.row, tuple(operands), *source.attrs.values()
        if effect_of(source) is not Effect.NONE:
            key = None
        if op := self._equal_op(key):
            return op
        op = source.create(
            operands=operands,
            result_types=[result.type for result in results],
            properties=dict(source.properties),
            attributes=dict(source.attributes),
            regions=[region.clone() for region in source.regions],
            location=source.location,
        )
        self.facts.record(op, results)
        return self._append(op, key)

    def _equal_op(self, key: Hashable) -> Operation | None:
        op = self.scope.made.get(key)
        return op if key and op and op.parent else None

    def _append(self, op: Operation, key: Hashable) -> Operation:
        self.scope.block.add_op(op)
        self.scope.made[key] = op
        self._note_witnesses(op.results)
        self.count += 1
        return op

    def _note_witnesses(self, values: Sequence[SSAValue]) -> None:
        for value in values:
            if any(isinstance(n, Size) and not self.facts.witness(n) for n in self.facts[value].shape or ()):
                self.scope.witnesses.append(value)
                self.facts.passed([value])

    def formula(self, name: str, *arguments: Any) -> SSAValue:
        """Applies a `fn` of patterns/lower/lists.rules."""
        function, evaluator = builtin_function(name), Evaluator(self)
        assert function
        assert function.body
        bound = dict(zip(function.parameters, arguments, strict=True))
        evaluator.run_clauses(function.clauses, bound)
        result: SSAValue = evaluator.evaluate(function.body, bound)
        return result

    def describe(self, leaf: Leaf) -> Tensor:
        assert isinstance(leaf, Known | SSAValue)
        return leaf.tensor if isinstance(leaf, Known) else self.facts[leaf]

    def tensor(self, leaf: Leaf) -> SSAValue:
        if isinstance(leaf, SSAValue):
            return leaf
        assert isinstance(leaf, Known)
        if leaf.outer:
            return leaf.outer
        if leaf.maker:
            return self.copy(leaf.maker, (), [leaf.tensor]).results[0]
        if leaf.tensor.constant is not None:
            return self.constant(leaf.tensor)
        if op := self._equal_op(leaf):
            return op.results[0]
        sizes = self.value(leaf.tensor.value, leaf.tensor.dtype)
        assert isinstance(sizes, OpResult)
        self.scope.made[leaf] = sizes.op
        return sizes

    def leaf(self, value: SSAValue) -> Leaf:
        return Known.of(tensor) if self.can_make(tensor := self.facts[value]) else value

    def can_make(self, tensor: Tensor) -> bool:
        """Whether the value is a constant, or consists of sizes that can be read here."""
        if tensor.value is None or tensor.constant is not None:
            return tensor.value is not None
        return all(size is not None and self.can_read(size) for size in tensor.value.flat)

    def can_read(self, size: Dim) -> bool:
        if not isinstance(size, Size) or self.facts.witness(size):
            return True
        return all(self.facts.witness(Size(1, (atom,))) for atom in size.atoms)

    def can_see(self, leaf: Leaf) -> bool:
        if isinstance(leaf, Known) and leaf.outer:
            leaf = leaf.outer
        if isinstance(leaf, SSAValue):
            return any(scope.block is block_of(leaf) for scope in self._scopes)
        return not isinstance(leaf, Known) or leaf.maker is not None or self.can_make(leaf.tensor)

    def truth(self, condition: Leaf) -> bool | None:
        """What a boolean is known to be in the current block."""
        if isinstance(number := number_of(condition), int):
            return bool(number)
        return next((x.assumed[condition] for x in self._scopes if condition in x.assumed), None)

    def ceiling(self, leaf: Leaf) -> Dim | None:
        """A number that an integer cannot exceed."""
        if (number := number_of(leaf)) is not None:
            return number
        op = leaf.owner if isinstance(leaf, SSAValue) else None
        if not isinstance(op, Operation) or op.name not in ("tf.Minimum", "tf.AddV2", "tf.Sub", "tf.Mul"):
            return self.ceilings.get(leaf)
        operands = [self.leaf(operand) for operand in op.operands]
        tops = [top for top in map(self.ceiling, operands) if isinstance(top, int)]
        if op.name == "tf.Minimum" or len(tops) < 2:
            return min(tops) if tops and op.name == "tf.Minimum" else None
        is_exact = [isinstance(operand, Known) for operand in operands]
        if op.name == "tf.Mul":
            has_factor = any(exact and top >= 0 for exact, top in zip(is_exact, tops, strict=True))
            return tops[0] * tops[1] if has_factor else None
        return sum(tops) if op.name == "tf.AddV2" else tops[0] - tops[1] if is_exact[1] else None

    def outline(
        self, scope: Scope, results: Sequence[SSAValue], captured: Sequence[SSAValue], name: str
    ) -> str:
        """Makes a private function of a block, with an argument for each captured value."""
        block = scope.block
        block.add_op(ReturnOp(*results))
        inner = {}
        for value in captured:
            inner[value] = block.insert_arg(value.type, len(block.args))
            self.facts[inner[value]] = self.facts[value]
        for op in block.ops:
            if any(operand in inner for operand in op.operands):
                op.operands = [inner.get(operand, operand) for operand in op.operands]
        while name in self.functions:
            name = f"{name}_{len(self.functions)}"
        types = [x.type for x in block.args], [x.type for x in results]
        self.functions[name] = FuncOp(name, types, Region(block), "private")
        return name


def captures(*parts: tuple[Scope, Sequence[SSAValue]]) -> list[SSAValue]:
    """The outer values that some blocks use or give as results."""
    found: dict[SSAValue, None] = {}
    for scope, results in parts:
        used = (*(operand for op in scope.block.ops for operand in op.operands), *results)
        found |= {value: None for value in used if block_of(value) is not scope.block}
    return list(found)


def has_effects(*scopes: Scope) -> bool:
    return any(writes(op) for scope in scopes for op in scope.block.ops)


def writes(op: Operation) -> bool:
    """A traced loop or branch says truthfully whether it is stateless."""
    if isinstance(op, TableOp) and op.attrs.get("is_stateless"):
        return False
    return effect_of(op) is Effect.WRITE and not isinstance(op, ReturnOp)


def block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent
