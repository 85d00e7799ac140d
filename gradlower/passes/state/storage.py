"""What each variable becomes in the file: nothing, a constant, or a tensor of static shape."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from gradlower.dialects.dtypes import RESOURCE
from gradlower.dialects.functions import reachable
from gradlower.dialects.operation import TableOp
from gradlower.dialects.state import placed, read_op
from gradlower.dialects.table import FOLD_LIMIT
from gradlower.dialects.tensor import Tensor
from gradlower.passes.state.initializers import initializers_of
from gradlower.passes.state.variables import Variable, variables_of
from gradlower.rules.builder import Builder
from gradlower.rules.driver import erase
from gradlower.rules.facts import Facts
from gradlower.rules.helpers.tensors import is_splat


def turn_into_constants(module: ModuleOp, entries: Sequence[FuncOp]) -> None:
    """A variable that only ever has its initial value is a constant, and one that nothing reads goes."""
    initializers = initializers_of(module, entries)
    for variable in variables_of(reachable(module, entries)).values():
        if variable.escapes:
            continue
        is_set_once = len(variable.assignments) == 1 and variable.assignments[0].parent_op() in initializers
        if is_set_once and (constant := _constant_in(variable.assignments[0])):
            while variable.reads:
                _replace(read := variable.reads.pop(), placed(constant.clone(), read))
        if not variable.reads:
            for assignment in variable.assignments:
                erase(assignment)


def store_statically(module: ModuleOp, entries: Sequence[FuncOp]) -> None:
    """The read of a scalar would be a dynamic tensor, so a scalar is stored with the shape [1]."""
    for variable in variables_of(reachable(module, entries)).values():
        if not variable.escapes:
            _store(variable, variable.held)


def _store(variable: Variable, held: Tensor) -> None:
    stored = Tensor(held.dtype, held.dims or (1,))
    for handle in variable.handles:
        if handle.results[0].type != (type := Tensor(RESOURCE, (), holds=stored).type):
            # A new op, since what was inferred about the old one is still on record.
            retyped = placed(handle.clone(), handle)
            retyped._type = type
            _replace(handle, retyped)
    for assignment in variable.assignments:
        constant = _constant_in(assignment)
        if not held.dims:
            assignment.operands[1] = _inserted(assignment, "tf.Reshape", assignment.operands[1], [1])
        elif constant and (value := constant.attrs["value"]).array.size > FOLD_LIMIT and is_splat(value):
            # An optimiser's slots start as zeros, which would otherwise be most of the file.
            element = _inserted(assignment, "tf.Const", value=Tensor.of(value.array.flat[:1].reshape(())))
            assignment.operands[1] = _inserted(assignment, "tf.BroadcastTo", element, list(held.dims))
    for read in [] if held.dims else variable.reads:
        _replace(read, _inserted(read, "tf.Reshape", placed(read_op(read.operands[0], stored), read), []))


def _constant_in(assignment: Operation) -> TableOp | None:
    value = assignment.operands[1]
    is_constant = isinstance(value, OpResult) and value.op.name == "tf.Const"
    return value.owner if is_constant and isinstance(value.owner, TableOp) else None


def _inserted(before: Operation, name: str, *operands: object, **attributes: object) -> SSAValue:
    builder = Builder(Facts(), before.location)
    result = builder.op(name, *operands, **attributes)
    builder.insert_before(before, [result])
    return result


def _replace(op: Operation, value: SSAValue) -> None:
    op.results[0].replace_all_uses_with(value)
    erase(op)
