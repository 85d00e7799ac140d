"""Samples of the ops of quantisation-aware training."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradlower.samples.draw import Draw, Generator, Sample

# In a symmetric range, zero falls halfway between two levels.
_RANGES = ((-1.0, 1.0), (-1.5, 1.5), (-0.3, 1.2), (0.0, 1.7), (-1.1, 0.0), (0.4, 1.5))
_UNSET = (0.0, 0.0)


def _levels(draw: Draw) -> dict[str, Any]:
    return {"num_bits": draw.pick(2, 4, 8, 8), "narrow_range": draw.flag()}


def _with_args(draw: Draw, arrays: int) -> Sample:
    shape, (low, high) = draw.shape(), draw.pick(*_RANGES)
    return Sample(*(draw.floats(shape) for _ in range(arrays)), min=low, max=high, **_levels(draw))


def _with_vars(draw: Draw, arrays: int, per_channel: bool) -> Sample:
    shape = [*draw.shape(0, 3), draw.integer(1, 4)]
    ranges = np.array([draw.pick(_UNSET, *_RANGES) for _ in range(shape[-1])], draw.dtype.numpy)
    ends = map(np.array, ranges.T if per_channel else ranges[0])
    return Sample(*(draw.floats(shape) for _ in range(arrays)), *ends, **_levels(draw))


SAMPLES: dict[str, Generator] = {
    "FakeQuantWithMinMaxArgs": lambda draw: _with_args(draw, 1),
    "FakeQuantWithMinMaxArgsGradient": lambda draw: _with_args(draw, 2),
    "FakeQuantWithMinMaxVars": lambda draw: _with_vars(draw, 1, per_channel=False),
    "FakeQuantWithMinMaxVarsGradient": lambda draw: _with_vars(draw, 2, per_channel=False),
    "FakeQuantWithMinMaxVarsPerChannel": lambda draw: _with_vars(draw, 1, per_channel=True),
    "FakeQuantWithMinMaxVarsPerChannelGradient": lambda draw: _with_vars(draw, 2, per_channel=True),
}
