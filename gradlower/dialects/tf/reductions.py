"""Ops that combine the elements along some axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradlower.dialects.dtypes import FLOAT, I32, I64, NUMBER, REAL, Array
from gradlower.dialects.sizes import IllTyped, Shape, Size, axis_index, same_shape
from gradlower.dialects.table import Row, op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.layout import with_size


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


def _arg_extreme(name: str, find: Callable[[Array, int], Any], loser: float) -> list[Row]:
    def kernel(x: Array, axis: Array) -> Any:
        return find(np.where(np.isnan(x), loser, x) if x.dtype.kind == "f" else x, axis.item())

    return op(name, "x, axis:int -> output_type", _reduced_shape, kernel, output_type=I64)


def _scan(name: str, combine: np.ufunc) -> list[Row]:
    def shape(x: Tensor, axis: Tensor) -> Shape:
        axis_index(axis.integer if axis.constant is not None else 0, x.rank)
        return x.dims

    def kernel(x: Array, axis: Array, exclusive: bool, reverse: bool) -> Any:
        forwards = np.moveaxis(x, axis.item(), 0)[:: -1 if reverse else 1]
        if exclusive:
            forwards = np.concatenate([np.full_like(forwards[:1], combine.identity), forwards[:-1]])
        return np.moveaxis(combine.accumulate(forwards)[:: -1 if reverse else 1], 0, axis.item())

    return op(name, "x, axis:int -> T", shape, kernel, takes=NUMBER, exclusive=False, reverse=False)


def _top_k_shapes(x: Tensor, k: Tensor) -> list[Shape]:
    (count,) = k.sizes
    if isinstance(size := x.dims[-1], int) and isinstance(count, int) and count > size:
        raise IllTyped(f"cannot take the {count} largest of {size} elements")
    return [with_size(x.dims, -1, count)] * 2


def _top_k(x: Array, k: Array) -> Any:
    """Of equal elements, the first comes first."""
    rising_from_the_end = np.argsort(x[..., ::-1], kind="stable")
    indices = x.shape[-1] - 1 - rising_from_the_end[..., ::-1][..., : k.item()]
    return np.take_along_axis(x, indices, -1), indices


def _in_top_k_shape(scores: Tensor, labels: Tensor, k: Tensor) -> Shape:
    if scores.rank != 2:
        raise IllTyped(f"the scores must be a matrix, not {scores}")
    return same_shape(scores.dims[:1], labels.dims)


TABLE = [
    _reduction("Sum", np.add, NUMBER),
    _reduction("Prod", np.multiply, NUMBER),
    _reduction("Max", np.maximum, REAL, lambda x: _extreme(x, largest=False)),
    _reduction("Min", np.minimum, REAL, lambda x: _extreme(x, largest=True)),
    _reduction("All", np.logical_and, frozenset({"bool"})),
    _reduction("Any", np.logical_or, frozenset({"bool"})),
    _reduction("Mean", None, NUMBER),
    _arg_extreme("ArgMax", np.argmax, -np.inf),
    _arg_extreme("ArgMin", np.argmin, np.inf),
    _scan("Cumsum", np.add),
    _scan("Cumprod", np.multiply),
    op("L2Loss", "x -> T", lambda x: (), takes=FLOAT),
    op("TopKV2", "x, k:int -> T, index_type", _top_k_shapes, _top_k, takes=REAL, sorted=True, index_type=I32),
    op("InTopKV2", "scores, labels:int, k:int -> bool", _in_top_k_shape, takes=FLOAT),
]
