"""Samples of Fourier transforms."""

from gradlower.dialects.dtypes import C64, C128, F32, F64
from gradlower.samples.draw import Draw, Generator, Sample


def _length(draw: Draw) -> int:
    """Above 64, a length with factors is split."""
    return draw.pick(1, 2, 5, 8, 67, 70, 75)


def _rfft(draw: Draw) -> Sample:
    length = _length(draw)
    x = draw.floats([*draw.shape(0, 2), length + draw.pick(0, 0, 3)])
    return Sample(x, [length], Tcomplex=C128 if draw.dtype is F64 else C64)


def _irfft(draw: Draw) -> Sample:
    length = _length(draw)
    z = draw.floats([*draw.shape(0, 2), length // 2 + 1 + draw.pick(0, 0, 2)])
    return Sample(z, [length], Treal=F64 if draw.dtype is C128 else F32)


SAMPLES: dict[str, Generator] = {
    "FFT IFFT": lambda draw: Sample(draw.floats([*draw.shape(0, 2), _length(draw)])),
    "RFFT": _rfft,
    "IRFFT": _irfft,
}
