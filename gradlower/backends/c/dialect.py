"""The `nest` dialect: structured ops, each of which is one loop nest over tensors of static shape.

`strides` and `offset` count the elements of a tensor in row-major order, whatever its shape. The element at
the index `i` of a view is then at `offset + dot(i, strides)`. A stride may be 0 or negative, and places may
repeat, as those of sliding windows do.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Dialect

from gradlower.dialects import row_named
from gradlower.dialects.attributes import AttributeSpec, Kind, choice
from gradlower.dialects.dtypes import Array, DType
from gradlower.dialects.operation import op_class
from gradlower.dialects.sizes import IllTyped, Shape, axis_index, broadcast_shapes, same_size
from gradlower.dialects.table import Effect, Row, op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.elementwise import broadcast, first_shape

# Each map computes what a `tf` primitive does, and broadcasts its operands likewise.
_NAMED_ALIKE = (
    "Neg Abs Sign Floor Ceil Round Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh "
    "Asinh Acosh Atanh Erf Erfc Sigmoid Sub Mul Div Pow Atan2 Equal Less Greater Invert Cast"
)
_MAPS = {
    **{name.lower(): name for name in _NAMED_ALIKE.split()},
    **{"add": "AddV2", "max": "Maximum", "min": "Minimum", "floor_div": "FloorDiv", "floor_mod": "FloorMod"},
    **{"not_equal": "NotEqual", "less_equal": "LessEqual", "greater_equal": "GreaterEqual"},
    **{"logical_not": "LogicalNot", "logical_and": "LogicalAnd", "logical_or": "LogicalOr"},
    **{"bit_and": "BitwiseAnd", "bit_or": "BitwiseOr", "bit_xor": "BitwiseXor"},
    **{"shift_left": "LeftShift", "shift_right": "RightShift", "select": "SelectV2"},
}
_COMBINERS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
# What a failed check means, in the order of the codes that a C function returns.
FAULTS = {
    "index": "an index or a label is out of range",
    "arithmetic": "an integer is divided by zero, or raised to a negative power",
    "assertion": "an assertion of the program does not hold",
}


def identity_of(by: str, dtype: DType) -> Array:
    """Where a reduction starts."""
    if by in ("add", "mul"):
        return np.array(by == "mul", dtype.numpy)
    limits = np.iinfo(dtype.numpy) if dtype.kind == "int" else None
    least, most = (limits.min, limits.max) if limits else (-np.inf, np.inf)
    return np.array(by == "min" if dtype.kind == "bool" else most if by == "min" else least, dtype.numpy)


def _places(sizes: Sequence[int], strides: Sequence[int], offset: Any) -> Array:
    steps = zip(np.indices(sizes, sparse=True), strides, strict=True)
    return np.broadcast_to(sum((index * stride for index, stride in steps), offset), sizes)


def _inside(x: Tensor, sizes: Shape, strides: Sequence[int], offset: int | None) -> Shape:
    """`sizes`, provided that such a view lies in `x`. An offset of None is chosen at run time."""
    reaches = [(int(size) - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
    low, high = sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0)
    count = math.prod(map(int, x.dims))
    if offset is not None and 0 not in sizes and not 0 <= offset + low <= offset + high < count:
        raise IllTyped(f"reaches outside {x}")
    return sizes


def _gathered_shape(x: Tensor, offsets: Tensor, sizes: Shape, strides: Sequence[int]) -> Shape:
    return broadcast_shapes(_inside(x, sizes, strides, None), offsets.dims)


def _updated_shape(base: Tensor, x: Tensor, strides: Sequence[int], offset: int | None = None) -> Shape:
    _inside(base, x.dims, strides, offset)
    return base.dims


def _written(base: Array, offset: Any, x: Array, strides: Sequence[int], by: str) -> Array:
    result, places = base.flatten(), _places(x.shape, strides, offset).ravel()
    if by == "set":
        result[places] = x.ravel()
    else:
        _COMBINERS[by].at(result, places, x.ravel())
    return result.reshape(base.shape)


def _reduced_shape(x: Tensor, axes: Sequence[int]) -> Shape:
    reduced = {axis_index(axis, x.rank) for axis in axes}
    return tuple(size for axis, size in enumerate(x.dims) if axis not in reduced)


def _reduce(x: Array, axes: tuple[int, ...], by: str) -> Any:
    return _COMBINERS[by].reduce(x, axes, x.dtype, initial=identity_of(by, Tensor.of(x).dtype))


def terms_of(equation: str) -> list[str]:
    """The labels of a contraction's operands and of its result, as in "ik,kj->ij"."""
    return equation.replace("->", ",").split(",")


