"""What is known about a tensor at compile time, and how that maps to and from an MLIR type."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, TensorType, UnrankedTensorType
from xdsl.ir import Attribute

from gradlower.dialects.dtypes import ABSENT, BOOL, Array, DType, dtype_of_attribute, dtype_of_numpy
from gradlower.dialects.sizes import (
    Dim,
    IllTyped,
    Shape,
    Size,
    Symbol,
    Unknown,
    product,
    same_shape,
    symbols_in,
)
from gradlower.dialects.tf_type import HandleType

MAX_RANK = 32
SMALL_CONSTANT_BYTES = 256
_canonical: WeakValueDictionary[Hashable, Tensor] = WeakValueDictionary()
_INTERNING = Lock()


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    dtype: DType
    shape: Shape | None = None
    # A constant, or an object array for shape arithmetic: ints, Sizes, and None where nothing is known.
    value: Array | None = None
    # What a resource or a variant contains.
    holds: Tensor | None = None

    def __repr__(self) -> str:
        return str(self.type)

    @staticmethod
    def of(array: Array) -> Tensor:
        dtype = dtype_of_numpy(array.dtype)
        if dtype is None:
            raise IllTyped(f"there are no tensors of {array.dtype}")
        return Tensor(dtype, array.shape, array)

    @staticmethod
    def of_sizes(sizes: Any, dtype: DType) -> Tensor:
        """An integer tensor whose elements may be unknown sizes."""
        array = np.array(sizes, object)
        is_constant = not any(size is None or isinstance(size, Size) for size in array.flat)
        return Tensor(dtype, array.shape, array.astype(dtype.numpy) if is_constant else array)

    @staticmethod
    def of_type(type: Attribute, least_size: int = 0) -> Tensor:
        """A type without unknown sizes keeps its answer: hashing it for a cache would cost as much."""
        if (tensor := getattr(type, "_tensor", None)) is None:
            tensor = Tensor._declared_by(type, least_size)
            if not tensor.symbols:
                object.__setattr__(type, "_tensor", tensor := tensor.canonical or tensor)
        return tensor

    @staticmethod
    def _declared_by(type: Attribute, least_size: int) -> Tensor:
        if not isinstance(type, TensorType | UnrankedTensorType):
            return (
                Tensor(ABSENT) if type == ABSENT.attribute else Tensor(dtype_of_attribute(ArrayAttr([type])))
            )
        element, holds, shape = type.element_type, None, None
        if isinstance(element, HandleType) and len(element.subtypes) == 1:
            holds = Tensor.of_type(element.subtypes.data[0])
        if isinstance(type, TensorType):
            shape = tuple(Size.fresh(least_size) if n == DYNAMIC_INDEX else n for n in type.get_shape())
        return Tensor(dtype_of_attribute(element), shape, holds=holds)

    @cached_property
    def canonical(self) -> Tensor | None:
        """One object for all tensors of which the same is known, to key caches. Large constants have none."""
        if self.value is None:
            shape = self.shape and tuple(n if type(n) is Size else int(n) for n in self.shape)
            holds = self.holds and self.holds.canonical
            if self.holds and not holds:
                return None
            return _interned((self.dtype, shape, holds), Tensor(self.dtype, shape, holds=holds))
        if self.value.nbytes > SMALL_CONSTANT_BYTES:
            return None
        if self.content:
            return _small_constant(*self.content)
        key = self.dtype, self.value.shape, tuple(self.value.flat)
        return _interned(key, Tensor(self.dtype, self.value.shape, self.value.copy()))

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """The unknown sizes that this description depends on."""
        elements = self.value.flat if self.value is not None and self.constant is None else ()
        own = symbols_in((*(self.shape or ()), *elements))
        return own | self.holds.symbols if self.holds else own

    @cached_property
    def content(self) -> tuple[DType, tuple[int, ...], bytes] | None:
        """Equal for equal small constants, and None for any other tensor."""
        if (constant := self.constant) is None or constant.nbytes > SMALL_CONSTANT_BYTES:
            return None
        return self.dtype, constant.shape, constant.tobytes()

    @cached_property
    def type(self) -> Attribute:
        shape = self.shape and tuple(DYNAMIC_INDEX if isinstance(n, Size) else n for n in self.shape)
        return _mlir_type(self.dtype, shape, self.holds.type if self.holds else None)

    @property
    def dims(self) -> Shape:
        if self.shape is None:
            raise Unknown("a tensor's rank is not known")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and Size not in map(type, self.shape)

    @property
    def constant(self) -> Array | None:
        return None if self.value is None or self.value.dtype.hasobject else self.value

    @property
    def is_known(self) -> bool:
        """Whether this is a constant, or consists of numbers and tracked sizes."""
        return self.value is not None and (
            self.constant is not None or None not in self.value.ravel().tolist()
        )

    @property
    def number(self) -> Dim | None:
        """The one integer, truth value or tracked size that this is known to be."""
        if self.value is None or self.value.size != 1 or self.dtype.kind not in ("int", "bool"):
            return None
        number: Dim | None = self.value.item()
        return number

    @property
    def array(self) -> Array:
        if (constant := self.constant) is None:
            raise Unknown("a tensor that must be a constant is computed at run time")
        return constant

    @property
    def ints(self) -> list[int]:
        """The elements of a constant, flattened."""
        return list(map(int, self.array.flat))

    @property
    def integer(self) -> int:
        if len(ints := self.ints) != 1:
            raise IllTyped(f"expected one number, not {ints}")
        return ints[0]

    @property
    def sizes(self) -> list[Dim]:
        """The elements of a shape operand, flattened, with a new Size for each one that is not known."""
        if self.value is not None:
            return [Size.fresh() if size is None else size for size in self.value.ravel().tolist()]
        if not self.is_static or (count := int(product(self.dims))) > MAX_RANK * 2:
            raise Unknown("a shape's length is not known")
        return [Size.fresh() for _ in range(count)]

    def dims_of_rank(self, rank: int, name: str) -> Shape:
        """The sizes of an operand whose rank the op fixes, even if its type does not say so."""
        if self.shape is not None and self.rank != rank:
            raise IllTyped(f"'{name}' must have rank {rank}, not {self.rank}")
        return self.shape or tuple(Size.fresh() for _ in range(rank))

    def merged(self, other: Tensor) -> Tensor:
        """All that two descriptions of one tensor say. Where they agree, this very object."""
        if self.dtype is not other.dtype:
            raise IllTyped(f"element types {self.dtype} and {other.dtype} must be equal")
        shape, holds = self.shape, self.holds or other.holds
        if other.shape is not None and other.shape != shape:
            shape = other.shape if shape is None else same_shape(shape, other.shape)
        if self.holds and other.holds:
            holds = self.holds.merged(other.holds)
        if shape == self.shape and holds is self.holds:
            return self
        return Tensor(self.dtype, shape, self.value, holds)


def canonical_forms(tensors: Iterable[Tensor]) -> tuple[Tensor, ...] | None:
    """None unless each has one."""
    forms: tuple[Any, ...] = tuple([tensor.canonical for tensor in tensors])
    return None if None in forms else forms


def has_new_symbols(results: Iterable[Tensor], given: Iterable[Tensor]) -> bool:
    """Whether `results` have an unknown size of their own. Reusing them would then equate two sizes."""
    found = [tensor.symbols for tensor in results if tensor.symbols]
    return bool(found and frozenset().union(*found).difference(*(tensor.symbols for tensor in given)))


def copied_bytes(array: Array) -> bytes:
    """New zeros take no memory until they are written, and an optimiser's slots start as zeros."""
    is_zero = array.flags.c_contiguous and not array.reshape(-1).view(np.uint8).any()
    return bytes(array.nbytes) if is_zero else array.tobytes()


