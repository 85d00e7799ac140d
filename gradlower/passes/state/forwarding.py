"""A read and an assignment each copy the whole variable, so a function keeps at most one of each.

Only an op that runs other functions divides it: that op sees what was assigned before, and may change it.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.variables import variable_of, variables_of
from gradlower.dialects.functions import callees, functions_of, reachable
from gradlower.dialects.operation import set_type
from gradlower.dialects.state import ASSIGN, READ
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import inserted
from gradlower.rules.driver import drop_dead_ops


def forward_values(module: ModuleOp, entries: Sequence[FuncOp]) -> None:
    functions = reachable(module, entries)
    types = {name: v.held for name, v in variables_of(functions).items() if not v.escapes}
    for function in functions:
        _forward(module, function, types)
        drop_dead_ops(function.body.block)


def _forward(module: ModuleOp, function: FuncOp, types: dict[str, Tensor]) -> None:
    current: dict[str, SSAValue] = {}
    unobserved: dict[str, Operation] = {}  # The latest assignment, until something else may have read it.
    for op in list(function.body.ops):
        if op.name not in (READ, ASSIGN):
            if names := callees(op):
                inner = reachable(module, [f for name, f in functions_of(module).items() if name in names])
                for variable in variables_of(inner).values():
                    unobserved.pop(variable.name, None)
                    if variable.assignments:
                        current.pop(variable.name, None)
        elif (name := variable_of(op.operands[0])) not in types:
            continue
        elif op.name == READ and name in current:
            op.results[0].replace_all_uses_with(current[name])
            function.body.block.erase_op(op)
        elif op.name == READ:
            current[name] = op.results[0]
            set_type(op.results[0], types[name].type)
        elif current.get(name) is op.operands[1]:
            function.body.block.erase_op(op)
        else:
            if name in unobserved:
                function.body.block.erase_op(unobserved[name])
            current[name] = op.operands[1] = _shaped(op.operands[1], types[name], op)
            unobserved[name] = op


def _shaped(value: SSAValue, held: Tensor, before: Operation) -> SSAValue:
    """A value of the wrong size then fails at run time, where it would have overrun the next read."""
    return value if value.type == held.type else inserted(before, "tf.Reshape", value, list(held.dims))
