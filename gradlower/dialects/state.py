"""The pieces of a stateful program: handles, reads, assignments and the function that runs once."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from gradlower.dialects import row_named
from gradlower.dialects.dtypes import RESOURCE
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.tensor import Tensor

READ, ASSIGN = "tf.ReadVariableOp", "tf.AssignVariableOp"
SCRATCH = "gradlower/"  # Starts the name of a variable that a back end adds, and that holds no state.
CALL_ONCE = "tf._CallOnce"


def _op(name: str, operands: Sequence[SSAValue], results: Sequence[Tensor], **given: object) -> TableOp:
    row = row_named(name)
    return create_op(row, operands, row.complete(given), [result.type for result in results])


def constant_op(value: Tensor) -> TableOp:
    return _op("tf.Const", [], [value], value=value)


def handle_op(name: str, held: Tensor | None) -> TableOp:
    return _op("tf.VarHandleOp", [], [Tensor(RESOURCE, (), holds=held)], shared_name=name)


def read_op(handle: SSAValue, held: Tensor) -> TableOp:
    return _op(READ, [handle], [held], dtype=held.dtype)


def assign_op(handle: SSAValue, value: SSAValue) -> TableOp:
    return _op(ASSIGN, [handle, value], [])


def assignment(name: str, value: Tensor) -> list[TableOp]:
    """The ops that give a variable a constant value."""
    handle, constant = handle_op(name, Tensor(value.dtype, value.shape)), constant_op(value)
    return [handle, constant, assign_op(handle.results[0], constant.results[0])]


def call_once(initializer: str) -> TableOp:
    return _op(CALL_ONCE, [], [], f=initializer)


def placed(op: Operation, before: Operation) -> SSAValue:
    """Inserts an op at the place and location of another, and gives its result."""
    assert before.parent
    op.location = before.location
    before.parent.insert_op_before(op, before)
    return op.results[0]


def new_function(name: str, ops: Sequence[Operation]) -> FuncOp:
    """A private function without arguments or results."""
    return FuncOp(name, ([], []), Region(Block([*ops, ReturnOp()])), "private")


def distinct(names: Sequence[str]) -> list[str]:
    """The first bearer of a name keeps it; later ones get the lowest suffix `_1`, `_2`, ... that is free."""
    given, found = set(names), dict[str, None]()
    for name in names:
        unique, count = name, 0
        while unique in found or (count and unique in given):
            count += 1
            unique = f"{name}_{count}"
        found[unique] = None
    return list(found)
