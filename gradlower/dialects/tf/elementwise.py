"""Ops that work on each element by itself."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from gradlower.dialects.dtypes import ANY, BF16, C64, COMPLEX, F32, FLOAT, INEXACT, NUMBER, REAL, Array, DType
from gradlower.dialects.sizes import IllTyped, Shape, broadcast_shapes, same_shape
from gradlower.dialects.table import Effect, Row, op
from gradlower.dialects.tensor import Tensor

Kernel = Callable[..., Any] | None
_BF16_MANTISSA_BITS = 7


def broadcast(*operands: Tensor) -> Shape:
    shapes = [operand.dims for operand in operands]
    return shapes[0] if shapes.count(shapes[0]) == len(shapes) else broadcast_shapes(*shapes)


def common_shape(*operands: Tensor) -> Shape | None:
    ranked = [operand.shape for operand in operands if operand.shape is not None]
    return reduce(same_shape, ranked) if ranked else None


def first_shape(x: Tensor, *others: Tensor) -> Shape | None:
    return x.shape


def unary(names: str, kernel: Kernel = None, takes: frozenset[str] = INEXACT, **attributes: Any) -> list[Row]:
    return op(names, "x -> T", common_shape, kernel, takes=takes, families="unary", **attributes)


def binary(
    names: str, kernel: Kernel = None, takes: frozenset[str] = NUMBER, families: str = ""
) -> list[Row]:
    return op(
        names, "x, y -> T", broadcast, kernel, takes=takes, families=f"binary binary_on_numbers {families}"
    )


def comparison(name: str, kernel: Kernel, takes: frozenset[str] = REAL) -> list[Row]:
    return op(name, "x, y -> bool", broadcast, kernel, takes=takes, families="binary binary_on_numbers")


def _nonzero_divisor(y: Array) -> Array:
    if y.dtype.kind in "iu" and not y.all():
        raise ZeroDivisionError("integer division by zero")
    return y


def _divide(x: Array, y: Array) -> Any:
    """Integers round towards zero."""
    return (x - np.fmod(x, _nonzero_divisor(y))) // y if x.dtype.kind in "iu" else x / y


def _floor_divide(x: Array, y: Array) -> Any:
    return np.floor(x / y) if x.dtype.kind == "f" else x // _nonzero_divisor(y)


def _truncated(x: Array, DstT: DType) -> Array:
    """`x` without the bits that a narrower float lacks, so that the cast has nothing to round."""
    if DstT is BF16 and x.dtype != np.float32:  # TensorFlow rounds these regardless.
        return x
    if x.dtype.kind == "c":
        return _complex(_truncated(x.real, DstT), _truncated(x.imag, DstT))
    if x.dtype.kind != "f" or DstT.kind not in ("float", "complex"):
        return x
    kept = _BF16_MANTISSA_BITS if DstT is BF16 else np.finfo(DstT.numpy).nmant
    lost = max(np.finfo(x.dtype).nmant - kept, 0)
    return np.where(np.isnan(x), x, (x.view(f"u{x.itemsize}") >> lost << lost).view(x.dtype))


def _cast(x: Array, DstT: DType, Truncate: bool) -> Array:
    x = _truncated(x, DstT) if Truncate else x
    return x.real if x.dtype.kind == "c" and DstT.kind != "complex" else x


def by_element(function: Callable[..., float]) -> Kernel:
    """NumPy lacks the special functions that `math` has."""
    return lambda *operands: np.vectorize(function, [np.float64])(*operands)


def _check_numerics(x: Array, message: str) -> Array:
    if not np.isfinite(x).all():
        raise FloatingPointError(f"{message}: the tensor holds {x[~np.isfinite(x)][0]}")
    return x


def _complex(real: Array, imaginary: Array) -> Array:
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), np.complex128)
    result.real, result.imag = real, imaginary
    return result


def _complex_shape(real: Tensor, imaginary: Tensor, Tout: DType) -> Shape:
    if Tout.kind != "complex":
        raise IllTyped(f"gives complex elements, not {Tout}")
    return broadcast(real, imaginary)


def _select_shape(condition: Tensor, x: Tensor, y: Tensor) -> Shape | None:
    """The condition is a scalar, or has the branches' shape, or picks whole rows."""
    shape = common_shape(x, y)
    if shape is None or not condition.shape:
        return shape
    return same_shape(shape, condition.shape + shape[1:] if condition.rank == 1 else condition.shape)