def constant_of_bytes(dtype: DType, shape: tuple[int, ...], content: bytes) -> Tensor:
    """Equal small constants are one object, so that what was inferred from one holds for the next."""
    read = _small_constant if len(content) <= SMALL_CONSTANT_BYTES else _constant
    return read(dtype, shape, content)


def _constant(dtype: DType, shape: tuple[int, ...], content: bytes) -> Tensor:
    try:
        flat = np.frombuffer(content, np.uint8) != 0 if dtype is BOOL else np.frombuffer(content, dtype.numpy)
        return Tensor(dtype, shape, flat.reshape(shape))
    except ValueError:
        raise IllTyped(f"has {len(content)} bytes, which do not fill {Tensor(dtype, shape)}") from None


@lru_cache(maxsize=4096)
def _small_constant(dtype: DType, shape: tuple[int, ...], content: bytes) -> Tensor:
    return _interned((dtype, shape, content), _constant(dtype, shape, content))


def _interned(key: Hashable, tensor: Tensor) -> Tensor:
    """The one living tensor with this key, so that identity never depends on what a cache has evicted."""
    with _INTERNING:
        return _canonical.setdefault(key, tensor)


@lru_cache(maxsize=4096)
def _mlir_type(dtype: DType, shape: tuple[int, ...] | None, holds: Attribute | None) -> Attribute:
    if dtype is ABSENT:
        return dtype.attribute
    if isinstance(dtype.attribute, ArrayAttr):  # Not a tensor at all: `of_type` wrapped it.
        return dtype.attribute.data[0]  # type: ignore[no-any-return]
    element = dtype.attribute if holds is None else type(dtype.attribute)(ArrayAttr([holds]))  # type: ignore[call-arg]
    return UnrankedTensorType(element) if shape is None else TensorType(element, shape)
