"""Sizes that are unknown until run time, kept as products so that equal ones stay recognisable."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

_serials: ContextVar[Iterator[int]] = ContextVar("serials")


class Unknown(Exception):
    """The answer depends on something that is not known at compile time."""


class IllTyped(Exception):
    """An op's operands, attributes or results contradict each other."""


@contextmanager
def numbering_sizes(serials: Iterator[int]) -> Iterator[None]:
    """New unknown sizes take their numbers from `serials` meanwhile. Otherwise each thread counts its own."""
    token = _serials.set(serials)
    try:
        yield
    finally:
        _serials.reset(token)


class Symbol:
    """An unknown size that nothing else determines. It equals only itself; its number gives it an order."""

    def __init__(self) -> None:
        if (serials := _serials.get(None)) is None:
            _serials.set(serials := itertools.count())
        self.serial = next(serials)


@dataclass(frozen=True, slots=True)
class Atom:
    """A factor of a Size: a symbol, or the broadcast of some sizes, or a formula of two."""

    _hash: int = field(init=False)  # First, so that unequal atoms compare without descending.
    least: int  # The unknown sizes of arguments are at least 1. One that depends on data may be 0.
    symbol: Symbol | None = None
    broadcast_of: tuple[Size, ...] = ()
    # The op and operands that compute it, for when no tensor has an axis of this size.
    formula: tuple[str, Dim, Dim] | None = None
    # These follow from the rest. They are stored because formulas nest deeply.
    symbols: frozenset[Symbol] = field(init=False, compare=False)
    order: tuple[Any, ...] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        op, operands = (self.formula[0], self.formula[1:]) if self.formula else ("", self.broadcast_of)
        symbols = frozenset([self.symbol]) if self.symbol else symbols_in(operands)
        newest = max(symbol.serial for symbol in symbols)
        depth = max((atom.order[1] + 1 for x in operands for atom in _parts(x)[1]), default=0)
        object.__setattr__(self, "symbols", symbols)
        object.__setattr__(self, "order", (newest, depth, op, *map(_order, operands)))
        object.__setattr__(self, "_hash", hash((self.symbol, op, operands)))

    def __hash__(self) -> int:
        return self._hash


def _computed_atom(op: str, first: Dim, second: Dim, least: int = 0) -> Size:
    return Size(1, (Atom(least, formula=(op, first, second)),))


@dataclass(frozen=True, slots=True)
class Size:
    """`factor` times the product of `atoms`. `==` means "known to be equal"."""

    factor: int
    atoms: tuple[Atom, ...]

    @staticmethod
    def fresh(least: int = 0) -> Size:
        return Size(1, (Atom(least, Symbol()),))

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
        first, second = sorted((self, other), key=_order)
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


def _order(dim: Dim) -> tuple[Any, ...]:
    """A key that sorts sizes alike in every compilation, with plain numbers first."""
    factor, atoms = _parts(dim)
    return tuple(atom.order for atom in atoms), factor


def symbols_in(sizes: Iterable[object]) -> frozenset[Symbol]:
    return frozenset().union(*(atom.symbols for x in sizes if isinstance(x, Size) for atom in x.atoms))


def _product(factor: int, atoms: tuple[Atom, ...]) -> Dim:
    return Size(factor, tuple(sorted(atoms, key=lambda atom: atom.order))) if factor and atoms else factor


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
    members = sorted(dict.fromkeys(_broadcast_members(first) + _broadcast_members(second)), key=_order)
    return Size(1, (Atom(int(first.at_least(1) and second.at_least(1)), broadcast_of=tuple(members)),))


def _broadcast_members(size: Size) -> tuple[Size, ...]:
    is_atom = size.factor == 1 and len(size.atoms) == 1
    return (is_atom and size.atoms[0].broadcast_of) or (size,)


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
