"""`--classes`: a new size and fresh weights for the last layer."""

from __future__ import annotations

import math

import numpy as np
from xdsl.ir import Operation, SSAValue

from gradlower.backends.tflite.passes.dequantizing import constant_before
from gradlower.dialects.functions import terminator
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, in_family, op_name, set_type
from gradlower.dialects.sizes import Size
from gradlower.dialects.state import placed
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError, note
from gradlower.training.layers import RESHAPES, Layer, Weight
from gradlower.training.rows import POINTWISE, WINDOWS
from gradlower.training.source import Source

_REDUCTIONS = ("tfl.mean", "tfl.sum", "tfl.reduce_max")


def give_classes(source: Source, layer: Layer, classes: int) -> None:
    """Retypes all that follows the layer. Its operands keep their old size until its weights replace them."""
    op, form = layer.ops[0], layer.form
    is_product = form.kind in ("dense", "convolution", "transposed") and form.kernel == 1
    if not is_product or layer.ops != [source.loops.outer(op)]:
        what = "runs more than once" if is_product else f"is of the kind '{layer.kind}'"
        message = f"--classes needs a dense or convolutional last layer of its own, and '{layer.name}' {what}"
        raise InputError(at_op(op, message))
    shape = list(layer.kernel.stored.shape)
    old, shape[form.channels] = shape[form.channels], classes
    # Keras's own start: Glorot's uniform draw for the kernel, and zeros for the bias.
    taps = math.prod(layer.kernel.value.shape[:-2])
    limit = math.sqrt(6 / (math.prod(shape) / classes + taps * classes))
    layer.kernel.stored = np.random.default_rng(0).uniform(-limit, limit, shape).astype(np.float32)
    if not layer.biases and form.bias is not None and form.bias < len(op.operands):
        layer.biases.append(Weight([(op, form.bias)], np.zeros(old), True, name=f"{layer.name}/bias"))
    for bias in layer.biases:
        bias.stored = np.zeros(classes, np.float32)
    for weight in layer.weights:
        weight.is_fresh = True
    own = {user for weight in layer.weights for user, _ in weight.uses}
    resized = set[SSAValue]()
    for user in list(source.entry.body.ops):
        if user is not terminator(source.entry) and (user in own or resized.intersection(user.operands)):
            _resize(user, old, classes, resized, is_own=user in own)
    source.entry.update_function_type()
    if form.bias is not None and form.bias < len(op.operands) and layer.biases[0].uses[0][0] is not op:
        op.operands[form.bias] = constant_before(op, np.zeros(classes, np.float32))


def _resize(op: Operation, old: int, new: int, resized: set[SSAValue], is_own: bool) -> None:
    if op.name == "tfl.shape":
        return
    result = Tensor.of_type(op.results[0].type)
    last = result.shape[-1] if result.shape else None
    sizes = [-1 if isinstance(size, Size) else size for size in (result.shape or ())[:-1]]
    has_classes_last = last == old or (isinstance(last, Size) and old == 1)
    is_sized = op.name in ("tfl.reshape", "tfl.transpose_conv", "tfl.conv_3d_transpose")
    if not has_classes_last or not (is_own or _keeps_classes(op, resized)) or is_sized * sizes.count(-1) > 1:
        message = f"--classes cannot give this '{op_name(op)}' after the last layer a new size"
        raise InputError(at_op(op, message, [note("export the model with the number of classes you need")]))
    if op.name == "tfl.reshape":
        op.operands = [op.operands[0], constant_before(op, np.array([*sizes, new], np.int32))]
    elif is_sized:
        op.operands[0] = _last_replaced(op, new)
    set_type(op.results[0], Tensor(result.dtype, (*result.dims[:-1], new)).type)
    resized.add(op.results[0])


def _keeps_classes(op: Operation, resized: set[SSAValue]) -> bool:
    """Whether an op works for any size of the last axis."""
    if op.name in POINTWISE:
        return all(x in resized or Tensor.of_type(x.type).shape in ((), (1,)) for x in op.operands)
    if op.name in _REDUCTIONS and in_family(axes := op.operands[1].owner, "constant"):
        rank = Tensor.of_type(op.operands[0].type).rank
        return rank - 1 not in [axis % rank for axis in axes.attrs["value"].ints]
    return op.name in (*RESHAPES, "tfl.softmax", "tfl.log_softmax", *WINDOWS)


def _last_replaced(op: Operation, size: int) -> SSAValue:
    """The shape operand of a transposed convolution: a constant, or a PACK if the batch size is open."""
    maker = op.operands[0].owner
    if in_family(maker, "constant"):
        return constant_before(op, np.array([*maker.attrs["value"].ints[:-1], size], np.int32))
    if not isinstance(maker, TableOp) or maker.name != "tfl.pack":
        raise InputError(at_op(op, "--classes cannot change the shape that this op is given"))
    twin = maker.clone()
    twin.operands[len(twin.operands) - 1] = constant_before(op, np.array(size, np.int32))
    return placed(twin, op)
