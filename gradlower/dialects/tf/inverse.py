"""The inverse of a matrix."""

import numpy as np

from gradlower.dialects.dtypes import FLOAT, Array
from gradlower.dialects.sizes import Shape, same_size
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor


def _square_matrices(x: Tensor) -> Shape:
    size = same_size(x.dims[-2], x.dims[-1])
    return (*x.dims[:-2], size, size)


def _inverse(x: Array, adjoint: bool) -> Array:
    return np.linalg.inv(x.swapaxes(-1, -2) if adjoint else x)


TABLE = [op("MatrixInverse", "x -> T", _square_matrices, _inverse, takes=FLOAT, adjoint=False)]
