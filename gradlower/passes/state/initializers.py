"""The functions that run once, before the first signature, and give the variables their values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.analysis.variables import variables_of
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import callees, functions_of, reachable
from gradlower.dialects.locations import at_op
from gradlower.dialects.state import (
    CALL_ONCE,
    assign_op,
    assignment,
    call_once,
    constant_op,
    distinct,
    new_function,
)
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError


def _calls_once(entries: Sequence[FuncOp]) -> list[Operation]:
    return [op for entry in entries for op in entry.body.ops if op.name == CALL_ONCE]


def initializers_of(module: ModuleOp, entries: Sequence[FuncOp]) -> list[FuncOp]:
    functions = functions_of(module)
    return list(dict.fromkeys(functions[name] for op in _calls_once(entries) for name in callees(op)))


def _prepend(function: FuncOp, ops: Sequence[Operation]) -> None:
    assert function.body.block.first_op
    function.body.block.insert_ops_before(ops, function.body.block.first_op)


def _first_initializer(module: ModuleOp, entries: Sequence[FuncOp]) -> FuncOp:
    if not initializers_of(module, entries):
        name = distinct([*functions_of(module), "initialize"])[-1]
        module.body.block.add_op(new_function(name, []))
        for entry in entries:
            _prepend(entry, [call_once(name)])
    return initializers_of(module, entries)[0]


def add_variable(module: ModuleOp, entries: Sequence[FuncOp], name: str, value: Array) -> None:
    """Gives the variable `name` its initial value."""
    _prepend(_first_initializer(module, entries), assignment(name, Tensor.of(value)))


def give_zeros(module: ModuleOp, entries: Sequence[FuncOp]) -> None:
    """No variable starts without a value, since a runtime need not notice a read before an assignment."""
    initialized = variables_of(initializers_of(module, entries))
    initializer = None
    for name, variable in variables_of(reachable(module, entries)).items():
        if variable.escapes or not variable.reads or (name in initialized and initialized[name].assignments):
            continue
        if not variable.assignments:
            message = f"the variable '{name}' is read but never has a value; assign it, or use --weights-io"
            raise LoweringError(at_op(variable.reads[0], message))
        held, handle = variable.held, variable.new_handle()
        zeros = constant_op(Tensor.of(np.zeros(tuple(map(int, held.dims)), held.dtype.numpy)))
        ops = [handle, zeros, assign_op(handle.results[0], zeros.results[0])]
        initializer = initializer or _first_initializer(module, entries)
        _prepend(initializer, ops)


def call_initializers_first(module: ModuleOp, entries: Sequence[FuncOp]) -> None:
    """Any signature may be the first to run. An initializer with nothing left to do goes."""
    needed = []
    for initializer in initializers_of(module, entries):
        if initializer.body.block.first_op is initializer.body.block.last_op:
            module.body.block.erase_op(initializer)
        else:
            needed.append(initializer.sym_name.data)
    for op in _calls_once(entries):
        op.detach()
    for entry in entries:
        _prepend(entry, [call_once(name) for name in needed])