def _contracted_shape(a: Tensor, b: Tensor, equation: str) -> Shape:
    *terms, result = terms_of(equation)
    sizes: dict[str, Any] = {}
    for operand, term in zip((a, b), terms, strict=True):
        for label, size in zip(term, operand.dims, strict=True):
            sizes[label] = same_size(sizes.get(label, size), size)
    if any(len(set(term)) != len(term) for term in (*terms, result)) or not set(result) <= sizes.keys():
        raise IllTyped(f"cannot contract by '{equation}'")
    return tuple(sizes[label] for label in result)


def _require(holds: Array, fault: str = "assertion") -> None:
    if not holds.all():
        raise ValueError(FAULTS[fault])


def _check(x: Array, holds: Array, fault: str) -> Array:
    _require(holds, fault)
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, holds.shape))


def _nest(name: str, *definition: Any, **options: Any) -> Row:
    return replace(op(name, *definition, **options)[0], name=f"nest.{name}", hints=frozenset())


def _like(name: str, primitive: str, *families: str) -> Row:
    return replace(row_named(f"tf.{primitive}"), name=f"nest.{name}", families=frozenset(families))


_STRIDED: dict[str, Any] = {"sizes": Kind.INTS, "strides": Kind.INTS}
_OFFSET = AttributeSpec(Kind.INT, 0, quiet=True)
_WRITE: dict[str, Any] = {"strides": Kind.INTS, "by": choice("set", *_COMBINERS)}
_FAULT = choice(*FAULTS, required=True)

_TABLE = [
    *(_like(name, primitive, "map") for name, primitive in _MAPS.items()),
    # Gives x, and makes the call fail unless `holds`.
    _nest("check", "x, holds:bool -> T", broadcast, _check, families="map", fault=_FAULT),
    _nest("require", "holds:bool ->", None, _require, effect=Effect.WRITE),
    _nest("iota", "-> i32", lambda size: (size,), lambda size: np.arange(size), size=Kind.INT),
    # Room that updates are about to fill.
    _nest("empty", "-> dtype", lambda sizes: sizes, lambda sizes: np.zeros(sizes), sizes=Kind.INTS),
    _like("bitcast", "Bitcast"),
    _nest(
        "view",
        "x -> T",
        _inside,
        lambda x, sizes, strides, offset: x.ravel()[_places(sizes, strides, offset)],
        offset=_OFFSET,
        **_STRIDED,
    ),
    # A view whose offsets, which broadcast to its sizes, are computed. They must have been checked.
    _nest(
        "gather",
        "x, offsets:i32 -> T",
        _gathered_shape,
        lambda x, offsets, sizes, strides: x.ravel()[_places(sizes, strides, offsets)],
        **_STRIDED,
    ),
    # `base`, with the elements of x written in order to a view of it, or combined with what is there.
    _nest(
        "update",
        "base, x -> T",
        _updated_shape,
        lambda base, x, strides, offset, by: _written(base, offset, x, strides, by),
        offset=_OFFSET,
        **_WRITE,
    ),
    _nest(
        "scatter",
        "base, offsets:i32, x -> T",
        lambda base, offsets, x, strides: _updated_shape(base, x, strides),
        _written,
        **_WRITE,
    ),
    _nest("reduce", "x -> T", _reduced_shape, _reduce, axes=Kind.INTS, by=choice(*_COMBINERS)),
    _nest(
        "scan",
        "x -> T",
        first_shape,
        lambda x, axis, by: _COMBINERS[by].accumulate(x, axis, x.dtype),
        axis=Kind.INT,
        by=choice(*_COMBINERS),
    ),
    _nest(
        "contract",
        "a, b -> T",
        _contracted_shape,
        lambda a, b, equation: np.einsum(equation, a, b),
        equation=Kind.STRING,
    ),
]
ROWS = {row.name: row for row in _TABLE}


def dialect() -> Dialect:
    return Dialect("nest", [op_class(row) for row in ROWS.values()], [])
