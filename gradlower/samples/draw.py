"""Seeded choices for sample generators, and the program that makes a sample's one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from gradlower.analysis.facts import Facts
from gradlower.dialects.dtypes import F32, Array, DType
from gradlower.dialects.sizes import Size
from gradlower.dialects.table import Row, rounded
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import Builder

Option = TypeVar("Option")


class Draw:
    """One seed gives the same structure at every batch size and element type; only the values differ."""

    def __init__(self, seed: int, dtype: DType = F32, batch: int = 2) -> None:
        self.dtype, self.batch = dtype, batch
        self._structure = np.random.default_rng([seed, 0])
        self._values = np.random.default_rng([seed, 1])

    def integer(self, low: int, high: int) -> int:
        """An integer from `low` to `high`, both included."""
        return int(self._structure.integers(low, high + 1))

    def pick(self, *options: Option) -> Option:
        return options[self.integer(0, len(options) - 1)]

    def flag(self) -> bool:
        return self.pick(False, True)

    def shuffled(self, count: int) -> list[int]:
        return list(map(int, self._structure.permutation(count)))

    def axis(self, rank: int, first: int = 0) -> int:
        """An axis, counted from either end."""
        return self.integer(first, rank - 1) - self.pick(0, rank)

    def sizes(self, count: int, low: int = 1, high: int = 4) -> list[int]:
        return [self.integer(low, high) for _ in range(count)]

    def shape(self, fewest: int = 0, most: int = 4) -> list[int]:
        """A shape of some rank in that range, with the batch size first."""
        rank = self.integer(fewest, most)
        return [self.batch, *self.sizes(rank - 1)] if rank else []

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to `shape`."""
        return [self.pick(size, size, 1) for size in shape][self.integer(0, len(shape)) * self.flag() :]

    def floats(self, shape: Sequence[int], low: float = -2, high: float = 2) -> Array:
        real, imaginary = self._values.uniform(low, high, (2, *shape))
        return rounded(
            np.asarray(real + 1j * imaginary if self.dtype.kind == "complex" else real), self.dtype
        )

    def nonzero(self, shape: Sequence[int]) -> Array:
        return rounded(
            np.asarray(self.floats(shape, 0.3, 2) * self._values.choice([-1, 1], shape)), self.dtype
        )

    def indices(self, shape: Sequence[int], limit: int) -> Array:
        return np.asarray(self._values.integers(0, limit, shape, np.int32))

    def bools(self, shape: Sequence[int]) -> Array:
        return self.indices(shape, 2).astype(bool)


@dataclass(frozen=True)
class ShapeOf:
    """An operand that TensorFlow's gradients compute as `tf.Shape` of some other tensor."""

    shape: Sequence[int]


class Sample:
    """Arrays are inputs of the program. Numbers and lists are constants, typed as in a rule."""

    def __init__(self, *operands: Any, **attributes: Any) -> None:
        self.operands, self.attributes = operands, attributes

    @property
    def inputs(self) -> list[Array]:
        given = (np.zeros(x.shape, np.float32) if isinstance(x, ShapeOf) else x for x in self.operands)
        return [x for x in given if isinstance(x, np.ndarray)]

    def program(self, row: Row, other_batch: Sample | None = None) -> ModuleOp:
        """A function that makes this call. Sizes that differ in `other_batch` are unknown."""
        types = []
        for array, other in zip(self.inputs, (other_batch or self).inputs, strict=True):
            shape = tuple(
                a if a == b else Size.fresh() for a, b in zip(array.shape, other.shape, strict=True)
            )
            types.append(Tensor(Tensor.of(array).dtype, shape).type)
        function = FuncOp("main", (types, []))
        builder, arguments = Builder(Facts(), None), iter(function.args)
        operands = [
            builder.op("tf.Shape", next(arguments))
            if isinstance(x, ShapeOf)
            else next(arguments)
            if isinstance(x, np.ndarray)
            else x
            for x in self.operands
        ]
        results = builder.emit(row, operands, self.attributes)
        function.body.block.add_ops([*builder.ops, ReturnOp(*results)])
        function.update_function_type()
        return ModuleOp([function])


Generator: TypeAlias = Callable[[Draw], Sample]
