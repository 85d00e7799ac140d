"""Element types, under one name for MLIR, NumPy and the rule language."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from gradlower.dialects.tf_type import HandleType, ResourceType, StringType, VariantType

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """There is one instance for each element type, so `is` compares them."""

    name: str
    kind: str  # "float", "complex", "int", "bool", "handle" or "opaque"
    attribute: Attribute
    numpy_name: str = "object"

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of IR reaches the Tensors that its types keep, and must not make a second instance."""
        return dtype_of_attribute, (self.attribute,)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is BF16:
            import_module("ml_dtypes")  # Teaches NumPy the name; too slow to import for every program.
        return np.dtype(self.numpy_name)

    @property
    def is_numeric(self) -> bool:
        return self.numpy_name != "object"


def _integer(width: int, unsigned: bool = False) -> DType:
    sign = builtin.Signedness.UNSIGNED if unsigned else builtin.Signedness.SIGNLESS
    name, numpy_name = ("u", "uint") if unsigned else ("i", "int")
    return DType(f"{name}{width}", "int", builtin.IntegerType(width, sign), f"{numpy_name}{width}")


F16 = DType("f16", "float", builtin.f16, "float16")
BF16 = DType("bf16", "float", builtin.bf16, "bfloat16")
F32 = DType("f32", "float", builtin.f32, "float32")
F64 = DType("f64", "float", builtin.f64, "float64")
C64 = DType("c64", "complex", builtin.ComplexType(builtin.f32), "complex64")
C128 = DType("c128", "complex", builtin.ComplexType(builtin.f64), "complex128")
I8, I16, I32, I64 = (_integer(width) for width in (8, 16, 32, 64))
U8, U16, U32, U64 = (_integer(width, unsigned=True) for width in (8, 16, 32, 64))
BOOL = DType("bool", "bool", builtin.i1, "bool")
RESOURCE = DType("resource", "handle", ResourceType(builtin.ArrayAttr([])))
VARIANT = DType("variant", "handle", VariantType(builtin.ArrayAttr([])))
STRING = DType("string", "opaque", StringType())
ABSENT = DType("absent", "opaque", builtin.NoneType())  # An optional operand that is left out.

DTYPES = {
    dtype.name: dtype
    for dtype in (
        *(F16, BF16, F32, F64, C64, C128, I8, I16, I32, I64, U8, U16, U32, U64, BOOL),
        *(RESOURCE, VARIANT, STRING),
    )
}
_BY_ATTRIBUTE = {dtype.attribute: dtype for dtype in (*DTYPES.values(), ABSENT)}
_BY_NUMPY_NAME = {dtype.numpy_name: dtype for dtype in DTYPES.values() if dtype.is_numeric}

# The kinds of element that an op takes.
FLOAT = frozenset({"float"})
INTEGER = frozenset({"int"})
COMPLEX = frozenset({"complex"})
INEXACT = FLOAT | COMPLEX
REAL = FLOAT | INTEGER
NUMBER = INEXACT | INTEGER
ANY = NUMBER | {"bool", "handle", "opaque"}


def dtype_of_attribute(element: Attribute) -> DType:
    if isinstance(element, HandleType):
        return RESOURCE if isinstance(element, ResourceType) else VARIANT
    if (known := _BY_ATTRIBUTE.get(element)) is None:
        known = _BY_ATTRIBUTE[element] = DType(str(element), "opaque", element)
    return known


@cache
def dtype_of_numpy(dtype: np.dtype[Any]) -> DType | None:
    return _BY_NUMPY_NAME.get(dtype.name)
