"""The ops that stand for a list or an optional while control flow is lowered. TensorFlow has none of them.

The rows of a list are its items side by side: a buffer with one more axis than an item, `_Zeros` or
`_Repeated`. Where the items are lists or optionals, it is their own aggregate op, with rows for operands.
"""

from typing import Any

import numpy as np

from gradlower.dialects.dtypes import Array
from gradlower.dialects.table import Row, op
from gradlower.dialects.tf.variants import Optional, TensorList, boxed

_ANY_SHAPE = np.array(-1)


def _items(limit: Array, items: list[Array]) -> Array:
    unset = (x.dtype.hasobject and x.item() is None for x in items)
    held = (None if is_unset else item for item, is_unset in zip(items, unset, strict=True))
    return boxed(TensorList(tuple(held), _ANY_SHAPE, limit.item()))


def _rows(length: Array, capacity: Array, limit: Array, rows: Array) -> Array:
    repeated = rows.item() if rows.dtype.hasobject else None
    items = (
        repeated and repeated[0] if rows.dtype.hasobject else rows[at, ...] for at in range(length.item())
    )
    return boxed(TensorList(tuple(items), _ANY_SHAPE, limit.item()))


def _optional(side: Array, alternatives: list[Array]) -> Array:
    return boxed(Optional(alternatives[side.item()].item() if side >= 0 else None))


def _aggregate(name: str, operands: str, kernel: Any) -> list[Row]:
    return op(name, f"{operands} -> variant", lambda *operands: (), kernel, families="aggregate")


TABLE = [
    # A list whose length is known, with a value for each item. `limit` is -1 or the most that it may hold.
    _aggregate("_Items", "limit:i32, *items:any", _items),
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
