"""For the rules that lower lists and optionals: the aggregate ops that stand for them, and their layouts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from xdsl.ir import OpResult, SSAValue

from gradlower.analysis import layouts, trip_counts
from gradlower.analysis.layouts import Capacity, Layout, Path, Stored, Uniform, Zeros
from gradlower.dialects.dtypes import I32, VARIANT
from gradlower.dialects.sizes import Dim, IllTyped, Unknown
from gradlower.dialects.tensor import Tensor
from gradlower.rules.builder import Builder


def producer(x: SSAValue) -> str:
    """The name of the op that makes `x`."""
    return layouts.producer(x)


def parts(x: SSAValue) -> list[SSAValue]:
    """The operands of the aggregate op that makes `x`."""
    assert isinstance(x, OpResult)
    return list(x.op.operands)


def is_same(builder: Builder, x: SSAValue, y: SSAValue) -> bool:
    """Whether two tensors are known to be equal."""
    return layouts.uniform(x, builder.facts) == layouts.uniform(y, builder.facts)


def number(x: Tensor) -> Dim | None:
    """The number or the unknown size that an integer scalar is known to be, or else `none`."""
    return x.number


def is_number(x: Tensor) -> bool:
    """Whether `x` is one integer that is known at compile time."""
    return isinstance(x.number, int)


def upper_bound(builder: Builder, x: SSAValue) -> Dim | None:
    """A number that an integer scalar cannot exceed, or else `none`."""
    return trip_counts.upper_bound(x, builder.facts)


def larger(first: Dim, second: Dim) -> Dim:
    """The larger of two capacities."""
    return layouts.larger(first, second)


def fits(x: Tensor, declared: Tensor) -> bool:
    """Whether `x` could be a value of the declared type."""
    try:
        return bool(x.merged(declared))
    except IllTyped:
        return False


def told_shape(builder: Builder, hints: list[Tensor], declared: list[Dim] | None) -> list[Dim]:
    """All the sizes of an item, from its `element_shape` operands and its declared shape."""
    shapes = [layouts.element_shape(hint, builder.facts) for hint in hints]
    told = [shape for shape in (*shapes, declared) if shape is not None]
    sizes = [[n for n in ns if n != -1 and builder.facts.can_read(n)] for ns in zip(*told, strict=False)]
    if not told or not all(sizes):
        raise Unknown(
            "it reads an item that was never set, and whose shape is not known; "
            "give the TensorArray an `element_shape`"
        )
    return [candidates[0] for candidates in sizes]


def item_layout(builder: Builder, rows: list[SSAValue], items: list[SSAValue]) -> Layout:
    """The layout that the rows of some lists and some more items all fit."""
    facts = builder.facts
    found = [layouts.layout_of(x, facts, depth=1) for x in rows]
    found += (layouts.layout_of(item, facts) for item in items)
    # A buffer has rows to read and to write, so it always takes a tensor.
    unshared = [
        {
            path: replace(x, identity=(x.identity,)) if isinstance(x, Stored) else x
            for path, x in layout.items()
        }
        for layout in found
    ]
    return layouts.joined(unshared, facts, lambda value: True, depth=1)


def stored_leaves(builder: Builder, x: SSAValue, layout: Layout) -> list[list[Any]]:
    """For each tensor of a layout: the leaf of `x` that it stores, its row counts, sizes and element type."""
    leaves, found = dict(layouts.leaves_of(x)), []
    for path, tensor in layouts.stored_tensors(layout).items():
        leaf = layout[path]
        assert isinstance(leaf, Stored)
        sizes = [1 if size is None else size for size in leaf.shape or ()]
        given = leaves.get(path) or builder.op("tf._Tuple")
        found.append([given, layouts.row_counts(layout, path), sizes, tensor.dtype])
    return found


def assembled(builder: Builder, layout: Layout, tensors: list[SSAValue], depth: int) -> SSAValue:
    """The value of a layout that these tensors store or, at a `depth` of 1, the rows of a list of them."""
    first = layouts.storage(layout)
    stored = dict(zip(dict.fromkeys(first.values()), tensors, strict=True))
    leaves: dict[Path, SSAValue] = {}
    for path, leaf in layout.items():
        match leaf:
            case Capacity(rows, limit):
                leaves[path] = builder.value(rows, I32)
                leaves[(*path[:-1], layouts.LIMIT)] = builder.value(limit, I32)
            case Zeros(shape):
                leaves[path] = builder.op("tf._Zeros", builder.value(-1 if shape is None else shape, I32))
            case Stored(identity=identity):
                leaves[path] = identity if isinstance(identity, SSAValue) else stored[first[path]]
            case Uniform(identity, tensor):
                value = identity if isinstance(identity, SSAValue) else builder.known(tensor)
                leaves[path] = builder.op("tf._Repeated", value) if depth or layouts.ROWS in path else value
    return _tree(builder, leaves)


def _tree(builder: Builder, leaves: dict[Path, SSAValue]) -> SSAValue:
    if () in leaves:
        return leaves[()]
    if len(names := {path[0][0] for path in leaves}) > 1:
        raise IllTyped("mixes a list with an optional")
    name = names.pop() if names else "tf._Tuple"
    count = 4 if name == "tf._Rows" else max((path[0][1] + 1 for path in leaves), default=0)
    branches: list[dict[Path, SSAValue]] = [{} for _ in range(count)]
    for ((_, position), *rest), leaf in leaves.items():
        branches[position][tuple(rest)] = leaf
    return builder.op(name, *(_tree(builder, branch) for branch in branches))


def is_variant(x: Tensor) -> bool:
    """Whether `x` is a list or an optional."""
    return x.dtype is VARIANT
