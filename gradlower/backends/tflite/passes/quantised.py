"""The quantised ops of a source file, which no rule infers or rewrites."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.analysis.facts import Facts
from gradlower.backends.tflite.passes.dequantizing import (
    compute_in_float,
    constant_before,
    is_quantised,
    on_nearest_level,
)
from gradlower.dialects.functions import returned, terminator
from gradlower.dialects.operation import TableOp, set_type
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation, Options
from gradlower.passes.raising import raise_ops
from gradlower.rules.driver import erase


def infer_quantised_shapes(compilation: Compilation) -> None:
    """Carries fixed input sizes through quantised ops."""
    for function in compilation.entries:
        ops = list(filter(is_quantised, function.body.ops))
        is_fixed = all(Tensor.of_type(x.type).is_static for x in function.args)
        if is_fixed and not all(Tensor.of_type(x.type).is_static for op in ops for x in op.results):
            values = [x for op in ops for x in op.results]
            for value, twin in zip(values, _inferred_in_float(function), strict=True):
                set_type(value, Tensor(Tensor.of_type(value.type).dtype, twin.shape).type)
            function.update_function_type()
        for op in (op for op in ops if op.name == "tfl.shape"):
            if (measured := Tensor.of_type(op.operands[0].type)).is_static:
                sizes = np.array(measured.dims, Tensor.of_type(op.results[0].type).dtype.numpy)
                op.results[0].replace_all_uses_with(constant_before(op, sizes))
                erase(op)
        if ops:
            raise_ops(compilation.module, compilation.options)


def _inferred_in_float(function: FuncOp) -> list[Tensor]:
    """The results of the quantised ops, in a copy of the function that computes in float."""
    returning = terminator(twin := located_copy(function))
    returning.operands = [x for op in twin.body.ops if is_quantised(op) for x in op.results]
    compute_in_float(list(twin.body.ops), lambda quantize: quantize.operands[0])
    for op in twin.body.ops:
        if is_quantised(op):  # Only the conversions are left, and they keep a shape.
            if op.name == "tfl.dequantize":
                shape = Tensor.of_type(op.operands[0].type).shape
                set_type(op.results[0], Tensor(Tensor.of_type(op.results[0].type).dtype, shape).type)
            else:
                returning.operands = [op.operands[0] if x is op.results[0] else x for x in returning.operands]
    raise_ops(ModuleOp([twin]), Options())
    return [Tensor.of_type(x.type) for x in returned(twin)]


def located_copy(function: FuncOp) -> FuncOp:
    twin = function.clone()
    for copy, op in zip(twin.walk(), function.walk(), strict=True):
        copy.location = op.location
    return twin


def dequantize_illegal_ops(compilation: Compilation) -> None:
    """Computes in float each quantised op for which the target has no kernel."""
    for function in compilation.functions:
        facts, ops = Facts(), [op for op in function.body.ops if isinstance(op, TableOp)]
        for op in (op for op in ops if "constant" in op.row.families):
            facts.infer(op)
        if illegal := [op for op in ops if is_quantised(op) and compilation.target.why_illegal(op, facts)]:
            compute_in_float(illegal, on_nearest_level)
            raise_ops(compilation.module, compilation.options)
