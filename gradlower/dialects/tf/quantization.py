"""The ops of quantisation-aware training, which round to the levels that a quantised tensor would have."""

from typing import Any

from gradlower.dialects.dtypes import FLOAT
from gradlower.dialects.sizes import Shape, same_shape
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.elementwise import common_shape, first_shape

_LEVELS: dict[str, Any] = {"takes": FLOAT, "num_bits": 8, "narrow_range": False}


def _bound_shape(x: Tensor, bound: Tensor) -> Shape | None:
    """A bound is a scalar, or has a number for each channel."""
    return same_shape(bound.shape, x.shape[-1:]) if bound.shape and x.shape is not None else bound.shape


TABLE = [
    op("FakeQuantWithMinMaxArgs", "x -> T", common_shape, min=-6.0, max=6.0, **_LEVELS),
    op("FakeQuantWithMinMaxArgsGradient", "dy, x -> T", common_shape, min=-6.0, max=6.0, **_LEVELS),
    op("FakeQuantWithMinMaxVars", "x, min, max -> T", first_shape, **_LEVELS),
    op("FakeQuantWithMinMaxVarsPerChannel", "x, min, max -> T", first_shape, **_LEVELS),
    op(
        "FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient",
        "dy, x, min, max -> T, T, T",
        lambda dy, x, low, high: [common_shape(dy, x), _bound_shape(x, low), _bound_shape(x, high)],
        **_LEVELS,
    ),
]
