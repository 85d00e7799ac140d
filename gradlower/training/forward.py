"""The source's function with variables in place of the weights that train, and floats from the first on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.backends.tflite.passes.dequantizing import (
    DEQUANTIZE,
    QUANTIZE,
    compute_in_float,
    constant_before,
)
from gradlower.backends.tflite.schema.quantization import Quantization, reals_of
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import F32, Array
from gradlower.dialects.functions import terminator
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.state import handle_op, placed, read_op
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import Builder, inserted
from gradlower.training.layers import FORMS, Layer, Weight
from gradlower.training.loops import Loops
from gradlower.training.ranges import RANGES, rescaling_ops
from gradlower.training.source import Source

_ACTIVATION = "fused_activation_function"


@dataclass
class Variables:
    """Initial values by name."""

    trained: dict[str, Array] = field(default_factory=dict)
    others: dict[str, Array] = field(default_factory=dict)


def adapter_names(layer: Layer) -> tuple[str, str]:
    return f"{layer.name}/lora_a", f"{layer.name}/lora_b"


def matrix_shape(layer: Layer) -> tuple[int, int]:
    """The kernel as the product of its two adapters sees it."""
    kernel = layer.kernel.value
    return math.prod(kernel.shape[:-1]), kernel.shape[-1]


def make_variable(source: Source, whole: Sequence[Weight], adapted: Sequence[Layer], rank: int) -> Variables:
    """Changes the source's function. After its outputs, it returns each tensor whose range is tracked."""
    variables, entry, loops = Variables(), source.entry, source.loops
    ops = list(entry.body.ops)
    users = {loops.outer(op) for weight in (*whole, *(x.kernel for x in adapted)) for op, _ in weight.uses}
    first = next(at for at, op in enumerate(ops) if op in users)
    if tracked := rescaling_ops(ops[first:]):
        variables.others[RANGES] = np.array([how.range for how in tracked.values()], np.float32)
        terminator(entry).operands = [*terminator(entry).operands, *(op.results[0] for op in tracked)]
    for op, how in tracked.items():
        _restore_activation(op, how)
    later = set(ops[first:])
    _compute_in_float([op for op in loops.ops if loops.outer(op) in later])
    for weight in whole:
        variables.trained[weight.name] = weight.value
        read = read_before(place := loops.outer(weight.uses[0][0]), weight.name, weight.value)
        _use(weight, _as_stored(weight, read, place), loops)
    random = np.random.default_rng(1)
    for layer in adapted:
        # As in Keras: He's uniform draw, times zeros.
        rows, columns = matrix_shape(layer)
        width = min(rank, rows, columns)  # The kernel has no higher rank.
        down = random.uniform(-1, 1, (rows, width)) * math.sqrt(6 / rows)
        initial = down.astype(np.float32), np.zeros((width, columns), np.float32)
        variables.trained |= (adapters := dict(zip(adapter_names(layer), initial, strict=True)))
        _adapt(layer, loops, *(read_before(loops.outer(layer.ops[0]), *item) for item in adapters.items()))
    source.drop_dead_ops()
    return variables


def read_before(user: Operation, name: str, like: Array) -> SSAValue:
    held = Tensor(Tensor.of(like).dtype, like.shape)
    return placed(read_op(placed(handle_op(name, held), user), held), user)


def _use(weight: Weight, stored: SSAValue, loops: Loops) -> None:
    for op, index in weight.uses:
        op.operands[index] = loops.as_seen_by(op, stored)


def _compute_in_float(ops: Sequence[Operation]) -> None:
    """For a function's last ops, with its return."""
    returning = ops[-1]
    ahead = {x.owner for x in returning.operands} - set(ops)
    compute_in_float(ops, lambda quantize: quantize.operands[0])
    for index, value in enumerate(returning.operands):
        if isinstance(op := value.owner, TableOp) and op.name == QUANTIZE and op not in ahead:
            returning.operands[index] = op.operands[0]
    for user in (op for op in ops if op.parent):
        for index, value in enumerate(user.operands):
            if getattr(value.owner, "name", "") == DEQUANTIZE and (reals := reals_of(value)) is not None:
                user.operands[index] = constant_before(user, reals)


