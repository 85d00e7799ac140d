"""Builds nested blocks through the rewrite driver. A block may use outer values until it is outlined."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.layouts import Layout, joined
from gradlower.dialects import row_named
from gradlower.dialects.functions import functions_of
from gradlower.dialects.operation import TableOp, effect_of, has_side_effects, inherit
from gradlower.dialects.state import distinct
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import Builder, Settings
from gradlower.rules.driver import Stage, Walk, drop_dead_ops
from gradlower.rules.evaluator import Evaluator
from gradlower.rules.helpers.aggregates import assembled
from gradlower.rules.library import builtin_function, builtin_rules


@dataclass
class Scope:
    block: Block
    walk: Walk
    # The known results of source ops, which a later copy with equal operands takes over.
    folded: dict[Hashable, Sequence[SSAValue]] = field(default_factory=dict)
    # In a loop's body from which ops may be hoisted: the copies that stand before the loop.
    hoisted: dict[Hashable, Sequence[SSAValue]] | None = None


class Blocks:
    def __init__(self, module: ModuleOp, function: FuncOp, settings: Settings, keeps_loops: bool) -> None:
        self._module, self.settings, self.keeps_loops = module, settings, keeps_loops
        self.facts = Facts()
        self.location = function.location  # Of the source op at hand.
        self.remarks: dict[str, Attribute] = {}  # Its discardable attributes.
        self.op_count = 0  # Of the ops so far that will compute something.
        meanings = builtin_rules("lower").where(lambda rule: rule.pattern.row.kernel is None)
        self.stage = Stage(
            builtin_rules("control"),
            meanings,
            is_illegal=_is_index_arithmetic,
            simplifies=True,
            refines_signature=True,
            keeps_dead_ops=True,  # A source op that is still to be copied may use them.
        )
        self.scopes = [Scope(function.body.block, Walk(self.stage, settings, self.facts))]
        self.facts.passed(function.args)

    def new_scope(self, arguments: Sequence[Tensor] = ()) -> Scope:
        block = Block(arg_types=[tensor.type for tensor in arguments])
        for argument, tensor in zip(block.args, arguments, strict=True):
            self.facts[argument] = tensor
        return Scope(block, Walk(self.stage, self.settings, self.facts))

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        """New ops go to the end of the scope's block."""
        self.scopes.append(scope)
        try:
            with self.facts.nested():
                self.facts.passed([*scope.block.args, *(x for op in scope.block.ops for x in op.results)])
                yield
        finally:
            self.scopes.pop()

    def mark(self) -> tuple[Operation | None, int]:
        return self.scopes[-1].block.last_op, self.op_count

    def roll_back(self, mark: tuple[Operation | None, int]) -> None:
        last, self.op_count = mark
        while (op := self.scopes[-1].block.last_op) is not last and op is not None:
            op.detach()
            op.drop_all_references()

    def builder(self) -> Builder:
        return Builder(self.facts, self.location, settings=self.settings)

    def append(self, builder: Builder, values: Sequence[SSAValue]) -> list[SSAValue]:
        """Takes over a builder's ops, and gives what the driver made of `values`."""
        return self.scopes[-1].walk.append(self.scopes[-1].block, builder.needed_for(values), values)

    def op(self, name: str, *operands: Any) -> SSAValue:
        builder = self.builder()
        return self.append(builder, [builder.op(name, *operands)])[0]

    def call(self, name: str, *arguments: Any) -> list[SSAValue]:
        """Applies a `fn` of the built-in rules that gives a tensor or a list of them."""
        builder, function = self.builder(), builtin_function(name)
        assert function
        found = Evaluator(builder).apply(function, arguments)
        return self.append(builder, found if isinstance(found, list) else [found])

    # Lists and optionals cross the edge of a block as the tensors of a layout.

    def bundled(self, values: Sequence[SSAValue]) -> SSAValue:
        return self.op("tf._Tuple", *(self.call("in_rows", value)[0] for value in values))

    def joined(self, *layouts: Layout) -> Layout:
        """The layout in which values from inner blocks reach this one."""
        visible = {scope.block for scope in self.scopes}
        return joined(layouts, self.facts, lambda value: block_of(value) in visible)

    def stored(self, bundle: SSAValue, layout: Layout) -> list[SSAValue]:
        return self.call("tensors_of", bundle, layout, [])

    def loaded(self, layout: Layout, tensors: Sequence[SSAValue]) -> list[SSAValue]:
        builder = self.builder()
        bundle = assembled(builder, layout, list(tensors), 0)
        assert isinstance(bundle, OpResult)
        return self.append(builder, bundle.op.operands)

    # Outlining

    def close(self, scope: Scope, results: Sequence[SSAValue]) -> list[SSAValue]:
        """Ends a block, and gives the outer values that it uses. What is known, it makes for itself."""
        block = scope.block
        block.add_op(ReturnOp(*results))
        drop_dead_ops(block)
        builder, copies = self.builder(), dict[SSAValue, SSAValue]()
        for value in _captures(block):
            if isinstance(value, OpResult) and not value.op.operands and effect_of(value.op) is Effect.NONE:
                assert block.first_op
                block.insert_op_before(copy := value.op.clone(), block.first_op)
                copy.location, copies[value] = value.op.location, copy.results[value.index]
                self.facts[copies[value]] = self.facts[value]
            elif self.facts[value].is_known and all(map(self.facts.can_read, self.facts[value].sizes)):
                copies[value] = builder.known(self.facts[value])
        assert block.first_op
        builder.insert_before(block.first_op, copies.values())
        _substitute(block, copies)
        return _captures(block)

    def outline(
        self, scope: Scope, captured: Sequence[SSAValue], name: str, returns_them: bool = False
    ) -> str:
        """Makes a private function of a closed block, with one more argument for each captured value."""
        block, returning = scope.block, scope.block.last_op
        assert returning
        if returns_them:
            returning.operands = [*returning.operands, *captured]
        arguments = {value: block.insert_arg(value.type, len(block.args)) for value in captured}
        for value, argument in arguments.items():
            self.facts[argument] = replace(self.facts[value], value=None)
        _substitute(block, arguments)
        name = distinct([*functions_of(self._module), name])[-1]
        types = block.arg_types, returning.operand_types
        self._module.body.block.add_op(FuncOp(name, types, Region(block), "private"))
        return name

    def control_op(
        self,
        name: str,
        operands: Sequence[SSAValue],
        results: Sequence[Tensor],
        scopes: Sequence[Scope],
        **functions: str,
    ) -> list[SSAValue]:
        is_stateless = not any(has_side_effects(op) for scope in scopes for op in scope.block.ops)
        builder = self.builder()
        made = builder.emit(row_named(name), operands, {**functions, "is_stateless": is_stateless}, results)
        inherit(builder.ops, self.remarks)
        return self.append(builder, made)


def _is_index_arithmetic(op: TableOp, facts: Facts) -> bool:
    """Such an op may fold once it is lowered, and a trip count or a shape may depend on that."""
    results = [facts[result] for result in op.results]
    return (
        op.row.effect is Effect.NONE
        and "random" not in op.row.families
        and all(x.dtype.kind in ("int", "bool") and x.value is None and x.is_static for x in results)
        and any(facts[operand].value is not None for operand in op.operands)
    )


def block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def _captures(block: Block) -> list[SSAValue]:
    return list(dict.fromkeys(x for op in block.ops for x in op.operands if block_of(x) is not block))


def _substitute(block: Block, values: dict[SSAValue, Any]) -> None:
    for op in block.ops:
        if not values.keys().isdisjoint(op.operands):
            op.operands = [values.get(operand, operand) for operand in op.operands]
