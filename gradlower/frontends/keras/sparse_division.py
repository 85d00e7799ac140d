"""A sparse gradient over a dense divisor, as in RMSprop on an Embedding, at static sizes.

Keras looks up the rows whose divisor is 0 or NaN, since 0 over that is NaN, and so gets a size that depends
on data. Here every row has an entry: a zero for the gradient's first row, unless it is such a row.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import tensorflow as tf
from keras.src import backend

_OPS = getattr(backend, "ops", backend).numpy  # Keras has moved it.
_keras_divide = _OPS.divide


def static_sparse_division() -> AbstractContextManager[object]:
    return patch.object(_OPS, "divide", _divide)


def _divide(x: Any, divisor: Any) -> Any:
    is_sparse = isinstance(x, tf.IndexedSlices) and x.dtype.is_floating and x.indices.shape.num_elements()
    if not (is_sparse and isinstance(divisor, tf.Tensor) and divisor.shape[1:] == x.values.shape[1:] != []):
        return _keras_divide(x, divisor)
    spoils = tf.logical_not(tf.abs(divisor) > 0)
    every_row = tf.range(divisor.shape[0], dtype=x.indices.dtype)
    rows = tf.where(tf.reduce_any(spoils, list(range(1, divisor.shape.rank))), every_row, x.indices[0])
    zeros = tf.where(spoils, tf.constant(float("nan"), divisor.dtype), 0)
    quotients = _keras_divide(x.values, tf.gather(divisor, x.indices))
    return tf.IndexedSlices(
        tf.concat([tf.cast(zeros, quotients.dtype), quotients], 0),
        tf.concat([rows, x.indices], 0),
        x.dense_shape,
    )
