"""Resource variables. At run time a handle is a 0-d object array that holds the variable's name."""

from typing import Any

import numpy as np

from gradlower.dialects.dtypes import Array, DType
from gradlower.dialects.sizes import Shape
from gradlower.dialects.table import Effect, op
from gradlower.dialects.tensor import Tensor


def _held(handle: Tensor, dtype: DType) -> Shape | None:
    return handle.holds.merged(Tensor(dtype)).shape if handle.holds else None


def _read(handle: Array, machine: Any) -> Any:
    if handle.item() not in machine.variables:
        raise ValueError(f"the variable '{handle.item()}' is read before it has a value")
    return machine.variables[handle.item()]


def _assign(handle: Array, value: Array, machine: Any) -> None:
    machine.variables[handle.item()] = value


def _handle(container: str, shared_name: str) -> Array:
    return np.array(f"{container}/{shared_name}" if container else shared_name, object)


TABLE = [
    op("VarHandleOp", "-> resource", lambda: (), _handle, container="", shared_name=""),
    op("ReadVariableOp", "handle:resource -> dtype", _held, _read, effect=Effect.READ),
    op("AssignVariableOp", "handle:resource, value:any ->", None, _assign, effect=Effect.WRITE),
]
