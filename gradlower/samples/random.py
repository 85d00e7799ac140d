"""Samples for bit operations and random ops."""

from typing import Any

import numpy as np

from gradlower.dialects.dtypes import F32, I8, I32, I64, U32, Array
from gradlower.samples.draw import Draw, Generator, Sample, ShapeOf


def _bits(draw: Draw, shape: list[int], dtype: Any) -> Array:
    """Any bit pattern of that integer type."""
    size = np.dtype(dtype).itemsize
    return np.frombuffer(draw.indices([*shape, size], 256).astype(np.uint8).tobytes(), dtype).reshape(shape)


def _bitwise(draw: Draw) -> Sample:
    shape, dtype = draw.shape(0, 3), draw.pick(np.int32, np.uint32)
    return Sample(_bits(draw, shape, dtype), _bits(draw, draw.broadcastable(shape), dtype))


def _shift(draw: Draw) -> Sample:
    shape, dtype = draw.shape(0, 3), draw.pick(np.int32, np.uint32)
    return Sample(_bits(draw, shape, dtype), draw.indices(draw.broadcastable(shape), 40).astype(dtype))


def _bitcast(draw: Draw) -> Sample:
    type = draw.pick(I8, U32, I64)
    return Sample(_bits(draw, draw.shape(1, 3) + [2] * (type is I64), np.int32), type=type)


def _seed(draw: Draw) -> Array:
    return _bits(draw, [2], draw.pick(np.int32, np.int64))


def _generator(draw: Draw) -> tuple[Any, ...]:
    return (
        ShapeOf(draw.shape(0, 3)),
        _bits(draw, [1], np.uint64),
        _bits(draw, [2], np.uint64),
        draw.pick(1, 3),
    )


def _limits(draw: Draw) -> list[Array]:
    return [np.array(limit, I32.numpy) for limit in draw.pick((0, 10), (-7, 2**31 - 1))]


def _foregone_draws(draw: Draw, *seed: Array, **seeds: int) -> Sample:
    """One class takes all the weight, since only the distribution is TensorFlow's."""
    classes = draw.integer(1, 5)
    logits = draw.floats([draw.batch, classes])
    logits[range(draw.batch), draw.indices([draw.batch], classes)] = 100
    return Sample(logits, draw.integer(1, 3), *seed, output_dtype=draw.pick(I32, I64), **seeds)


def _equal_rows(draw: Draw) -> Array:
    """Every order of them is TensorFlow's."""
    shape = draw.shape(0, 3)
    return np.broadcast_to(draw.floats(shape[1:]), shape).copy()


SAMPLES: dict[str, Generator] = {
    "BitwiseAnd BitwiseOr BitwiseXor": _bitwise,
    "LeftShift RightShift": _shift,
    "Invert": lambda draw: Sample(_bitwise(draw).operands[0]),
    "Bitcast": _bitcast,
    "StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg": lambda draw: Sample(_seed(draw)),
    "StatelessRandomUniform StatelessRandomNormal": lambda draw: Sample(
        ShapeOf(draw.shape(0, 3)), _seed(draw), dtype=F32
    ),
    "StatelessRandomUniformV2 StatelessRandomNormalV2": lambda draw: Sample(*_generator(draw), dtype=F32),
    "StatelessRandomUniformInt": lambda draw: Sample(ShapeOf(draw.shape(0, 3)), _seed(draw), *_limits(draw)),
    "StatelessRandomUniformIntV2": lambda draw: Sample(*_generator(draw), *_limits(draw)),
    "Multinomial": lambda draw: _foregone_draws(draw, seed2=1),
    "StatelessMultinomial": lambda draw: _foregone_draws(draw, _seed(draw)),
    "RandomShuffle": lambda draw: Sample(_equal_rows(draw), seed=1),
    "StatelessShuffle": lambda draw: Sample(_equal_rows(draw), *_generator(draw)[1:]),
}
