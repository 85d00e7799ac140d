"""Which results and variables of a function depend on stateful random ops."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.variables import variable_of
from gradlower.dialects.functions import callees, functions_of, reachable
from gradlower.dialects.operation import has_side_effects, in_family


def drawn_by(module: ModuleOp, ops: Iterable[Operation]) -> set[SSAValue | str]:
    """The values, and the names of the variables. A loop, a branch or a call counts as one op."""
    functions = functions_of(module)
    drawn: set[SSAValue | str] = set()
    for op in ops:
        called = reachable(module, [functions[name] for name in callees(op)])
        parts = [op, *(inner for function in called for inner in function.body.ops)]
        variables = {name for part in parts for x in part.operands if (name := variable_of(x))}
        is_draw = any(in_family(part, "stream") or in_family(part, "draw") for part in parts)
        if is_draw or not drawn.isdisjoint((*op.operands, *variables)):
            drawn.update(op.results, variables if any(map(has_side_effects, parts)) else ())
    return drawn
