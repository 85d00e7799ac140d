"""The range of an element type."""

from __future__ import annotations

import numpy as np

from gradlower.dialects.tensor import Tensor


def finite_limits(x: Tensor) -> list[float]:
    """The least and the greatest finite number of the type of `x`."""
    if x.dtype.kind == "int":
        return [np.iinfo(x.dtype.numpy).min, np.iinfo(x.dtype.numpy).max]
    largest = float(np.nextafter(*np.array([np.inf, 0], x.dtype.numpy)))
    return [-largest, largest]
