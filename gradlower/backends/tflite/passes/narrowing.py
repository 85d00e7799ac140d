"""For a target without 64-bit arithmetic: counters, labels and indices become i32, and wrap at 2^31."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.dtypes import I32, I64
from gradlower.dialects.functions import returned
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, set_type
from gradlower.dialects.state import SCRATCH, assign_op, constant_op, handle_op, placed, read_op
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError
from gradlower.passes.compilation import Compilation
from gradlower.rules.builder import Builder, inserted
from gradlower.rules.driver import Stage, rewrite
from gradlower.rules.library import Rules


def narrow_integers(compilation: Compilation) -> None:
    """Computes i64 as i32. The entries' inputs and outputs keep their types, and must have static shapes."""
    entries = compilation.entries
    compilation.facts.clear()
    for entry in entries:
        if any(_is_wide(x) and not Tensor.of_type(x.type).is_static for x in returned(entry)):
            rewrite(entry, Stage(Rules(), simplifies=True, refines_signature=True), compilation.settings)
    for function in compilation.functions:
        *ops, returning = function.body.ops
        wide_outputs = [index for index, value in enumerate(returning.operands) if _is_wide(value)]
        for op in ops:
            if op.name == "tf.Bitcast" and any(map(_is_wide, (*op.operands, *op.results))):
                message = "i64 has only 32 bits on this target, so 'tf.Bitcast' cannot take or give it"
                raise LoweringError(at_op(op, f"{message}; use i32"))
        for op in ops:
            _narrow_results(op)
        for argument in function.args:
            if function not in entries:
                set_type(argument, _narrowed(Tensor.of_type(argument.type)).type)
            elif _is_wide(argument) and (uses := list(argument.uses)):
                assert function.body.block.first_op
                low = _low_words(argument, function.body.block.first_op)
                for use in uses:
                    use.operation.operands[use.index] = low
        for index in wide_outputs if function in entries else ():
            returning.operands[index] = _with_high_words(returning.operands[index], returning)
        function.update_function_type()


def _is_wide(value: SSAValue) -> bool:
    return Tensor.of_type(value.type).dtype is I64


def _narrowed(tensor: Tensor) -> Tensor:
    holds = tensor.holds and _narrowed(tensor.holds)
    return Tensor(I32 if tensor.dtype is I64 else tensor.dtype, tensor.shape, holds=holds)


def _narrow_results(op: Operation) -> None:
    if not isinstance(op, TableOp):
        return
    if op.name == "tf.Where":  # It has no narrow form. Whether the target takes it is decided later.
        assert op.next_op
        uses, indices = list(op.results[0].uses), inserted(op.next_op, "tf.Cast", op.results[0], DstT=I32)
        for use in uses:
            use.operation.operands[use.index] = indices
        return
    if op.name == "tf.Const" and _is_wide(op.results[0]):
        wide = op.attrs["value"].array
        if (lost := wide[wide.astype(np.int32) != wide]).size:
            message = f"this target computes with 32-bit integers, which cannot hold {lost[0]}"
            raise LoweringError(at_op(op, f"{message}; use smaller numbers"))
        op.properties["value"] = constant_op(Tensor.of(wide.astype(np.int32))).properties["value"]
    for result in op.results:
        if (narrow := _narrowed(tensor := Tensor.of_type(result.type)).type) != tensor.type:
            set_type(result, narrow)


def _reinterpreted(value: SSAValue, as_type: Tensor, before: Operation) -> SSAValue:
    """There is no cast from or to i64 either, but a variable hands its bytes to a read of any type."""
    handle = placed(handle_op(f"{SCRATCH}words_{math.prod(as_type.dims)}_{as_type.dtype}", None), before)
    assert before.parent
    before.parent.insert_op_before(assign_op(handle, value), before)
    return placed(read_op(handle, as_type), before)


def _low_words(wide: SSAValue, before: Operation) -> SSAValue:
    tensor, builder = Tensor.of_type(wide.type), Builder(Facts(), before.location)
    words = _reinterpreted(wide, Tensor(I32, (math.prod(tensor.dims), 2)), before)
    low = builder.op("tf.Reshape", builder.op("tf.Slice", words, [0, 0], [-1, 1]), list(tensor.dims))
    builder.insert_before(before, [low])
    return low


def _with_high_words(narrow: SSAValue, before: Operation) -> SSAValue:
    builder = Builder(Facts(), before.location)
    low = builder.op("tf.Reshape", narrow, [-1, 1])
    high = builder.op("tf.Neg", builder.op("tf.Cast", builder.op("tf.Less", low, 0), DstT=I32))
    words = builder.op("tf.ConcatV2", low, high, 1)
    builder.insert_before(before, [words])
    if not (tensor := Tensor.of_type(narrow.type)).is_static:
        raise LoweringError(at_op(before, f"an i64 result needs a known shape on this target, not {tensor}"))
    return _reinterpreted(words, replace(tensor, dtype=I64), before)
