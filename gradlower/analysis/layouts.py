"""Layouts: the types of lists and optionals, which say what tensors it takes to store one.

Rules build each list or optional as a tree of the aggregate ops in dialects/tf/aggregates.py. Its layout
describes each leaf of that tree. Where values meet, after a branch, in a loop or as the items of one list,
`joined` gives the least layout that they all fit. A leaf that a layout lacks is never read.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeAlias

from xdsl.ir import OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.dtypes import DType
from gradlower.dialects.sizes import Dim, IllTyped, Shape, Size, Unknown
from gradlower.dialects.tensor import Tensor

# From the root of a tree to a leaf: each aggregate op on the way, with the position of its operand.
Path: TypeAlias = tuple[tuple[str, int], ...]
LENGTH, CAPACITY, LIMIT, ROWS = (("tf._Rows", position) for position in range(4))
_RAGGED = (
    "the items of a list may differ in shape, and a buffer has rows of one shape; "
    "pad the items to one shape, and in a loop keep each variable's shape the same on every step"
)


@dataclass(frozen=True)
class Uniform:
    """One tensor for all the values, and for all the rows of a list. It needs no storage."""

    identity: Hashable  # The content of a known tensor, or else the SSAValue.
    tensor: Tensor = field(compare=False)


@dataclass(frozen=True)
class Zeros:
    """Items that were never set. A size that nothing has told yet is -1."""

    shape: Shape | None


@dataclass(frozen=True)
class Stored:
    """A leaf that takes a tensor, with a leading axis for each list around it."""

    dtype: DType
    shape: tuple[Dim | None, ...] | None  # Without those axes. None is a size that varies.
    # Leaves of one identity always hold the same. Where that is an SSAValue, all the values share it.
    identity: Hashable


@dataclass(frozen=True)
class Capacity:
    rows: Dim
    limit: Dim  # The program promises never to push beyond this, or it is -1.


Leaf: TypeAlias = Uniform | Zeros | Stored | Capacity
Layout: TypeAlias = dict[Path, Leaf]


def producer(value: SSAValue) -> str:
    return value.op.name if isinstance(value, OpResult) else ""


def leaves_of(value: SSAValue, path: Path = ()) -> Iterator[tuple[Path, SSAValue]]:
    if isinstance(value, OpResult) and value.op.name in ("tf._Rows", "tf._Optional", "tf._Tuple"):
        for position, part in enumerate(value.op.operands):
            yield from leaves_of(part, (*path, (value.op.name, position)))
    else:
        yield path, value


def layout_of(value: SSAValue, facts: Facts, depth: int = 0) -> Layout:
    """With a `depth` of 1, `value` is the rows of a list, and this is the layout of its items."""
    leaves, layout = dict(leaves_of(value)), Layout()
    for path, leaf in leaves.items():
        tensor, axes = facts[leaf], depth + path.count(ROWS)
        if path[-1:] == (LIMIT,):
            continue
        if path[-1:] == (CAPACITY,):
            layout[path] = Capacity(tensor.sizes[0], facts[leaves[(*path[:-1], LIMIT)]].sizes[0])
        elif producer(leaf) == "tf._Zeros":
            layout[path] = Zeros(element_shape(facts[_operand(leaf)], facts))
        elif producer(leaf) == "tf._Repeated":
            layout[path] = uniform(_operand(leaf), facts)
        else:
            layout[path] = Stored(tensor.dtype, tensor.dims[axes:], leaf) if axes else uniform(leaf, facts)
    return layout


def _operand(value: SSAValue) -> SSAValue:
    assert isinstance(value, OpResult)
    return value.op.operands[0]


def uniform(value: SSAValue, facts: Facts) -> Uniform:
    tensor = facts[value]
    if tensor.content:
        return Uniform(tensor.content, tensor)
    if tensor.is_known and tensor.constant is None and all(map(facts.can_read, tensor.sizes)):
        return Uniform((tensor.dtype, tensor.shape, *tensor.sizes), tensor)
    return Uniform(value, tensor)


def element_shape(operand: Tensor, facts: Facts) -> Shape | None:
    """What an `element_shape` operand says, with -1 for each size that it does not tell."""
    if not operand.is_static or not operand.shape:
        return None
    return tuple(size if facts.can_read(size) else -1 for size in operand.sizes)


def joined(
    layouts: Sequence[Layout], facts: Facts, can_share: Callable[[SSAValue], bool], depth: int = 0
) -> Layout:
    """The least layout that all of `layouts` fit, in terms of the sizes that can be read here.

    A value stays in it only if `can_share` allows. Raises Unknown where no tensor can store a leaf.
    """
    layout, identities = Layout(), dict[Hashable, int]()
    paths = dict.fromkeys(path for other in layouts for path in other)
    inner = {path[:end] for path in paths for end in range(len(path))}
    for path in paths:
        column = tuple(other.get(path) for other in layouts)
        first, *others = leaves = list(dict.fromkeys(filter(None, column)))
        zeros = [leaf for leaf in leaves if isinstance(leaf, Zeros)]
        if len(zeros) == len(leaves):
            if path not in inner:  # An unset list or optional is never read.
                shapes = [leaf.shape for leaf in zeros if leaf.shape is not None]
                layout[path] = Zeros(
                    tuple(n if facts.can_read(n) else -1 for n in shapes[0]) if shapes else None
                )
        elif path in inner:
            raise IllTyped("mixes a tensor with a list or an optional")
        elif isinstance(first, Capacity):
            layout[path] = _joined_capacity([leaf for leaf in leaves if isinstance(leaf, Capacity)], facts)
        elif not others and _is_shared(first, facts, can_share):
            layout[path] = first
        else:
            tensors = [
                x.tensor if isinstance(x, Uniform) else x for x in leaves if isinstance(x, Uniform | Stored)
            ]
            if len(dtypes := {tensor.dtype.name for tensor in tensors}) > 1:
                raise IllTyped(f"mixes {' and '.join(sorted(dtypes))} in one value")
            shape = _joined_shape([x.shape for x in tensors], facts, is_row=depth + path.count(ROWS) > 0)
            layout[path] = Stored(tensors[0].dtype, shape, identities.setdefault(column, len(identities)))
    return layout


def _is_shared(leaf: Leaf, facts: Facts, can_share: Callable[[SSAValue], bool]) -> bool:
    if isinstance(leaf, Uniform | Stored) and isinstance(leaf.identity, SSAValue):
        return can_share(leaf.identity)
    is_uniform = isinstance(leaf, Uniform)
    return is_uniform and (leaf.tensor.content is not None or all(map(facts.can_read, leaf.tensor.sizes)))  # type: ignore[union-attr]


def _joined_capacity(capacities: Sequence[Capacity], facts: Facts) -> Capacity:
    rows, limits = reduce(larger, (x.rows for x in capacities)), {x.limit for x in capacities}
    if not facts.can_read(rows):
        raise Unknown(
            "a list whose length is computed inside a loop or a branch is used outside it; "
            "make the list before the loop or the branch"
        )
    return Capacity(rows, limit if len(limits) == 1 and facts.can_read(limit := limits.pop()) else -1)


def _joined_shape(
    shapes: Sequence[Sequence[Dim | None] | None], facts: Facts, is_row: bool
) -> tuple[Dim | None, ...] | None:
    ranked = [shape for shape in shapes if shape is not None]
    if len(ranked) < len(shapes) or len(set(map(len, ranked))) > 1:
        if is_row:
            raise Unknown(_RAGGED)
        return None
    return tuple((_row_size if is_row else _common_size)(sizes, facts) for sizes in zip(*ranked, strict=True))


def _common_size(sizes: Sequence[Dim | None], facts: Facts) -> Dim | None:
    return sizes[0] if len(set(sizes)) == 1 and sizes[0] is not None and facts.can_read(sizes[0]) else None


def _row_size(sizes: Sequence[Dim | None], facts: Facts) -> Dim:
    """Unknown sizes are taken to be equal, which the rules have the program check as it runs."""
    candidates = (x for size in sizes if size is not None for x in (size, *_broadcast_parts(size)))
    readable = next(filter(facts.can_read, candidates), None)
    if readable is None or (len(set(sizes)) > 1 and any(isinstance(size, int) for size in sizes)):
        raise Unknown(_RAGGED)
    return readable


def _broadcast_parts(size: Dim) -> Sequence[Size]:
    if isinstance(size, Size) and size.factor == 1 and len(size.atoms) == 1:
        return list(size.atoms[0].broadcast_of)
    return ()


def larger(first: Dim, second: Dim) -> Dim:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    for one, other in ((first, second), (second, first)):
        if isinstance(one, Size) and one.at_least(other):
            return one
    raise Unknown(
        "it joins lists of which either may be the longer; "
        "take both lengths from one tensor's shape, or export with fixed sizes"
    )


def row_counts(layout: Layout, path: Path) -> list[Dim]:
    """The capacities of the lists around a leaf, which are the leading sizes of its tensor."""
    lists = (layout[(*path[:end], CAPACITY)] for end, step in enumerate(path) if step == ROWS)
    return [capacity.rows for capacity in lists if isinstance(capacity, Capacity)]


def storage(layout: Layout) -> dict[Path, Path]:
    """For each leaf that needs a tensor, the first leaf that holds the same."""
    first: dict[Hashable, Path] = {}
    return {
        path: first.setdefault((leaf, *row_counts(layout, path)), path)
        for path, leaf in layout.items()
        if isinstance(leaf, Stored) and not isinstance(leaf.identity, SSAValue)
    }


def stored_tensors(layout: Layout) -> dict[Path, Tensor]:
    """The tensors that store a value of this layout, with a new unknown size for each one that varies."""
    tensors = {}
    for path in dict.fromkeys(storage(layout).values()):
        leaf = layout[path]
        assert isinstance(leaf, Stored)
        sizes = (Size.fresh() if size is None else size for size in leaf.shape or ())
        tensors[path] = Tensor(
            leaf.dtype, None if leaf.shape is None else (*row_counts(layout, path), *sizes)
        )
    return tensors
