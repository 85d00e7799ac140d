"""Questions about a tensor."""

from __future__ import annotations

from itertools import islice
from typing import Any

from xdsl.ir import SSAValue

from gradlower.dialects import sizes
from gradlower.dialects.dtypes import DType
from gradlower.dialects.sizes import Dim, Shape
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import Builder
from gradlower.rules.calls import context_free

_SPLAT_BLOCK = 1 << 16  # The elements that are copied at a time, to be compared.


def shape(x: Tensor) -> Shape:
    """The sizes of `x`, as a list. Unknown ones can be used in arithmetic and as operands."""
    return x.dims


def rank(x: Tensor) -> int:
    """The number of axes."""
    return x.rank


def count(x: Tensor, axes: int | list[int] | None = None) -> Dim:
    """The number of elements, in all or along `axes`."""
    if axes is None:
        return sizes.product(x.dims)
    listed = [axes] if isinstance(axes, int) else axes
    return sizes.product([x.dims[axis] for axis in {sizes.axis_index(axis, x.rank) for axis in listed}])


def dtype(x: Tensor) -> DType:
    """The element type, to compare with `f32`, `i32` and so on."""
    return x.dtype


def is_float(x: Tensor) -> bool:
    """Whether the elements are real floats."""
    return x.dtype.kind == "float"


def is_complex(x: Tensor) -> bool:
    """Whether the elements are complex."""
    return x.dtype.kind == "complex"


def is_int(x: Tensor) -> bool:
    """Whether the elements are integers."""
    return x.dtype.kind == "int"


def is_ranked(x: Tensor) -> bool:
    """Whether the number of axes is known."""
    return x.shape is not None


@context_free
def is_static(builder: Builder, x: Any) -> bool:
    """Whether every size of a tensor, or every number of a list, is known."""
    if isinstance(x, SSAValue):
        return builder.facts[x].is_static
    return (
        all(is_static(builder, item) for item in x) if isinstance(x, list) else not isinstance(x, sizes.Size)
    )


def is_const(x: Tensor) -> bool:
    """Whether the value is known at compile time."""
    return x.constant is not None


def is_known(x: Tensor) -> bool:
    """Whether `x` is a constant, or a shape computed from unknown sizes."""
    return x.is_known


def is_splat(x: Tensor) -> bool:
    """Whether `x` is a constant whose elements are all the same."""
    if (constant := x.constant) is None or constant.size == 0:
        return False
    first, flat = constant.flat[0].tobytes(), constant.ravel("K")
    blocks = (flat[at : at + _SPLAT_BLOCK] for at in range(0, flat.size, _SPLAT_BLOCK))
    return all(first * block.size == block.tobytes() for block in blocks)


@context_free
def splat(builder: Builder, x: Tensor) -> SSAValue:
    """The first element of a constant, as a scalar tensor."""
    return builder.value(x.array.flat[0], x.dtype)


def value(x: Tensor) -> Any:
    """A constant as plain numbers."""
    return x.array.tolist()


def same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors are known to have one shape."""
    return x.shape is not None and x.shape == y.shape


def broadcast_shape(*shapes: list[Dim]) -> Shape:
    """The shape to which some shapes broadcast."""
    return sizes.broadcast_shapes(*shapes)


def used_once(x: SSAValue) -> bool:
    """Whether the program has one use of `x`, so that rewriting that use leaves it dead."""
    uses = (use for use in x.uses if use.operation.parent is not None)
    return len(list(islice(uses, 2))) == 1


@context_free
def constant(builder: Builder, numbers: Any, element: DType) -> SSAValue:
    """A number or a list as a tensor of the given element type."""
    return builder.value(numbers, element)


@context_free
def fast_math(builder: Builder) -> bool:
    """Whether `--fast-math` is on."""
    return builder.settings.fast_math
