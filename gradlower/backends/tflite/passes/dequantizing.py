"""Makes quantised builtins compute in float, so that the rules which raise builtins take them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.backends.tflite.schema import dialect as tfl
from gradlower.backends.tflite.schema.quantization import Quantization, reals_of, with_elements
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import F32, Array
from gradlower.dialects.functions import functions_of
from gradlower.dialects.operation import TableOp, create_op, set_type
from gradlower.dialects.state import placed
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.verbatim import is_verbatim, keep_verbatim
from gradlower.rules.builder import Builder
from gradlower.rules.driver import drop_dead_ops, erase
from gradlower.rules.evaluator import Evaluator
from gradlower.rules.library import builtin_function

QUANTIZE, DEQUANTIZE = "tfl.quantize", "tfl.dequantize"
# These give some of their operand's own numbers, which lie on its levels already.
_SELECTING = {
    f"tfl.{name}"
    for name in ("reshape", "squeeze", "expand_dims", "transpose", "slice", "strided_slice", "max_pool_2d")
}


def dequantize(module: ModuleOp) -> None:
    """Computes every quantised op in f32, and rounds and clamps each result to its levels as the kernel does.

    Quantised inputs and outputs become plain integers of the same width, and hold the same levels.
    """
    for function in functions_of(module).values():
        compute_in_float(list(function.body.ops), on_nearest_level)
        for op in list(function.body.ops):
            _convert_by_arithmetic(op)
        for value in (*function.args, *(x for op in function.body.ops for x in op.results)):
            if (how := Quantization.of(value)) and getattr(value.owner, "row", None) is not tfl.STORED:
                set_type(value, with_elements(value, how.integers))
        drop_dead_ops(function.body.block)
        function.update_function_type()


def compute_in_float(ops: Iterable[Operation], between: Callable[[TableOp], SSAValue]) -> None:
    """Changes those of `ops` that are quantised, in place. The values that other ops see keep their types.

    `between` gets the QUANTIZE of a result, and gives the floats that go on to the next of these ops.
    """
    floats: dict[SSAValue, SSAValue] = {}
    conversions: dict[SSAValue, TableOp] = {}

    def as_float(value: SSAValue, user: Operation) -> SSAValue:
        if value not in floats and Quantization.of(value):
            if (reals := reals_of(value)) is not None:
                floats[value] = constant_before(user, reals)
            elif value in conversions:
                floats[value] = between(conversions[value])
            else:
                floats[value] = placed(_conversion(DEQUANTIZE, value, with_elements(value, F32)), user)
        return floats.get(value, value)

    quantised = list(filter(is_quantised, ops))
    for op in quantised:
        op.operands = [as_float(x, op) for x in op.operands]
        op.attributes.clear()
        for result in op.results:
            real = op.operands[0] if op.name in (QUANTIZE, DEQUANTIZE) else result
            if Quantization.of(result):
                conversion, uses = _conversion(QUANTIZE, real, result.type), list(result.uses)
                assert op.next_op
                conversions[levels := placed(conversion, op.next_op)] = conversion
                conversion.location = op.location
                for use in (use for use in uses if use.operation is not conversion):
                    use.operation.operands[use.index] = levels
                set_type(result, with_elements(result, F32))
                if op.name in _SELECTING:
                    floats[levels] = real
            elif real is not result:
                result.replace_all_uses_with(real)
    for block in {op.parent for op in quantised if op.parent}:
        drop_dead_ops(block)


def is_quantised(op: Operation) -> bool:
    """Whether an op computes with levels, and with nothing else that only its kernel understands."""
    if not isinstance(op, TableOp) or not is_verbatim(op) or op.row.effect is not Effect.NONE:
        return False
    values = (*op.operands, *op.results)
    stored = [x for x in values if isinstance(getattr(x.type, "element_type", None), tfl.StoredType)]
    return bool(stored) and all(map(Quantization.of, stored))


def constant_before(user: Operation, array: Array) -> SSAValue:
    tensor = Tensor.of(array)
    return placed(create_op(tfl.CONSTANT, [], {"value": tensor}, [tensor.type]), user)


def on_nearest_level(quantize: TableOp) -> SSAValue:
    """The floats that DEQUANTIZE would make of a QUANTIZE's result."""
    how = Quantization.of(quantize.results[0])
    assert how
    return _formula("on_nearest_level", quantize, *_parameters(how), *how.limits)


def _conversion(name: str, value: SSAValue, type: Attribute) -> TableOp:
    keep_verbatim(op := create_op(row_named(name), [value], {}, [type]))
    return op


def _convert_by_arithmetic(op: Operation) -> None:
    if op.name == QUANTIZE and (how := Quantization.of(op.results[0])):
        result = _formula("to_levels", op, *_parameters(how), *how.limits, how.integers)
        set_type(result, op.results[0].type)  # For a DEQUANTIZE that follows.
    elif op.name == DEQUANTIZE and (how := Quantization.of(op.operands[0])):
        result = _formula("from_levels", op, *_parameters(how))
    else:
        return
    op.results[0].replace_all_uses_with(result)
    erase(op)


def _parameters(how: Quantization) -> tuple[float, int]:
    return how.scale.item(), how.zero_point.item()


def _formula(name: str, op: Operation, *numbers: Any) -> SSAValue:
    """A `fn` of patterns/tfl/quantization.rules on the op's operand."""
    builder, function, (x,) = Builder(Facts(), op.location), builtin_function(name), op.operands
    assert function
    if how := Quantization.of(x):
        builder.facts[x] = Tensor.of_type(with_elements(x, how.integers))
    result: SSAValue = Evaluator(builder).apply(function, [x, *numbers])
    builder.insert_before(op, [result])
    return result
