"""Ops that run other functions."""

from typing import Any

from gradlower.dialects.attributes import AttributeSpec, Kind
from gradlower.dialects.dtypes import Array
from gradlower.dialects.table import Effect, op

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


TABLE = [
    op(
        "PartitionedCall StatefulPartitionedCall LegacyCall",
        "*arguments:any -> *",
        None,
        _call,
        effect=Effect.WRITE,
        families="call",
        f=Kind.FUNCTION,
    ),
    op(
        "If StatelessIf",
        "condition:any, *arguments:any -> *",
        None,
        _if,
        effect=Effect.WRITE,
        families="control",
        then_branch=Kind.FUNCTION,
        else_branch=Kind.FUNCTION,
        is_stateless=_FLAG,
    ),
    op(
        "Case StatelessCase",
        "index:i32, *arguments:any -> *",
        None,
        _case,
        effect=Effect.WRITE,
        families="control",
        branches=Kind.RAW,
        is_stateless=_FLAG,
    ),
    op(
        "While StatelessWhile",
        "*values:any -> *",
        None,
        _while,
        effect=Effect.WRITE,
        families="control",
        cond=Kind.FUNCTION,
        body=Kind.FUNCTION,
        is_stateless=_FLAG,
        shape_invariant=_FLAG,
    ),
    op("ToBool", "x:any -> bool", lambda x: ()),
]