def _restore_activation(op: TableOp, how: Quantization) -> None:
    """A converter may drop a ReLU that the result's levels imply. Logits that were all positive have none."""
    low, high = how.range
    feeds_head = any(use.operation.name in ("tfl.softmax", "tfl.logistic") for use in op.results[0].uses)
    if op.attrs.get(_ACTIVATION) == "NONE" and low == 0 and not feeds_head and op.name != "tfl.mul":
        _set_activation(op, "RELU6" if abs(high - 6) <= how.scale.item() else "RELU")


def _set_activation(op: TableOp, name: str) -> None:
    op.properties[_ACTIVATION] = op.row.attributes[_ACTIVATION].encode(name)


def _as_stored(weight: Weight, value: SSAValue, place: Operation, shape: Sequence[int] = ()) -> SSAValue:
    """From Keras's layout to the file's. The rules that raise a builtin undo that."""
    if weight.order:
        value = inserted(place, "tf.Reshape", value, list(shape)) if shape else value
        return inserted(place, "tf.Transpose", value, np.argsort(weight.order).tolist())
    wanted = tuple(shape or weight.stored.shape)
    return (
        value
        if Tensor.of_type(value.type).shape == wanted
        else inserted(place, "tf.Reshape", value, list(wanted))
    )


def _adapt(layer: Layer, loops: Loops, down: SSAValue, up: SSAValue) -> None:
    """Runs the adapters beside an op where that is possible, which never needs a kernel's worth of memory."""
    kernel, place = layer.kernel, loops.outer(layer.ops[0])
    if layer.ops == [place] and _is_linear_in_columns(layer):
        thin = [*kernel.value.shape[:-1], int(Tensor.of_type(up.type).dims[0])]
        _add_side_path(layer.ops[0], layer.form.kernel, _as_stored(kernel, down, place, thin), up)
        return
    builder = Builder(Facts(), place.location)
    change = builder.op("tf.Reshape", builder.op("tf.MatMul", down, up), list(kernel.value.shape))
    builder.insert_before(place, [merged := builder.op("tf.AddV2", change, kernel.value)])
    _use(kernel, _as_stored(kernel, merged, place), loops)


def _is_linear_in_columns(layer: Layer) -> bool:
    """Whether the last axis of the op's result is that of the kernel, and the op works for any size of it."""
    op, shape = layer.ops[0], layer.kernel.value.shape
    if Tensor.of_type(op.results[0].type).shape is None:
        return False
    if layer.kind == "convolution":
        return bool(Tensor.of_type(op.operands[0].type).dims[-1] == shape[-2])
    if op.name == "tfl.gather_nd":
        return len(shape) == 2 and Tensor.of_type(op.operands[1].type).dims[-1] == 1
    is_product = layer.kind == "dense" and layer.form.kernel == 1
    return len(shape) == 2 and (is_product or (layer.kind == "embedding" and not op.attrs.get("axis")))


def _add_side_path(op: TableOp, at: int, down: SSAValue, up: SSAValue) -> None:
    """op(x, kernel) becomes activation(op(x, kernel) + op(x, down) @ up + bias)."""
    result, bias_at = Tensor.of_type(op.results[0].type), FORMS[op.name][0].bias
    plain = {**op.attrs, _ACTIVATION: "NONE"} if _ACTIVATION in op.attrs else op.attrs
    operands, bias = list(op.operands[:bias_at]), list(op.operands[bias_at:]) if bias_at else []

    def built(
        name: str, operands: Sequence[SSAValue], like: Tensor = result, **attributes: object
    ) -> SSAValue:
        row = row_named(name)
        return placed(create_op(row, operands, row.complete(attributes), [like.type]), op)

    thin = Tensor(F32, (*result.dims[:-1], Tensor.of_type(up.type).dims[0]))
    side = built(op.name, [*operands[:at], down, *operands[at + 1 :]], thin, **plain)
    total = built("tfl.add", [built(op.name, operands, **plain), built("tfl.batch_matmul", [side, up])])
    if bias and Tensor.of_type(bias[0].type).dtype is F32:
        total = built("tfl.add", [total, *bias])
    assert isinstance(total.owner, TableOp)
    _set_activation(total.owner, op.attrs.get(_ACTIVATION, "NONE"))
    op.results[0].replace_all_uses_with(total)
