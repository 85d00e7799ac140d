"""Variables that need no storage: those that never change, and those that nothing reads."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from gradlower.analysis.variables import variables_of
from gradlower.dialects.functions import reachable
from gradlower.dialects.operation import TableOp
from gradlower.dialects.state import placed
from gradlower.passes.state.initializers import initializers_of
from gradlower.rules.driver import erase


def turn_into_constants(module: ModuleOp, entries: Sequence[FuncOp]) -> dict[str, TableOp]:
    """Drops the variables that nothing reads. Those that never change become constants, which it gives."""
    initializers, constants = initializers_of(module, entries), {}
    for variable in variables_of(reachable(module, entries)).values():
        if variable.escapes:
            continue
        is_set_once = len(variable.assignments) == 1 and variable.assignments[0].parent_op() in initializers
        if is_set_once and (constant := constant_in(variable.assignments[0])):
            while variable.reads:
                constants[variable.name] = constant
                replace_result(read := variable.reads.pop(), placed(constant.clone(), read))
        if not variable.reads:
            for assignment in variable.assignments:
                erase(assignment)
    return constants


def constant_in(assignment: Operation) -> TableOp | None:
    value = assignment.operands[1]
    is_constant = isinstance(value, OpResult) and value.op.name == "tf.Const"
    return value.owner if is_constant and isinstance(value.owner, TableOp) else None


def replace_result(op: Operation, value: SSAValue) -> None:
    op.results[0].replace_all_uses_with(value)
    erase(op)
