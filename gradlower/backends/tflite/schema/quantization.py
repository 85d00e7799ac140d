"""Quantised tensors: the real numbers that their levels stand for, and back."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from xdsl.dialects.builtin import DictionaryAttr, StringAttr, TensorType
from xdsl.ir import Attribute, SSAValue

from gradlower.backends.tflite.schema import dialect as tfl
from gradlower.backends.tflite.schema.records import from_attribute, to_attribute
from gradlower.dialects.dtypes import I8, I16, I32, I64, U8, Array, DType, dtype_of_attribute
from gradlower.dialects.operation import TableOp
from gradlower.dialects.tensor import Tensor

_INTEGERS = {"INT4": I8, "INT8": I8, "UINT8": U8, "INT16": I16, "INT32": I32, "INT64": I64}


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = (level - zero_point) * scale, with one such pair in all or one for each index along `axis`."""

    element: str  # As the schema's TensorType names it.
    scale: Array
    zero_point: Array
    axis: int = 0

    @staticmethod
    def of(value: SSAValue) -> Quantization | None:
        """None also for what only a kernel understands: sparse tensors, its state and custom schemes."""
        stored = getattr(value.type, "element_type", None)
        if not isinstance(stored, tfl.StoredType) or stored.fields.data.keys() != {"quantization"}:
            return None
        table = from_attribute(stored.fields.data["quantization"])
        if table.details or table.scale is None or stored.element.data not in _INTEGERS:
            return None
        zero_point = np.zeros(1, np.int64) if table.zeroPoint is None else table.zeroPoint
        # Old converters give a depthwise convolution's bias the axis of its filter.
        shape = value.type.get_shape() if isinstance(value.type, TensorType) else ()
        axis = table.quantizedDimension if len(shape) > 1 else 0
        is_per_axis = 0 <= axis < len(shape) and shape[axis] == table.scale.size
        if (table.scale.size > 1 and not is_per_axis) or zero_point.size not in (1, table.scale.size):
            return None
        return Quantization(stored.element.data, table.scale, zero_point, axis)

    @property
    def integers(self) -> DType:
        """The plain type that holds the levels."""
        return _INTEGERS[self.element]

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest level."""
        info = np.iinfo(self.integers.numpy)
        return (-8, 7) if self.element == "INT4" else (int(info.min), int(info.max))

    @property
    def range(self) -> tuple[float, float]:
        """The real numbers at those levels, of a tensor with one scale."""
        low, high = (self.scale.item() * (level - self.zero_point.item()) for level in self.limits)
        return low, high

    @property
    def dtype(self) -> DType:
        zero_point = np.broadcast_to(self.zero_point, self.scale.shape).astype(np.int64)
        table = schema.QuantizationParametersT(
            scale=self.scale.astype(np.float32), zeroPoint=zero_point, quantizedDimension=self.axis
        )
        fields = DictionaryAttr({"quantization": to_attribute(table)})
        return dtype_of_attribute(tfl.StoredType(StringAttr(self.element), fields))

    def reals(self, levels: Array) -> Array:
        scale, zero_point = self._aligned(levels.ndim)
        return np.asarray((levels - zero_point) * scale, np.float32)

    def levels(self, reals: Array) -> Array:
        scale, zero_point = self._aligned(reals.ndim)
        unclipped = np.round(reals.astype(np.float64) / np.where(scale, scale, 1)) + zero_point
        return np.asarray(np.clip(unclipped, *self.limits), self.integers.numpy)

    def unpacked(self, content: bytes, shape: tuple[int, ...]) -> Array:
        """The levels that a buffer holds. INT4 has two in a byte, the first in its low half."""
        flat = np.frombuffer(content, self.integers.numpy)
        if self.element == "INT4":
            flat = np.stack([flat << 4 >> 4, flat >> 4], -1).ravel()
        return flat[: math.prod(shape)].reshape(shape)

    def packed(self, levels: Array) -> bytes:
        if self.element != "INT4":
            return levels.tobytes()
        pairs = np.append(levels, np.zeros(levels.size % 2, np.int8)).reshape(-1, 2)
        return bytes((pairs[:, 0] & 15 | pairs[:, 1] << 4).tobytes())

    def _aligned(self, rank: int) -> tuple[Array, Array]:
        trailing = [1] * (rank - 1 - self.axis)
        scale, zero_point = (
            x.reshape([-1, *trailing] if x.size > 1 else []) for x in (self.scale, self.zero_point)
        )
        return scale, zero_point


def reals_of(value: SSAValue) -> Array | None:
    """A constant of floats or of levels as f32, also behind DEQUANTIZE and QUANTIZE. None for any other."""
    if not isinstance(op := value.owner, TableOp):
        return None
    how = Quantization.of(value)
    if op.name in ("tfl.dequantize", "tfl.quantize") and op.operands:
        reals = reals_of(op.operands[0])
        return how.reals(how.levels(reals)) if how and reals is not None else reals
    if "constant" in op.row.families and op.attrs["value"].dtype.kind == "float":
        return np.asarray(op.attrs["value"].array, np.float32)
    if op.row is tfl.STORED and how:
        content = from_attribute(op.properties["value"])
        return how.reals(how.unpacked(content, tuple(map(int, Tensor.of_type(value.type).dims))))
    return None


def with_elements(value: SSAValue, dtype: DType) -> Attribute:
    """The type of `value`, with other elements."""
    return Tensor(dtype, Tensor.of_type(value.type).shape).type
