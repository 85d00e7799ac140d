"""A function that is being written, with what is known about its values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I32
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Attributes, Row
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError
from gradlower.passes.inlining import copy_body
from gradlower.rules.builder import Builder

COUNTER = Tensor(I32, ()).type


def without_value(tensor: Tensor) -> Tensor:
    return Tensor(tensor.dtype, tensor.shape, holds=tensor.holds)


class Draft:
    def __init__(self, name: str, location: LocationAttr) -> None:
        self.function = FuncOp(name, ((), ()), visibility="private")
        self.function.location = location
        self.facts = Facts()
        self.block = self.function.body.block
        self._end = ReturnOp()
        self.block.add_op(self._end)

    def argument(self, type: Attribute) -> SSAValue:
        argument = self.block.insert_arg(type, len(self.block.args))
        self.facts.passed([argument])
        return argument

    def arguments_like(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [self.argument(value.type) for value in values]

    def upstream_argument(self, result: SSAValue) -> SSAValue:
        """The gradient that comes in for `result`, whose unknown sizes it shares."""
        argument = self.argument(self.facts[result].type)
        self.facts[argument] = without_value(self.facts[result])
        return argument

    def copy(self, function: FuncOp, arguments: Sequence[SSAValue]) -> dict[SSAValue, SSAValue]:
        """Appends the ops of `function`, and maps each of its values to the one here."""
        copy_body(function, arguments, self._end)
        originals = list(function.body.ops)[:-1]
        copies: dict[SSAValue, SSAValue] = dict(zip(function.args, arguments, strict=True))
        for original, op in zip(originals, self.ops[len(self.ops) - len(originals) :], strict=True):
            copies.update(zip(original.results, op.results, strict=True))
            self._take_in(op)
        return copies

    @property
    def ops(self) -> list[Operation]:
        return list(self.block.ops)[:-1]

    def builder(self, location: LocationAttr | None = None) -> Builder:
        return Builder(self.facts, location or self.function.location)

    def append(self, builder: Builder, values: Iterable[SSAValue]) -> list[TableOp]:
        """Appends those of the builder's ops that `values` need."""
        ops = builder.insert_before(self._end, values)
        for op in ops:
            self.facts.passed(op.results)
        return ops

    def emit(
        self,
        name: str,
        operands: Sequence[Any],
        types: Sequence[Attribute],
        before: Operation | None = None,
        **attributes: Any,
    ) -> Sequence[SSAValue]:
        """Adds an op whose result types its operands need not imply."""
        row, builder = row_named(name), self.builder(before.location if before else None)
        values = builder.values_for(row, operands)
        builder.insert_before(before or self._end, values)
        op = create_op(row, values, _with_defaults(row, attributes), types, builder.location)
        self.block.insert_op_before(op, before or self._end)
        self._take_in(op)
        return op.results

    def zero(self, before: Operation | None = None) -> SSAValue:
        """A counter's initial value."""
        return self.emit("tf.Const", [], [COUNTER], before, value=Tensor.of(np.zeros((), np.int32)))[0]

    def incremented(self, counter: SSAValue) -> SSAValue:
        return self.emit("tf.AddV2", [counter, 1], [COUNTER])[0]

    def finish(self, results: Sequence[SSAValue]) -> str:
        """Returns `results` from the function, and gives its name."""
        self._end.operands = results
        self.function.update_function_type()
        return self.function.sym_name.data

    def _take_in(self, op: Operation) -> None:
        try:
            if isinstance(op, TableOp):
                self.facts.infer(op)
        except IllTyped as error:
            raise InputError(at_op(op, f"'{op.name}' {error}")) from None
        self.facts.passed(op.results)


def _with_defaults(row: Row, given: Attributes) -> Attributes:
    """All the attributes of an op. None leaves a derived one to be read from the result types."""
    specs = row.attributes
    return {key: None if spec.derived else given.get(key, spec.default) for key, spec in specs.items()}
