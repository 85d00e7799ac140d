"""Ops that run other functions."""

from typing import Any

from gradlower.dialects.attributes import Kind
from gradlower.dialects.dtypes import Array
from gradlower.dialects.table import Effect, op


def _call(arguments: list[Array], f: str, machine: Any) -> Any:
    return machine.call(f, arguments)


TABLE = [
    op(
        "PartitionedCall StatefulPartitionedCall",
        "*arguments:any -> *",
        None,
        _call,
        effect=Effect.WRITE,
        f=Kind.FUNCTION,
    ),
]
