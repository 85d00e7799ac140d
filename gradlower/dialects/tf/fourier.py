"""Discrete Fourier transforms along the last axis."""

import numpy as np

from gradlower.dialects.dtypes import C64, C128, COMPLEX, F32, F64, FLOAT, Array, DType
from gradlower.dialects.sizes import Dim, IllTyped, Shape, Size
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor


def _length(fft_length: Tensor) -> Dim:
    if len(sizes := fft_length.sizes) != 1 or sizes == [0]:
        raise IllTyped(f"'fft_length' must be one positive number, not {sizes}")
    return sizes[0]


def _bins(length: Dim) -> Dim:
    return length // 2 + 1 if isinstance(length, int) else Size.fresh()


def _with_last_size(x: Tensor, needed: Dim, size: Dim) -> Shape:
    """The kernels crop a longer operand. Padding a shorter one is left to `tf.signal`."""
    if isinstance(given := x.dims[-1], int) and isinstance(needed, int) and given < needed:
        raise IllTyped(f"needs {needed} elements along the last axis, not {given}")
    return (*x.dims[:-1], size)


def _check_precision(real: DType, complex: DType) -> None:
    if (real, complex) not in ((F32, C64), (F64, C128)):
        raise IllTyped(f"pairs f32 with c64 and f64 with c128, not {real} with {complex}")


def _spectrum_shape(x: Tensor, fft_length: Tensor, Tcomplex: DType) -> Shape:
    _check_precision(x.dtype, Tcomplex)
    return _with_last_size(x, length := _length(fft_length), _bins(length))


def _signal_shape(z: Tensor, fft_length: Tensor, Treal: DType) -> Shape:
    _check_precision(Treal, z.dtype)
    return _with_last_size(z, _bins(length := _length(fft_length)), length)


def _same_shape(z: Tensor) -> Shape:
    return _with_last_size(z, 0, z.dims[-1])


def _rfft(x: Array, fft_length: Array) -> Array:
    _with_last_size(Tensor.of(x), int(_length(Tensor.of(fft_length))), 0)  # NumPy would pad.
    return np.fft.rfft(x, fft_length[0])


TABLE = [
    op("FFT", "z -> T", _same_shape, lambda z: np.fft.fft(z), takes=COMPLEX),
    op("IFFT", "z -> T", _same_shape, takes=COMPLEX),
    op("RFFT", "x, fft_length:int -> Tcomplex", _spectrum_shape, _rfft, takes=FLOAT, Tcomplex=C64),
    op("IRFFT", "z, fft_length:int -> Treal", _signal_shape, takes=COMPLEX, Treal=F32),
]
