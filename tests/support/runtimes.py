"""Running a compiled file on the real LiteRT, and comparing arrays."""

import numpy as np
import oldest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

RESOLVERS = {"xnnpack": OpResolverType.AUTO, "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}
# A few roundings of each type, relative to the largest expected value.
TOLERANCES = {"float16": 5e-3, "bfloat16": 4e-2, "float32": 2e-5, "complex64": 2e-5}


def interpreters(content, **options):
    """One with XNNPACK and one without."""
    if oldest.PYTHON:
        return [oldest.Remote().litert(content, resolver.name, **options) for resolver in RESOLVERS.values()]
    return [
        Interpreter(model_content=content, experimental_op_resolver_type=resolver, **options)
        for resolver in RESOLVERS.values()
    ]


def invoke(interpreter, inputs):
    details = interpreter.get_input_details()
    for detail, array in zip(details, inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], array.shape, strict=True)
    interpreter.allocate_tensors()
    for detail, array in zip(details, inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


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
