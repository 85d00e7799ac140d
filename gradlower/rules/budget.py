"""Bounds the work of one application of a rule, so that a runaway one stops before memory does."""

from __future__ import annotations

from typing import Any

MAX_STEPS = 1_000_000
MAX_ITEMS = 1 << 24
MAX_INTEGER_BITS = 4096
MAX_OPS = 100_000


class Budget:
    """The steps and the memory that one firing may use. Each method raises ValueError past its limit."""

    def __init__(self) -> None:
        self._steps = 0
        self._items = 0

    def take_steps(self, count: int) -> None:
        self._steps += count
        if self._steps > MAX_STEPS:
            raise ValueError(f"a rule may take {MAX_STEPS} iterations and calls in all, and this is more")

    def hold(self, value: Any) -> None:
        """Accounts for a value that an expression gave."""
        if type(value) in (list, str):
            self._items += _extent(value)
            _check_items(self._items)
        elif type(value) is int and value.bit_length() > MAX_INTEGER_BITS:
            raise ValueError(f"an integer in a rule may have {MAX_INTEGER_BITS} bits, and this has more")


def times(first: Any, second: Any) -> Any:
    """`*`, which refuses to repeat a list past the limit."""
    for items, count in ((first, second), (second, first)):
        if type(items) in (list, str):
            _check_items(len(items) * count)
    return first * second


def _extent(items: Any) -> int:
    """The items of a nested list whose rows are like its first."""
    return len(items) * (max(1, _extent(items[0])) if items and type(items[0]) is list else 1)


def _check_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise ValueError(f"the lists of a rule may hold {MAX_ITEMS} items in all; use tf.Fill or tf.Range")
