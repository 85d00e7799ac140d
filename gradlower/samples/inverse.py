"""Samples of matrices to invert."""

import numpy as np

from gradlower.samples.draw import Draw, Generator, Sample


def _invertible(draw: Draw) -> Sample:
    """Each row has one dominant element, in a column of its own."""
    size = draw.integer(1, 4)
    x = draw.floats([*draw.shape(0, 2), size, size], -1, 1)
    return Sample(x + 5 * np.eye(size, dtype=x.dtype)[draw.shuffled(size)], adjoint=draw.flag())


SAMPLES: dict[str, Generator] = {"MatrixInverse": _invertible}
