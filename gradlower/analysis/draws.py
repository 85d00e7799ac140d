"""Which results and variables of a function depend on certain ops, such as those that draw random numbers."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.variables import variable_of
from gradlower.dialects.functions import callees, functions_of, reachable
from gradlower.dialects.operation import has_side_effects, in_family


def draws_among(ops: Iterable[Operation]) -> dict[Operation, bool]:
    """The stateful random ops, and whether each has a seed, so that its numbers can be repeated."""
    draws = (op for op in ops if in_family(op, "stream") or in_family(op, "draw"))
    return {op: bool(op.attrs.get("seed") or op.attrs.get("seed2")) for op in draws}


def dependents(
    module: ModuleOp, ops: Iterable[Operation], sources: Collection[Operation]
) -> set[SSAValue | str]:
    """The values, and the names of the variables. A loop, a branch or a call counts as one op."""
    functions = functions_of(module)
    found: set[SSAValue | str] = set()
    for op in ops:
        called = reachable(module, [functions[name] for name in names]) if (names := callees(op)) else []
        parts = [op, *(inner for function in called for inner in function.body.ops)]
        variables = {name for part in parts for x in part.operands if (name := variable_of(x))}
        if any(part in sources for part in parts) or not found.isdisjoint((*op.operands, *variables)):
            found.update(op.results, variables if any(map(has_side_effects, parts)) else ())
    return found
