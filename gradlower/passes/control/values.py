"""What stands for a value while a function is traced: tensors, lists and optionals as trees of leaves.

A tensor is one leaf at the empty path. A list has a LENGTH, a BOUND, and under ROWS the leaves of an item,
each with one more axis in front. An optional has HAS and its numbered values; one that comes out of a branch
has the condition at WHEN, and an optional under each of THEN and ELSE. A leaf that is missing is never read.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from gradlower.dialects.dtypes import I32, DType
from gradlower.dialects.sizes import Dim, Shape, Size
from gradlower.dialects.table import FOLD_LIMIT
from gradlower.dialects.tensor import Tensor

LENGTH, BOUND, ROWS = "length", "bound", "rows"
HAS, WHEN, THEN, ELSE = "has", "when", "then", "else"


class Unsupported(Exception):
    """The op being traced cannot be lowered. The arguments are the cause and the way out."""


@dataclass(frozen=True)
class Known:
    """A tensor that a block can make for itself, or take from outside. Under ROWS, every row is this one."""

    identity: Hashable
    tensor: Tensor = field(compare=False)
    maker: Operation | None = field(default=None, compare=False)  # An op without operands.
    outer: SSAValue | None = None

    @staticmethod
    def of(tensor: Tensor, maker: Operation | None = None) -> Known:
        content: Hashable
        if tensor.value is None or tensor.value.size > FOLD_LIMIT:
            content = tensor if maker is None else maker
        else:
            content = tuple(tensor.value.flat) if tensor.constant is None else tensor.value.tobytes()
        return Known((tensor.dtype, tensor.shape, content), tensor, maker)

    @staticmethod
    def from_outside(value: SSAValue, tensor: Tensor) -> Known:
        return Known(value, tensor, outer=value)

    @staticmethod
    def number(number: Dim, dtype: DType = I32) -> Known:
        return Known.of(Tensor.of_sizes(number, dtype))


@dataclass(frozen=True)
class Zeros:
    """Rows that were never set. A size that nothing has told yet is -1."""

    shape: Shape | None


@dataclass(frozen=True)
class Bound:
    reach: Dim  # The list is no longer than this, and its buffers are no shorter.
    limit: Dim | None = None  # The program promises never to push beyond this.


Leaf: TypeAlias = SSAValue | Known | Zeros | Bound
Path: TypeAlias = tuple[str | int, ...]
Leaves: TypeAlias = Mapping[Path, Leaf]


@dataclass(frozen=True)
class Value:
    leaves: Leaves
    # A list's items at known indices, which hide its rows. They stay plain values for as long as they can.
    items: Mapping[int, Value] = field(default_factory=dict)

    @staticmethod
    def of(leaf: Leaf) -> Value:
        return Value({(): leaf})

    @property
    def leaf(self) -> Leaf:
        if () not in self.leaves:
            raise Unsupported(
                "it takes a list or an optional where only a tensor will do",
                "stack the list, or take the optional's value, first",
            )
        return self.leaves[()]


def under(key: str | int, leaves: Leaves) -> dict[Path, Leaf]:
    return {path[1:]: leaf for path, leaf in leaves.items() if path[:1] == (key,)}


def nested(key: str | int, leaves: Leaves) -> dict[Path, Leaf]:
    return {(key, *path): leaf for path, leaf in leaves.items()}


def numbered(trees: Sequence[Leaves]) -> dict[Path, Leaf]:
    return {(index, *path): leaf for index, tree in enumerate(trees) for path, leaf in tree.items()}


def depth(path: Path) -> int:
    """How many of a leaf's axes count rows."""
    return path.count(ROWS)


def row_counts(path: Path, leaves: Mapping[Path, object]) -> list[Dim]:
    """The sizes of those axes."""
    bounds = [leaves[(*path[:at], BOUND)] for at, key in enumerate(path) if key == ROWS]
    return [bound.reach for bound in bounds if isinstance(bound, Bound)]


def number_of(leaf: Leaf | None) -> Dim | None:
    """The one integer, or tracked size, that a leaf is known to be."""
    if not isinstance(leaf, Known) or leaf.tensor.value is None or leaf.tensor.value.size != 1:
        return None
    return leaf.tensor.sizes[0] if leaf.tensor.dtype.kind in ("int", "bool") else None


def larger(first: Dim, second: Dim) -> Dim:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    for one, other in ((first, second), (second, first)):
        if isinstance(one, Size) and one.at_least(other):
            return one
    if isinstance(first, Size) and isinstance(second, Size):
        raise Unsupported(
            "it joins lists whose lengths are unrelated unknown sizes",
            "take both lengths from one tensor's shape, or export with fixed sizes",
        )
    raise Unsupported(
        "it joins a list of fixed length with one of unknown length", "export the program with fixed sizes"
    )
