"""Ops that run other functions."""

from typing import Any

from gradlower.dialects.attributes import AttributeSpec, Kind
from gradlower.dialects.dtypes import Array
from gradlower.dialects.table import Effect, Row, op

_FLAG = AttributeSpec(Kind.BOOL, False, quiet=True)


def _call(arguments: list[Array], f: str, machine: Any) -> Any:
    return machine.call(f, arguments)


def _is_true(condition: Array) -> bool:
    """A scalar counts by its value, and any other tensor by whether it has elements."""
    return bool(condition) if condition.ndim == 0 else condition.size > 0


def _if(condition: Array, arguments: list[Array], then_branch: str, else_branch: str, machine: Any) -> Any:
    return machine.call(then_branch if _is_true(condition) else else_branch, arguments)


def _case(index: Array, arguments: list[Array], branches: Any, machine: Any) -> Any:
    names = [branch.root_reference.data for branch in branches.data]
    return machine.call(names[index.item() if 0 <= index.item() < len(names) else -1], arguments)


def _while(values: list[Array], cond: str, body: str, machine: Any) -> Any:
    while machine.call(cond, values)[0].item():
        values = machine.call(body, values)
    return values


def _runner(names: str, operands: str, kernel: Any, family: str, **attributes: Any) -> list[Row]:
    """The ops may do whatever their functions do, and only their declared types describe their results."""
    return op(names, f"{operands} -> *", None, kernel, effect=Effect.WRITE, families=family, **attributes)


_CALLS = "PartitionedCall StatefulPartitionedCall LegacyCall"
_IF = {"then_branch": Kind.FUNCTION, "else_branch": Kind.FUNCTION, "is_stateless": _FLAG}
_CASE = {"branches": Kind.RAW, "is_stateless": _FLAG}
_WHILE = {"cond": Kind.FUNCTION, "body": Kind.FUNCTION, "is_stateless": _FLAG, "shape_invariant": _FLAG}

TABLE = [
    _runner(_CALLS, "*arguments:any", _call, "call", f=Kind.FUNCTION),
    _runner("If StatelessIf", "condition:any, *arguments:any", _if, "control", **_IF),
    _runner("Case StatelessCase", "index:i32, *arguments:any", _case, "control", **_CASE),
    _runner("While StatelessWhile", "*values:any", _while, "control", **_WHILE),
    op("ToBool", "x:any -> bool", lambda x: ()),
]
