"""The layers of an inference file: its builtins that have weights."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from gradlower.backends.tflite.schema.quantization import Quantization, reals_of
from gradlower.backends.tflite.schema.records import TENSOR_NAME
from gradlower.dialects.dtypes import Array
from gradlower.dialects.operation import TableOp, in_family
from gradlower.dialects.state import distinct
from gradlower.dialects.tensor import Tensor
from gradlower.training.names import layer_names, scope_of

RESHAPES = ("tfl.reshape", "tfl.squeeze", "tfl.expand_dims")


class Form(NamedTuple):
    """Which operands of a builtin are weights."""

    kind: str
    kernel: int
    bias: int | None = None
    order: tuple[int, ...] | None = None  # The transposition that gives the kernel Keras's layout.
    channels: int = -1  # The kernel's axis of output channels, in the file.


FORMS = {
    "tfl.fully_connected": [Form("dense", 1, 2, (1, 0), 0)],
    "tfl.batch_matmul": [Form("dense", 1), Form("dense", 0)],
    "tfl.conv_2d": [Form("convolution", 1, 2, (1, 2, 3, 0), 0)],
    "tfl.conv_3d": [Form("convolution", 1, 2)],
    "tfl.depthwise_conv_2d": [Form("depthwise", 1, 2)],
    "tfl.transpose_conv": [Form("transposed", 1, 3, (1, 2, 0, 3), 0)],
    "tfl.conv_3d_transpose": [Form("transposed", 1, 3, None, 3)],
    "tfl.gather": [Form("embedding", 0)],
    "tfl.gather_nd": [Form("embedding", 0)],
    "tfl.embedding_lookup": [Form("embedding", 1)],
    "tfl.mul": [Form("scale", 1), Form("scale", 0)],
    "tfl.div": [Form("scale", 1)],
    "tfl.prelu": [Form("scale", 1)],
    "tfl.add": [Form("bias", 1), Form("bias", 0)],
    "tfl.sub": [Form("bias", 1), Form("bias", 0)],
}
ELEMENTWISE_KINDS = ("scale", "bias")
_MASKING = 1e4  # A bias this large hides a score from a softmax.
_PREPROCESSING = re.compile(r"(normalization|rescaling)(_\d+)?")  # Keras's layers that never train.
# The first half of a separable convolution has no bias, but the converter gives it one.
_SEPARABLE_HALF = re.compile(r"/separable_conv[12]d(_\d+)?/depthwise\d*$")


@dataclass(eq=False)
class Weight:
    uses: list[tuple[TableOp, int]]  # Each op that takes it, and as which operand.
    stored: Array  # In the file's layout.
    is_bias: bool = False
    order: tuple[int, ...] | None = None
    shape: tuple[int, ...] | None = None  # After that transposition, if a reshape follows.
    name: str = ""
    is_fresh: bool = False  # Whether `stored` has replaced what the file holds.

    @property
    def value(self) -> Array:
        """In Keras's layout, which the variable has."""
        turned = self.stored.transpose(self.order) if self.order else self.stored
        return turned.reshape(self.shape or turned.shape)

    def as_stored(self, value: Array) -> Array:
        return value.transpose(np.argsort(self.order)) if self.order else value.reshape(self.stored.shape)


@dataclass(eq=False)
class Layer:
    form: Form
    kernel: Weight  # For a scale or a bias, its one weight.
    scope: tuple[str, ...]  # Its path in the model that was exported, if the file says.
    biases: list[Weight] = field(default_factory=list)
    name: str = ""

    @property
    def kind(self) -> str:
        return self.form.kind

    @property
    def ops(self) -> list[TableOp]:
        return [op for op, _ in self.kernel.uses]

    @property
    def weights(self) -> list[Weight]:
        return [self.kernel, *self.biases]


def layers_among(ops: Sequence[Operation]) -> list[Layer]:
    """In the order of their first ops."""
    layers: list[Layer] = []
    taken = set[Operation]()  # The ADDs that hold an earlier op's bias.
    for op in ops:
        if op in taken or not isinstance(op, TableOp) or not (found := _weighted(op)):
            continue
        form, stored = found
        scope = scope_of(form.kind, _tensor_names(op, form))
        if form.kind in ELEMENTWISE_KINDS and scope and _PREPROCESSING.fullmatch(scope[-1]):
            continue
        layer = Layer(form, _kernel(op, form, stored), scope)
        if tied := _tied_to(layer, layers):
            layer, weight = tied
            weight.uses.append((op, form.kernel))
        else:
            layers.append(layer)
        if bias := _bias_of(op, form, stored):
            taken.add(bias.uses[0][0])
            _add_bias(layer, bias)
    _give_names(layers)
    return layers


def _give_names(layers: Sequence[Layer]) -> None:
    for layer, name in zip(layers, layer_names([(x.kind, x.scope) for x in layers]), strict=True):
        role = "embeddings" if layer.kind == "embedding" else "kernel"
        layer.name = name
        layer.kernel.name = name if layer.kind in ELEMENTWISE_KINDS else f"{name}/{role}"
    weights = [weight for layer in layers for weight in layer.weights]
    names = [x.name or f"{layer.name}/bias" for layer in layers for x in layer.weights]
    for weight, name in zip(weights, distinct(names), strict=True):
        weight.name = name


