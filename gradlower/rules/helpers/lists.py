"""Lists and numbers, under the names that Python gives them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from gradlower.dialects import sizes
from gradlower.dialects.sizes import Dim
from gradlower.rules.builder import Builder
from gradlower.rules.calls import context_free

_MAX_RANGE = 1 << 24


@context_free
def len_(items: list[Any]) -> int:
    """The length of a list."""
    return len(items)


def range_(*bounds: int) -> range:
    """Python's `range`, as a list."""
    if len(numbers := range(*bounds)) > _MAX_RANGE:
        raise ValueError(f"a range may hold {_MAX_RANGE} numbers, not {len(numbers)}")
    return numbers


@context_free
def zip_(*lists: list[Any]) -> list[tuple[Any, ...]]:
    """The items of equally long lists, side by side."""
    return list(zip(*lists, strict=True))


@context_free
def enumerate_(items: list[Any]) -> list[tuple[int, Any]]:
    """Each item after its index."""
    return list(enumerate(items))


@context_free
def reversed_(items: list[Any]) -> list[Any]:
    """A list back to front."""
    return items[::-1]


def sorted_(items: list[int]) -> list[int]:
    """A list in rising order."""
    return sorted(items)


def all_(conditions: list[bool]) -> bool:
    """Whether every condition holds."""
    return all(conditions)


def any_(conditions: list[bool]) -> bool:
    """Whether some condition holds."""
    return any(conditions)


def min_(*numbers: float) -> float:
    """The least of some numbers, or of a list."""
    return min(_unwrapped(numbers))


def max_(*numbers: float) -> float:
    """The greatest of some numbers, or of a list."""
    return max(_unwrapped(numbers))


def _unwrapped(arguments: Sequence[Any]) -> Sequence[float]:
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list) else arguments


def sqrt(number: float) -> float:
    """The square root of a plain number."""
    return math.sqrt(number)


def product(numbers: list[Dim]) -> Dim:
    """The product of some sizes."""
    return sizes.product(numbers)


@context_free
def sum_(builder: Builder, terms: list[Any]) -> Any:
    """The sum of some numbers, or of some tensors from left to right."""
    if not any(isinstance(term, SSAValue) for term in terms):
        return sum(terms)
    total = terms[0]
    for term in terms[1:]:
        total = builder.op("tf.AddV2", total, term)
    return total


@context_free
def listed(items: Any) -> Any:
    """A list as it is, and anything else as a list of one."""
    return items if isinstance(items, list) else [items]
