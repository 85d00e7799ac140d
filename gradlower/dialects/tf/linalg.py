"""Matrix products."""

from typing import Any

import numpy as np

from gradlower.dialects.dtypes import NUMBER, Array
from gradlower.dialects.sizes import IllTyped, Shape, Size, broadcast_shapes, same_size
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.activations import require_rank


def _product_shape(x: Tensor, y: Tensor, adj_x: bool, adj_y: bool) -> Shape:
    if min(x.rank, y.rank) < 2:
        raise IllTyped("needs operands of rank 2 or more")
    rows, inner_x = x.dims[:-3:-1] if adj_x else x.dims[-2:]
    inner_y, columns = y.dims[:-3:-1] if adj_y else y.dims[-2:]
    same_size(inner_x, inner_y)
    return (*broadcast_shapes(x.dims[:-2], y.dims[:-2]), rows, columns)


def _matrix_product_shape(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Shape:
    left, right = (
        Tensor(x.dtype, (Size.fresh(), Size.fresh()) if x.shape is None else require_rank(x, 2, name))
        for name, x in (("a", a), ("b", b))
    )
    return _product_shape(left, right, transpose_a, transpose_b)


def _product(x: Array, y: Array, adj_x: bool, adj_y: bool) -> Any:
    return np.matmul(x.mT.conj() if adj_x else x, y.mT.conj() if adj_y else y)


TABLE = [
    op("BatchMatMulV2", "x, y -> T", _product_shape, _product, takes=NUMBER, adj_x=False, adj_y=False),
    op("BatchMatMul BatchMatMulV3", "x, y -> T", _product_shape, takes=NUMBER, adj_x=False, adj_y=False),
    op("MatMul", "a, b -> T", _matrix_product_shape, takes=NUMBER, transpose_a=False, transpose_b=False),
]
