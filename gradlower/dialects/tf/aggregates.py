"""The ops that stand for a list or an optional while control flow is lowered. TensorFlow has none of them.

The rows of a list are its items side by side: a buffer with one more axis than an item, `_Zeros` or
`_Repeated`. Where the items are lists or optionals, it is their own aggregate op, with rows for operands.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradlower.dialects.dtypes import Array
from gradlower.dialects.table import Row, op
from gradlower.dialects.tf.variants import Optional, TensorList, boxed


def _list(items: Sequence[Array], limit: Array) -> Array:
    held = tuple(None if item.dtype.hasobject and item.item() is None else item for item in items)
    shapes = (item.shape for item in held if item is not None)
    return boxed(TensorList(held, np.array(next(shapes, -1)), limit.item()))


def _rows(length: Array, capacity: Array, limit: Array, rows: Array) -> Array:
    if rows.dtype.hasobject:
        return _list((rows.item() or (boxed(None),)) * length.item(), limit)
    return _list([rows[at, ...] for at in range(length.item())], limit)


def _optional(side: Array, alternatives: list[Array]) -> Array:
    return boxed(Optional(alternatives[side.item()].item() if side >= 0 else None))


def _aggregate(name: str, operands: str, kernel: Any) -> list[Row]:
    return op(name, f"{operands} -> variant", lambda *operands: (), kernel, families="aggregate")


TABLE = [
    # A list whose length is known, with a value for each item. `limit` is -1 or the most that it may hold.
    _aggregate("_Items", "limit:i32, *items:any", lambda limit, items: _list(items, limit)),
    # Any other list. Its buffers have `capacity` rows.
    _aggregate("_Rows", "length:any, capacity:i32, limit:i32, rows:any", _rows),
    # Branches may fill one optional with different types, so each has a `_Tuple` of its own.
    # `side` is the position of the one that is filled, or -1.
    _aggregate("_Optional", "side:any, *alternatives:variant", _optional),
    # An empty one stands for what is never read.
    _aggregate("_Tuple", "*values:any", lambda values: boxed(tuple(values))),
    _aggregate("_Zeros", "element_shape:int", lambda element_shape: boxed(None)),
    _aggregate("_Repeated", "item:any", lambda item: boxed((item,))),
]
