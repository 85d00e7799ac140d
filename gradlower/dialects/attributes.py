"""An op's attributes: how a row declares them, and their translation to and from plain Python values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, BuiltinAttribute, Data

from gradlower.dialects.dtypes import DType, dtype_of_attribute
from gradlower.dialects.sizes import IllTyped, Size
from gradlower.dialects.tensor import SMALL_CONSTANT_BYTES, Tensor, constant_of_bytes, copied_bytes
from gradlower.dialects.tf_type import ShapeAttr

_Number = TypeVar("_Number", bound=float)


class Kind(Enum):
    BOOL = "true or false"
    INT = "an integer"
    FLOAT = "a float"
    STRING = "a string"
    INTS = "a list of integers"
    DTYPE = "an element type"
    SHAPE = "a shape"
    FUNCTION = "a function's name"
    TENSOR = "a dense tensor"
    RAW = "an attribute"


_KIND_OF_DEFAULT = {
    bool: Kind.BOOL,
    int: Kind.INT,
    float: Kind.FLOAT,
    str: Kind.STRING,
    tuple: Kind.INTS,
    DType: Kind.DTYPE,
}
REQUIRED: Any = object()


@dataclass(frozen=True)
class AttributeSpec:
    kind: Kind
    default: Any = REQUIRED
    choices: tuple[str, ...] = ()
    # MLIR leaves out what the result types already say, such as a cast's target or a split's count.
    derived: bool = False
    # Left out of the IR while it holds its default.
    quiet: bool = False
    int_width: int = 64

    @staticmethod
    def of(declared: Any) -> AttributeSpec:
        """A row gives a default, a Kind for an attribute that has none, or a whole spec."""
        if isinstance(declared, AttributeSpec):
            return declared
        if isinstance(declared, Kind):
            return AttributeSpec(declared)
        kind = _KIND_OF_DEFAULT[type(declared)]
        return AttributeSpec(kind, AttributeSpec(kind).normalized(declared))

    def normalized(self, value: Any) -> Any:
        """`value` as it reads back from the IR, in hashable form."""
        match self.kind, value:
            case (Kind.BOOL, bool()) | (Kind.DTYPE, DType()) | (Kind.TENSOR, Tensor()) | (Kind.SHAPE, None):
                return value
            case (Kind.RAW, _) | (Kind.FUNCTION, str()):
                return value
            case Kind.INT, int() | np.integer() | Size():  # An unknown size makes a rule decline.
                return _within(int(value), 2**63 - 1, "i64")
            case Kind.FLOAT, int() | float() if not isinstance(value, bool):
                return float(np.float32(_within(value, 3.4028235e38, "f32")))
            case Kind.INTS | Kind.SHAPE, list() | tuple():
                return tuple(_within(int(item), 2**63 - 1, "i64") for item in value)
            case Kind.STRING, str() if not self.choices or value in self.choices:
                return value
        raise IllTyped(f"must be {self.expectation}, not {value!r}")

    @property
    def expectation(self) -> str:
        return " or ".join(f'"{choice}"' for choice in self.choices) or self.kind.value

    def decode(self, attribute: Attribute) -> Any:
        match self.kind, attribute:
            case Kind.RAW, _:
                return attribute
            case Kind.BOOL, builtin.IntegerAttr():
                return bool(attribute.value.data)
            case Kind.BOOL, builtin.UnitAttr():
                return True
            case Kind.INT | Kind.FLOAT, builtin.IntegerAttr(type=builtin.i1):  # xDSL holds `true` as -1.
                pass
            case Kind.INT | Kind.FLOAT, builtin.IntegerAttr(value=number) | builtin.FloatAttr(value=number):
                return self.normalized(number.data)
            case Kind.STRING | Kind.FUNCTION | Kind.SHAPE, Data(data=content):
                return self.normalized(content)
            case Kind.FUNCTION, builtin.SymbolRefAttr():
                return attribute.root_reference.data
            case Kind.INTS, builtin.ArrayAttr():
                return tuple(AttributeSpec(Kind.INT).decode(item) for item in attribute.data)
            case Kind.INTS, builtin.DenseArrayBase():
                return tuple(map(AttributeSpec(Kind.INT).normalized, attribute.get_values()))
            case Kind.DTYPE, _:
                return dtype_of_attribute(attribute)
            case Kind.TENSOR, builtin.DenseIntOrFPElementsAttr():
                return decode_dense(attribute)
            case Kind.TENSOR, OpaqueElements():
                return Tensor.of_type(attribute.type)
        raise IllTyped(f"must be {self.expectation}")

    def encode(self, value: Any) -> Attribute:
        if self.kind is Kind.TENSOR:
            return encode_dense(value)
        return value if self.kind is Kind.RAW else _encode(self.kind, value, self.int_width)


def _within(number: _Number, largest: float, type_name: str) -> _Number:
    if (number > largest or number < -largest - 1) and abs(number) != math.inf:
        raise IllTyped(f"is kept as {type_name}, which cannot hold {number}")
    return number


def choice(*choices: str, required: bool = False) -> AttributeSpec:
    """One of some strings; the first is the default."""
    return AttributeSpec(Kind.STRING, REQUIRED if required else choices[0], choices)


@lru_cache(maxsize=4096)
def _encode(kind: Kind, value: Any, int_width: int) -> Attribute:
    match kind:
        case Kind.BOOL:
            return builtin.BoolAttr.from_bool(value)
        case Kind.INT:
            return builtin.IntegerAttr(value, int_width)
        case Kind.FLOAT:
            return builtin.FloatAttr(value, builtin.f32)
        case Kind.INTS:
            return builtin.ArrayAttr([builtin.IntegerAttr(item, int_width) for item in value])
        case Kind.DTYPE:
            return value.attribute  # type: ignore[no-any-return]
        case Kind.SHAPE:
            return ShapeAttr(value)
        case Kind.FUNCTION:
            return builtin.SymbolRefAttr(value)
        case _:
            return builtin.StringAttr(value)


@dataclass(frozen=True)
class OpaqueElements(Data[str], BuiltinAttribute):
    """A `dense<...>` of strings or other elements that gradlower carries as text and never reads."""

    name = "gradlower.opaque_elements"
    type: Attribute

    def print_builtin(self, printer: Any) -> None:
        printer.print_string(f"dense<{self.data}> : ")
        printer.print_attribute(self.type)

    @classmethod
    def parse_parameter(cls, parser: Any) -> str:
        raise NotImplementedError("read as part of a dense literal")

    def print_parameter(self, printer: Any) -> None:
        self.print_builtin(printer)


def decode_dense(attribute: builtin.DenseIntOrFPElementsAttr[Any]) -> Tensor:
    dtype = dtype_of_attribute(attribute.get_element_type())
    if not dtype.is_numeric:
        return Tensor(dtype, attribute.get_shape())
    return constant_of_bytes(dtype, attribute.get_shape(), attribute.data.data)


def encode_dense(constant: Tensor) -> Attribute:
    is_small = constant.array.nbytes <= SMALL_CONSTANT_BYTES
    return (_small_dense if is_small else _dense)(constant)


def _dense(constant: Tensor) -> Attribute:
    array = constant.array
    whole = array.base
    while isinstance(whole, np.ndarray):
        whole = whole.base
    # Weights that came from bytes keep them, in place of a copy.
    is_view = isinstance(whole, bytes) and len(whole) == array.nbytes and array.flags.c_contiguous
    content = whole if is_view else copied_bytes(array)
    return builtin.DenseIntOrFPElementsAttr(constant.type, builtin.BytesAttr(content))  # type: ignore[arg-type]


_small_dense = lru_cache(maxsize=4096)(_dense)
