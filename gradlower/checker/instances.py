"""Small programs that end in one op of interest, and the drafts from which they are made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from string import ascii_letters
from typing import TypeGuard

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import functions_of, reachable
from gradlower.dialects.operation import TableOp, create_op, effect_of
from gradlower.dialects.sizes import IllTyped, Shape
from gradlower.dialects.table import Attributes, Effect, Row
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import Builder, Settings
from gradlower.rules.evaluator import infer_by_raising
from gradlower.rules.firing import Replacement, try_rule
from gradlower.rules.model import Rule

MAIN = "main"


@dataclass(frozen=True)
class Instance:
    """An op, in a function of `module` that runs on `inputs`."""

    module: ModuleOp
    op: TableOp
    inputs: Sequence[Array]

    @property
    def block(self) -> Block:
        assert self.op.parent
        return self.op.parent

    @property
    def size(self) -> int:
        """A rough measure of how much there is to read."""
        constants = [op.attrs["value"].array for op in self.block.ops if is_constant(op)]
        arrays = [*self.inputs, *constants]
        oddities = len(constants) + sum(not Tensor.of_type(x.type).is_static for x in self.block.args)
        return sum(array.size * (4 + abs(array.itemsize - 4)) + array.ndim for array in arrays) + oddities

    @property
    def is_complex(self) -> bool:
        values = (*self.op.operands, *self.op.results)
        return any(Tensor.of_type(value.type).dtype.kind == "complex" for value in values)

    def copy(self) -> Instance:
        blocks: dict[Block, Block] = {}
        module = self.module.clone(block_mapper=blocks)
        op = list(blocks[self.block].ops)[self.block.get_operation_index(self.op)]
        assert isinstance(op, TableOp)
        return Instance(module, op, self.inputs)

    def facts(self) -> Facts:
        """What the driver knows when it reaches the op."""
        facts = Facts()
        facts.passed(self.block.args)
        for op in self.block.ops:
            if isinstance(op, TableOp):
                facts.infer(op)
            if op is self.op:
                break
            facts.passed(op.results)
        return facts

    def why_declined(self, rule: Rule, settings: Settings) -> str | None:
        """Why `rule` declines the op, or None if it fires."""
        if isinstance(outcome := try_rule(rule, self.op, self.facts(), settings), str):
            return outcome
        outcome.builder.discard()
        return None

    def rewritten(self, rule: Rule, settings: Settings) -> ModuleOp:
        """A copy of the program after one firing of a rule that does not decline."""
        copy = self.copy()
        replacement = try_rule(rule, copy.op, copy.facts(), settings)
        assert isinstance(replacement, Replacement)
        replacement.builder.insert_before(copy.op, replacement.values)
        for old, new in zip(copy.op.results, replacement.values, strict=True):
            old.replace_all_uses_with(new)
        copy.block.erase_op(copy.op)
        functions_of(copy.module)[MAIN].update_function_type()
        return copy.module


class Draft:
    """A function under construction. `declared` gives the shape that its type shows for an input."""

    def __init__(self, declared: Callable[[Array], Shape | None] = lambda array: array.shape) -> None:
        self.facts = Facts()
        self.arrays: dict[SSAValue, Array] = {}
        self._declared = declared
        self._block = Block()
        self._copies: dict[SSAValue, SSAValue] = {}
        self._sources: list[ModuleOp] = []  # The programs that hold the functions which copied ops run.

    def input(self, array: Array) -> SSAValue:
        tensor = Tensor(Tensor.of(array).dtype, self._declared(array))
        argument = self._block.insert_arg(tensor.type, len(self._block.args))
        self.arrays[argument], self.facts[argument] = array, tensor
        return argument

    def constant(self, array: Array, op_name: str = "tf.Const") -> SSAValue:
        tensor = Tensor.of(array)
        return self.op(row_named(op_name), [], {"value": tensor}, [tensor]).results[0]

    def op(
        self, row: Row, operands: Sequence[SSAValue], given: Attributes, like: Sequence[Tensor]
    ) -> TableOp:
        """Adds an op. `like` says what inference cannot: the number of results, and what handles hold."""
        attributes, is_builtin = row.complete(given), not row.is_tf
        results = row.infer([self.facts[operand] for operand in operands], attributes)
        if results is None and is_builtin:
            probe = create_op(row, operands, attributes, [replace(x, shape=None).type for x in like])
            try:
                results = infer_by_raising(probe, Builder(self.facts, None))
            finally:
                probe.drop_all_references()
        if results is None or (row.shape is None and not is_builtin and len(like) == len(results)):
            results = list(like)
        elif len(results) == len(like):
            results = [replace(x, holds=x.holds or y.holds) for x, y in zip(results, like, strict=True)]
        op = create_op(row, operands, attributes, [result.type for result in results])
        op._decoded = None  # Derived attributes follow the inferred results.
        self._block.add_op(op)
        self.facts.record(op, results)
        return op

    def copy_context(self, source: Instance) -> None:
        """Copies the ops with effects that come before the op of `source`."""
        self._sources.append(source.module)
        for op in source.block.ops:
            if op is source.op:
                return
            if effect_of(op) is not Effect.NONE:
                self.copy_op(op, source.inputs)

    def copy_op(self, op: Operation, inputs: Sequence[Array]) -> TableOp:
        if not isinstance(op, TableOp):
            raise IllTyped("an example may hold only `tf` and `tfl` ops")
        operands = [self.copy_value(operand, inputs) for operand in op.operands]
        copy = self.op(op.row, operands, attributes_of(op), result_types(op))
        self._copies.update(zip(op.results, copy.results, strict=True))
        return copy

    def copy_value(self, value: SSAValue, inputs: Sequence[Array]) -> SSAValue:
        if value not in self._copies:
            if isinstance(value, BlockArgument):
                self._copies[value] = self.input(inputs[value.index])
            else:
                assert isinstance(value.owner, Operation)
                self.copy_op(value.owner, inputs)
        return self._copies[value]

    def finish(self, root: TableOp) -> Instance:
        """The function that returns the results of `root`, without what they do not need."""
        block = self._block
        for op in reversed(list(block.ops)):
            is_unused = all(result.first_use is None for result in op.results)
            if is_unused and op is not root and effect_of(op) is not Effect.WRITE:
                block.erase_op(op)
        for argument in [argument for argument in block.args if argument.first_use is None]:
            block.erase_arg(argument)
        for argument, letter in zip(block.args, ascii_letters, strict=False):
            argument.name_hint = letter
        block.add_op(ReturnOp(*root.results))
        main = FuncOp(MAIN, (block.arg_types, root.result_types), Region(block))
        # Of two functions with one name, that of the earlier source wins.
        called = {x.sym_name.data: x for source in self._sources[::-1] for x in reachable(source, [main])[1:]}
        module = ModuleOp([main, *(function.clone() for function in called.values())])
        return Instance(module, root, [self.arrays[argument] for argument in block.args])


def is_constant(op: Operation) -> TypeGuard[TableOp]:
    return isinstance(op, TableOp) and isinstance(op.attrs.get("value"), Tensor)


def attributes_of(op: TableOp) -> dict[str, object]:
    return {name: value for name, value in op.attrs.items() if value is not None}


def result_types(op: Operation) -> list[Tensor]:
    return [Tensor.of_type(result.type) for result in op.results]


def isolated(source: Instance, draft: Draft) -> Instance:
    """An op with just what leads up to it, inferred anew in `draft`."""
    draft.copy_context(source)
    return draft.finish(draft.copy_op(source.op, source.inputs))
