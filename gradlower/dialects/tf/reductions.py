"""Ops that combine the elements along some axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradlower.dialects.dtypes import I64, NUMBER, REAL, Array
from gradlower.dialects.sizes import Shape, Size, axis_index
from gradlower.dialects.table import Row, op
from gradlower.dialects.tensor import Tensor


def _reduced_shape(x: Tensor, axes: Tensor, keep_dims: bool = False) -> Shape:
    if axes.constant is None and keep_dims:
        return tuple(1 if size == 1 else Size.fresh() for size in x.dims)
    reduced = {axis_index(axis, x.rank) for axis in axes.ints}
    return tuple(
        1 if i in reduced else size for i, size in enumerate(x.dims) if keep_dims or i not in reduced
    )


def _extreme(x: Array, largest: bool) -> Any:
    if x.dtype.kind == "f":
        return np.inf if largest else -np.inf
    return np.iinfo(x.dtype).max if largest else np.iinfo(x.dtype).min


def _reduction(
    name: str, combine: np.ufunc | None, takes: frozenset[str], start: Callable[[Array], Any] | None = None
) -> list[Row]:
    def kernel(x: Array, axes: Array, keep_dims: bool) -> Any:
        assert combine
        reduced = tuple({axis_index(int(axis), x.ndim) for axis in axes.flat})
        return combine.reduce(x, reduced, keepdims=keep_dims, initial=start(x) if start else combine.identity)

    families = "reduction sizes" if name in ("Sum", "Prod") else "reduction"
    signature = "x, axes:int -> T"
    return op(
        name, signature, _reduced_shape, combine and kernel, takes=takes, families=families, keep_dims=False
    )


def _arg_extreme(name: str, find: Callable[[Array, int], Any]) -> list[Row]:
    signature = "x, axis:int -> output_type"
    return op(name, signature, _reduced_shape, lambda x, axis: find(x, axis.item()), output_type=I64)


TABLE = [
    _reduction("Sum", np.add, NUMBER),
    _reduction("Prod", np.multiply, NUMBER),
    _reduction("Max", np.maximum, REAL, lambda x: _extreme(x, largest=False)),
    _reduction("Min", np.minimum, REAL, lambda x: _extreme(x, largest=True)),
    _reduction("All", np.logical_and, frozenset({"bool"})),
    _reduction("Any", np.logical_or, frozenset({"bool"})),
    _reduction("Mean", None, NUMBER),
    _arg_extreme("ArgMax", np.argmax),
    _arg_extreme("ArgMin", np.argmin),
]
