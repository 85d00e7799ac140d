"""gradlower's interpreter for a program that has quantised builtins among its `tf` ops."""

from __future__ import annotations

from typing import Any

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from gradlower.backends.tflite.runner import invoke, litert
from gradlower.backends.tflite.writer import write_tflite
from gradlower.dialects.dtypes import Array
from gradlower.dialects.operation import TableOp, in_family
from gradlower.dialects.verbatim import is_verbatim
from gradlower.interpreter import Interpreter


class WithKernels(Interpreter):
    """Runs each such builtin alone on LiteRT. Two sets of kernels round differently, so the caller picks."""

    def __init__(self, resolver: OpResolverType, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._resolver, self._kernels = resolver, dict[Operation, Any]()

    def _execute(self, op: Operation, operands: list[Array]) -> list[Array]:
        if in_family(op, "stored"):  # The file of its user holds it.
            return [np.empty(0)]
        if not isinstance(op, TableOp) or not is_verbatim(op):
            return super()._execute(op, operands)
        computed = {x: array for x, array in zip(op.operands, operands, strict=True) if not _is_literal(x)}
        if op not in self._kernels:
            self._kernels[op] = litert(_file_of(op, list(computed)), self._resolver)
        return invoke(self._kernels[op], list(computed.values()))


def _is_literal(value: SSAValue) -> bool:
    return in_family(value.owner, "literal") and not value.owner.row.is_tf


def _file_of(op: Operation, inputs: list[SSAValue]) -> bytes:
    function = FuncOp("main", ([x.type for x in inputs], op.result_types))
    copies: dict[SSAValue, SSAValue] = dict(zip(inputs, function.args, strict=True))
    literals = [
        x.owner for x in dict.fromkeys(op.operands) if x not in copies and isinstance(x.owner, TableOp)
    ]
    function.body.block.add_ops([*(x.clone(copies) for x in literals), twin := op.clone(copies)])
    function.body.block.add_op(ReturnOp(*twin.results))
    return bytes(write_tflite(ModuleOp([function]), [function]))