def only_user(value: SSAValue) -> TableOp | None:
    users = [use.operation for use in value.uses if use.operation.name != "tfl.shape"]
    return users[0] if len(users) == 1 and isinstance(users[0], TableOp) else None


def _weighted(op: TableOp) -> tuple[Form, Array] | None:
    if all(in_family(x.owner, "literal") for x in op.operands):
        return None
    for form in FORMS.get(op.name, ()):
        kernel = reals_of(op.operands[form.kernel]) if form.kernel < len(op.operands) else None
        if kernel is None or (form.order and kernel.ndim != len(form.order)):
            continue
        if op.name == "tfl.batch_matmul" and op.attrs["adj_y"] and form.kernel == 1 and kernel.ndim == 2:
            form = form._replace(order=(1, 0), channels=0)
        if form.kind in ELEMENTWISE_KINDS and not _could_train(kernel, op):
            continue
        return form, kernel
    return None


def _could_train(constant: Array, op: TableOp) -> bool:
    """Tells a scale or a bias from a formula's number, which may come broadcast, and from a mask."""
    if op.name == "tfl.prelu":
        return True
    is_number = constant.size == 1 or (constant.ndim > 1 and _is_splat(constant) and constant.any())
    return not is_number and bool(constant.min() > -_MASKING)


def _is_splat(array: Array) -> bool:
    return bool((array == array.flat[:1]).all())


def _tied_to(new: Layer, layers: Sequence[Layer]) -> tuple[Layer, Weight] | None:
    """The earlier weight that is this op's too. A converter keeps no trace of that but equal values.

    Different layers that still hold their initial values are equal as well: one number throughout, or the
    zeros and ones of an LSTM's bias, which only the unrolled steps of one LSTM share.
    """
    stored = new.kernel.stored
    if _is_splat(stored):
        return None
    for layer in layers:
        for weight in layer.weights if new.kind == "bias" else [layer.kernel]:
            if _are_equal(weight.stored, stored):
                is_beside = layer.scope[:-1] == new.scope[:-1] and layer.ops[0].parent is new.ops[0].parent
                if is_beside or not np.isin(stored, (0, 1)).all():
                    return layer, weight
    return None


def _are_equal(first: Array, second: Array) -> bool:
    is_alike = first.shape == second.shape and np.array_equal(first.flat[:4], second.flat[:4])
    return is_alike and np.array_equal(first, second)


def _kernel(op: TableOp, form: Form, stored: Array) -> Weight:
    weight = Weight([(op, form.kernel)], stored, form.kind == "bias", form.order)
    if form.kind == "depthwise":
        channels = (Tensor.of_type(op.operands[0].type).shape or (None,))[-1]
        multiplier = (
            stored.shape[3] // channels if isinstance(channels, int) else op.attrs["depth_multiplier"]
        )
        weight.shape = (*stored.shape[1:3], stored.shape[3] // max(multiplier, 1), max(multiplier, 1))
    return weight


def _bias_of(op: TableOp, form: Form, kernel: Array) -> Weight | None:
    """The op's own. Where that is absent or zero, the converter may have left the bias in an ADD."""
    if form.kind in (*ELEMENTWISE_KINDS, "embedding"):
        return None
    own = None
    if form.bias is not None and form.bias < len(op.operands):
        stored = reals_of(op.operands[form.bias])
        own = None if stored is None else Weight([(op, form.bias)], stored, is_bias=True)
    if own and not own.stored.any() and any(map(_SEPARABLE_HALF.search, _tensor_names(op, form))):
        return None
    if (own and own.stored.any()) or op.attrs.get("fused_activation_function", "NONE") != "NONE":
        return own
    user = only_user(op.results[0])
    while user and user.name in (*RESHAPES, "tfl.batch_to_space_nd"):  # That ends a dilated convolution.
        user = only_user(user.results[0])
    for index, operand in enumerate(user.operands if user and user.name == "tfl.add" else ()):
        stored = reals_of(operand)
        if user and stored is not None and stored.ndim and stored.size == kernel.shape[form.channels]:
            return Weight([(user, index)], stored, is_bias=True)
    return own


def _add_bias(layer: Layer, bias: Weight) -> None:
    """Ops that share a kernel share their bias too, if it is the same but for their rounding of it."""
    for known in layer.biases:
        uses = (*known.uses, *bias.uses)
        steps = [how.scale.max() for op, index in uses if (how := Quantization.of(op.operands[index]))]
        is_alike = known.stored.shape == bias.stored.shape
        if is_alike and np.allclose(known.stored, bias.stored, 0, max(steps, default=0)):
            known.uses += bias.uses
            return
    layer.biases.append(bias)


def _tensor_names(op: TableOp, form: Form) -> Iterator[str]:
    """The kernel's name is the surer one, as the result's lists every op that was fused."""
    makers = [op.operands[form.kernel].owner, op]
    for maker in reversed(makers) if form.kind in ELEMENTWISE_KINDS else makers:
        if isinstance(maker, Operation) and isinstance(name := maker.attributes.get(TENSOR_NAME), StringAttr):
            yield name.data
