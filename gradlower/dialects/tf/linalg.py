"""Matrix products and inverses, and the bands and diagonals of matrices."""

import re
from typing import Any

import numpy as np

from gradlower.dialects.attributes import AttributeSpec, Kind
from gradlower.dialects.dtypes import FLOAT, NUMBER, Array, DType
from gradlower.dialects.sizes import Dim, IllTyped, Shape, Unknown, broadcast_shapes, same_size
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.elementwise import first_shape


def _product_shape(x: Tensor, y: Tensor, adj_x: bool, adj_y: bool) -> Shape:
    if min(x.rank, y.rank) < 2:
        raise IllTyped("needs operands of rank 2 or more")
    rows, inner_x = x.dims[:-3:-1] if adj_x else x.dims[-2:]
    inner_y, columns = y.dims[:-3:-1] if adj_y else y.dims[-2:]
    same_size(inner_x, inner_y)
    return (*broadcast_shapes(x.dims[:-2], y.dims[:-2]), rows, columns)


def _matrix_product_shape(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Shape:
    left, right = Tensor(a.dtype, a.dims_of_rank(2, "a")), Tensor(b.dtype, b.dims_of_rank(2, "b"))
    return _product_shape(left, right, transpose_a, transpose_b)


def _product(x: Array, y: Array, adj_x: bool, adj_y: bool) -> Any:
    return np.matmul(x.mT.conj() if adj_x else x, y.mT.conj() if adj_y else y)


def _square_matrices(x: Tensor) -> Shape:
    size = same_size(x.dims[-2], x.dims[-1])
    return (*x.dims[:-2], size, size)


def _inverse(x: Array, adjoint: bool) -> Array:
    return np.linalg.inv(x.swapaxes(-1, -2) if adjoint else x)


def einsum_labels(equation: str, ranks: list[int]) -> list[list[str]]:
    """A label for each axis of each operand, then of the result. An ellipsis's axes count back to "-1"."""
    terms = re.split(",|->", equation.replace(" ", ""))
    if equation.count("->") != 1 or len(terms) != len(ranks) + 1 or "," in equation.partition("->")[2]:
        raise IllTyped(f"the equation '{equation}' must have a term for each operand, then '->' and one more")
    spare = [rank - len(term.replace("...", "")) for rank, term in zip(ranks, terms, strict=False)]
    labels = []
    for term, count in zip(terms, [*spare, max(spare)], strict=True):
        before, ellipsis, after = term.partition("...")
        if count < 0 or (count and not ellipsis) or "." in before + after:
            raise IllTyped(f"the equation '{equation}' does not fit operands of ranks {ranks}")
        labels.append([*before, *map(str, range(-count, 0)), *after])
    if unbound := set(labels[-1]).difference(*labels[:-1]):
        raise IllTyped(f"in the equation '{equation}', no operand has the axis '{min(unbound)}'")
    return labels


def _einsum_shape(operands: list[Tensor], equation: str) -> Shape:
    *inputs, output = einsum_labels(equation, [x.rank for x in operands])
    sizes: dict[str, Dim] = {}
    for labels, x in zip(inputs, operands, strict=True):
        for label, size in zip(labels, x.dims, strict=True):
            other = sizes.get(label, size)
            broadcasts = label.startswith("-")
            sizes[label] = broadcast_shapes([other], [size])[0] if broadcasts else same_size(other, size)
    return tuple(sizes[label] for label in output)


def _diagonal_matrix_shape(diagonal: Tensor, k: Tensor, rows: Tensor, columns: Tensor, fill: Tensor) -> Shape:
    """A size of -1 is the least that holds the diagonal; if both are, the matrix is square."""
    offset, (height,), (width,) = _one_diagonal(k), rows.sizes, columns.sizes
    least = diagonal.dims[-1] + max(-offset, 0), diagonal.dims[-1] + max(offset, 0)
    if height == width == -1:
        height = width = diagonal.dims[-1] + abs(offset)
    return (*diagonal.dims[:-1], least[0] if height == -1 else height, least[1] if width == -1 else width)


def _diagonal_shape(x: Tensor, k: Tensor, fill: Tensor) -> Shape:
    offset = _one_diagonal(k)
    rows, columns = x.dims[-2] + min(offset, 0), x.dims[-1] - max(offset, 0)
    return (*x.dims[:-2], rows if rows == columns else min(int(rows), int(columns)))


def _one_diagonal(k: Tensor) -> int:
    if len(set(k.ints)) != 1:
        raise Unknown("'k' names a band of several diagonals")
    return k.ints[0]


def _typed_product(x: Tensor, y: Tensor, adj_x: bool, adj_y: bool, Tout: DType | None) -> Tensor:
    is_ranked = None not in (x.shape, y.shape)
    return Tensor(Tout or x.dtype, tuple(_product_shape(x, y, adj_x, adj_y)) if is_ranked else None)


_LIKE_X = AttributeSpec(Kind.DTYPE, None)

TABLE = [
    op("BatchMatMulV2", "x, y -> T", _product_shape, _product, takes=NUMBER, adj_x=False, adj_y=False),
    op("BatchMatMul", "x, y -> T", _product_shape, takes=NUMBER, adj_x=False, adj_y=False),
    op(
        "BatchMatMulV3",
        "x, y:U -> Tout",
        _typed_product,
        takes=NUMBER,
        adj_x=False,
        adj_y=False,
        Tout=_LIKE_X,
    ),
    op("MatMul", "a, b -> T", _matrix_product_shape, takes=NUMBER, transpose_a=False, transpose_b=False),
    op("Einsum", "*operands -> T", _einsum_shape, takes=NUMBER, equation=Kind.STRING),
    op("MatrixInverse", "x -> T", _square_matrices, _inverse, takes=FLOAT, adjoint=False),
    op("MatrixBandPart", "x, below:int, above:int -> T", first_shape),
    op(
        "MatrixDiagV3",
        "diagonal, offsets:int, rows:int, columns:int, fill -> T",
        _diagonal_matrix_shape,
        align="RIGHT_LEFT",
    ),
    op("MatrixDiagPartV3", "x, offsets:int, fill -> T", _diagonal_shape, align="RIGHT_LEFT"),
    op("MatrixSetDiagV3", "x, diagonal, offsets:int -> T", first_shape, align="RIGHT_LEFT"),
]
