"""Running a compiled file on the real LiteRT, and comparing arrays."""

import numpy as np
import oldest

from gradlower.backends.tflite.runner import RESOLVERS, litert
from gradlower.backends.tflite.runner import invoke as invoke

# A few roundings of each type, relative to the largest expected value.
TOLERANCES = {"float16": 5e-3, "bfloat16": 4e-2, "float32": 2e-5, "complex64": 2e-5}


def interpreters(content, **options):
    """One with XNNPACK and one without."""
    start = oldest.Remote().litert if oldest.PYTHON else litert
    return [start(content, resolver, **options) for resolver in RESOLVERS.values()]


def assert_close(got, expected, context="", each=False):
    """Errors count against the largest expected value or, with `each`, against each element's own."""
    for index, (actual, wanted) in enumerate(
        zip(map(np.asarray, got), map(np.asarray, expected), strict=True)
    ):
        where = f"{context}: result {index}"
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), where
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, wanted, where)
            continue
        tolerance = TOLERANCES.get(wanted.dtype.name, 1e-12)
        wide = complex if wanted.dtype.kind == "c" else float
        actual, wanted = actual.astype(wide), wanted.astype(wide)
        scale = 0.01 if each else 0.1 + np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(actual, wanted, tolerance, tolerance * scale, err_msg=where)
