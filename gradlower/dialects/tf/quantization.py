"""The ops of quantisation-aware training, which round to the levels that a quantised tensor would have."""

from typing import Any

from gradlower.dialects.dtypes import FLOAT
from gradlower.dialects.table import op
from gradlower.dialects.tf.elementwise import common_shape

_LEVELS: dict[str, Any] = {"takes": FLOAT, "num_bits": 8, "narrow_range": False}

TABLE = [
    op("FakeQuantWithMinMaxArgs", "x -> T", common_shape, min=-6.0, max=6.0, **_LEVELS),
    op("FakeQuantWithMinMaxArgsGradient", "dy, x -> T", common_shape, min=-6.0, max=6.0, **_LEVELS),
    op(
        "FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel",
        "x, min, max -> T",
        lambda x, low, high: x.shape,
        **_LEVELS,
    ),
    op(
        "FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient",
        "dy, x, min, max -> T, T, T",
        lambda dy, x, low, high: [common_shape(dy, x), low.shape, high.shape],
        **_LEVELS,
    ),
]