TABLE = [
    unary("Neg", np.negative, NUMBER),
    unary("Abs", np.abs, REAL),
    unary("Sign", np.sign, NUMBER),
    unary("Conj", np.conj, COMPLEX),
    unary("Floor", np.floor, FLOAT),
    unary("Ceil", np.ceil, FLOAT),
    unary("Round", np.round, REAL),
    unary("Sqrt", np.sqrt),
    unary("Rsqrt", lambda x: 1 / np.sqrt(x)),
    unary("Exp", np.exp),
    unary("Expm1", np.expm1),
    unary("Log", np.log),
    unary("Log1p", np.log1p),
    unary("Sin", np.sin),
    unary("Cos", np.cos),
    unary("Tan", np.tan),
    unary("Asin", np.arcsin),
    unary("Acos", np.arccos),
    unary("Atan", np.arctan),
    unary("Sinh", np.sinh),
    unary("Cosh", np.cosh),
    unary("Tanh", np.tanh),
    unary("Asinh", np.arcsinh),
    unary("Acosh", np.arccosh),
    unary("Atanh", np.arctanh),
    unary("Erf", by_element(math.erf), FLOAT),
    unary("Erfc", by_element(math.erfc), FLOAT),
    unary("Rint", takes=FLOAT),
    op("IsNan IsInf IsFinite", "x -> bool", common_shape, takes=FLOAT, families="unary"),
    op(
        "CheckNumerics CheckNumericsV2",
        "x -> T",
        common_shape,
        _check_numerics,
        takes=FLOAT,
        effect=Effect.WRITE,
        message="",
    ),
    op("Real", "x -> Tout", common_shape, lambda x: x.real, takes=COMPLEX, Tout=F32),
    op("Imag", "x -> Tout", common_shape, lambda x: x.imag, takes=COMPLEX, Tout=F32),
    op("ComplexAbs", "x -> Tout", common_shape, np.abs, takes=COMPLEX, Tout=F32),
    op("Angle", "x -> Tout", common_shape, takes=COMPLEX, Tout=F32),
    op("Complex", "real, imaginary -> Tout", _complex_shape, _complex, takes=FLOAT, Tout=C64),
    unary("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    unary("Square Reciprocal Inv", takes=NUMBER),
    op("LogicalNot", "x:bool -> bool", common_shape, np.logical_not, families="unary"),
    # As a T, a 16-bit float would reach the kernel as an f32, which `Truncate` treats differently.
    op("Cast", "x:U -> DstT", common_shape, _cast, families="sizes", Truncate=False),
    binary("AddV2", np.add, families="commutative sizes"),
    binary("Sub", np.subtract, families="sizes"),
    binary("Mul", np.multiply, families="commutative sizes"),
    binary("Div", _divide),
    binary("FloorDiv", _floor_divide, REAL, "sizes"),
    binary("FloorMod", lambda x, y: x % _nonzero_divisor(y), REAL),
    binary("Pow", np.power),
    binary("Maximum", np.maximum, REAL, "commutative sizes"),
    binary("Minimum", np.minimum, REAL, "commutative sizes"),
    binary("Add RealDiv SquaredDifference"),
    binary("Atan2", np.arctan2, FLOAT),
    binary("Mod TruncateMod TruncateDiv", takes=REAL),
    binary("DivNoNan MulNoNan Xdivy Xlogy Xlog1py", takes=INEXACT),
    op("ClipByValue", "x, low, high -> T", broadcast, takes=REAL),
    comparison("Equal", np.equal, ANY),
    comparison("NotEqual", np.not_equal, ANY),
    comparison("Less", np.less),
    comparison("LessEqual", np.less_equal),
    comparison("Greater", np.greater),
    comparison("GreaterEqual", np.greater_equal),
    op("LogicalAnd", "x:bool, y:bool -> bool", broadcast, np.logical_and, families="binary commutative"),
    op("LogicalOr", "x:bool, y:bool -> bool", broadcast, np.logical_or, families="binary commutative"),
    op("SelectV2", "condition:bool, x, y -> T", broadcast, np.where),
    op("Select", "condition:bool, x, y -> T", _select_shape),
    op("AddN", "*terms -> T", lambda terms: common_shape(*terms)),
]
