"""Sizes that are unknown until run time, kept as products so that equal ones stay recognisable."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias

_serials = itertools.count(1)
_latest_serial = 0


class Unknown(Exception):
    """The answer depends on something that is not known at compile time."""


class IllTyped(Exception):
    """An op's operands, attributes or results contradict each other."""


class Atom(NamedTuple):
    serial: int
    # The unknown sizes of arguments are at least 1. One that depends on data may be 0.
    least: int = 0
    broadcast_of: frozenset[Size] = frozenset()
    # The op and operands that compute it, for when no tensor has an axis of this size.
    formula: tuple[str, Dim, Dim] | None = None


def _new_serial() -> int:
    global _latest_serial
    serial = _latest_serial = next(_serials)
    return serial


def size_epoch() -> int:
    """Changes with each new unknown size. What made one must not be reused: it would equate two sizes."""
    return _latest_serial


@lru_cache(maxsize=4096)
def _broadcast_atom(members: frozenset[Size], least: int) -> Size:
    return Size(1, (Atom(_new_serial(), least, members),))


@lru_cache(maxsize=4096)
def _computed_atom(op: str, first: Dim, second: Dim, least: int = 0) -> Size:
    """The same formula gives the same atom."""
    return Size(1, (Atom(_new_serial(), least, formula=(op, first, second)),))


@dataclass(frozen=True, slots=True)
class Size:
    """`factor` times the product of `atoms`. `==` means "known to be equal"."""

    factor: int
    atoms: tuple[Atom, ...]

    @staticmethod
    def fresh(least: int = 0) -> Size:
        return Size(1, (Atom(_new_serial(), least),))

    def __repr__(self) -> str:
        return "?"

    def __mul__(self, other: Dim) -> Dim:
        factor, atoms = _parts(other)
        return _product(self.factor * factor, (*self.atoms, *atoms))

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        factor, atoms = _parts(other)
        left = Counter(self.atoms)
        left.subtract(atoms)
        if self.factor % factor or min(left.values()) < 0:
            return _computed_atom("tf.FloorDiv", self, other)
        return _product(self.factor // factor, tuple(left.elements()))

    def __rfloordiv__(self, other: int) -> Dim:
        return _computed_atom("tf.FloorDiv", other, self)

    def __add__(self, other: Dim) -> Dim:
        factor, atoms = _parts(other)
        if factor == 0 or atoms == self.atoms:
            return _product(self.factor + factor, self.atoms)
        match self.atoms[0].formula:
            case "tf.AddV2", int(offset), Size() as rest if not atoms and len(self.atoms) == 1:
                return rest * self.factor + (offset * self.factor + factor)
        if len(atoms) == factor == 1 and (formula := atoms[0].formula) and formula[0] == "tf.AddV2":
            for term, total in (formula[1:], formula[:0:-1]):  # n + (m - n) is m, as in padding to a length.
                if term == -self:
                    return total
        least = 0 if factor > 0 and self.factor > 0 else -1
        first, second = sorted((self, other), key=lambda term: _parts(term)[::-1])
        return _computed_atom("tf.AddV2", first, second, least)

    __radd__ = __add__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def at_least(self, other: Dim) -> bool:
        """Whether this size is known to be `other` or more."""
        least = min(atom.least for atom in self.atoms)
        bounded = isinstance(other, int) and self.factor > 0 and least >= 0
        return self == other or (bounded and self.factor * least >= _parts(other)[0])

    def __ge__(self, other: Dim) -> bool:
        if not self.at_least(other):
            raise Unknown("a size is not known until run time")
        return True

    def __gt__(self, other: Dim) -> bool:
        return self != other and self >= other + 1

    def __le__(self, other: Dim) -> bool:
        return not self > other

    def __lt__(self, other: Dim) -> bool:
        return not self >= other

    def __index__(self) -> int:
        raise Unknown("a size is not known until run time")


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]


def _parts(dim: Dim) -> tuple[int, tuple[Atom, ...]]:
    return (dim.factor, dim.atoms) if isinstance(dim, Size) else (int(dim), ())


def _product(factor: int, atoms: tuple[Atom, ...]) -> Dim:
    return Size(factor, tuple(sorted(atoms))) if factor and atoms else factor


def product(dims: Sequence[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def same_size(first: Dim, second: Dim) -> Dim:
    """The better known of two sizes that must be equal."""
    if isinstance(second, Size):
        return first
    if isinstance(first, int) and first != second:
        raise IllTyped(f"sizes {first} and {second} must be equal")
    return second


def same_shape(first: Sequence[Dim], second: Sequence[Dim]) -> Shape:
    """The better known of two shapes that must be equal, axis by axis."""
    try:
        return tuple(same_size(*pair) for pair in zip(first, second, strict=True))
    except (IllTyped, ValueError):
        raise IllTyped(f"shapes {list(first)} and {list(second)} must be equal") from None


def _broadcast_size(first: Dim, second: Dim) -> Dim:
    if first == second or second == 1:
        return first
    if first == 1:
        return second
    if isinstance(first, int) or isinstance(second, int):
        return same_size(first, second)
    # Either may turn out to be 1, so neither stands for the result.
    members = _broadcast_members(first) | _broadcast_members(second)
    return _broadcast_atom(members, int(first.at_least(1) and second.at_least(1)))


def _broadcast_members(size: Size) -> frozenset[Size]:
    is_atom = size.factor == 1 and len(size.atoms) == 1
    return (is_atom and size.atoms[0].broadcast_of) or frozenset((size,))


def broadcast_shapes(*shapes: Sequence[Dim]) -> Shape:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    try:
        return tuple(reduce(_broadcast_size, column) for column in columns)[::-1]
    except IllTyped:
        raise IllTyped(f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast") from None


def axis_index(axis: int, rank: int) -> int:
    """An axis counted from the front, however it was given."""
    if not -rank <= axis < rank:
        raise IllTyped(f"axis {axis} is out of range for rank {rank}")
    return axis % rank
