"""Where values meet, at the end of a branch, a step or in a list: one layout that all of them fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from xdsl.ir import SSAValue

from gradlower.dialects.dtypes import DType
from gradlower.dialects.sizes import Dim, IllTyped, Shape, Size
from gradlower.dialects.tensor import Tensor
from gradlower.passes.control.emitter import Emitter
from gradlower.passes.control.values import (
    Bound,
    Known,
    Leaf,
    Leaves,
    Path,
    Unsupported,
    Zeros,
    depth,
    larger,
    row_counts,
)

RAGGED = (
    "the items of a list may differ in shape, and a buffer has rows of one shape",
    "pad the items to one shape; in a loop, keep each variable's shape the same on every step",
)


@dataclass(frozen=True)
class Slot:
    """A leaf that differs between the values, and so needs a tensor. None is a size that differs too."""

    dtype: DType
    shape: tuple[Dim | None, ...] | None  # Without the axes that count rows.
    group: int  # Slots of one group always hold the same.

    def tensor(self, rows: Sequence[Dim]) -> Tensor:
        if self.shape is None:
            return Tensor(self.dtype)
        return Tensor(self.dtype, (*rows, *(Size.fresh() if size is None else size for size in self.shape)))


Layout: TypeAlias = Mapping[Path, Leaf | Slot]


def common_layout(emitter: Emitter, trees: Sequence[Leaves]) -> dict[Path, Leaf | Slot]:
    """Keeps each leaf on which the trees agree and which the current block can use."""
    layout: dict[Path, Leaf | Slot] = {}
    groups: dict[tuple[Leaf | None, ...], int] = {}
    for path in dict.fromkeys(path for tree in trees for path in tree):
        column = tuple(tree.get(path) for tree in trees)
        leaves = list(dict.fromkeys(leaf for leaf in column if leaf is not None))
        if isinstance(leaves[0], Bound):
            layout[path] = _common_bound(emitter, [leaf for leaf in leaves if isinstance(leaf, Bound)])
        elif all(isinstance(leaf, Zeros) for leaf in leaves) or (
            len(leaves) == 1 and emitter.can_see(leaves[0])
        ):
            layout[path] = leaves[0]
        else:
            rows = [element_of(emitter, x, depth(path)) for x in leaves if not isinstance(x, Zeros)]
            if len(dtypes := {row.dtype.name for row in rows}) > 1:
                raise IllTyped(f"mixes {' and '.join(sorted(dtypes))} in one value")
            shape = (_row_shape if depth(path) else _varying_shape)(emitter, [row.shape for row in rows])
            layout[path] = Slot(rows[0].dtype, shape, groups.setdefault(column, len(groups)))
    return layout


def element_of(emitter: Emitter, leaf: Leaf, depth: int) -> Tensor:
    tensor = emitter.describe(leaf)
    return tensor if isinstance(leaf, Known) or not depth else Tensor(tensor.dtype, tensor.dims[depth:])


def _common_bound(emitter: Emitter, bounds: Sequence[Bound]) -> Bound:
    reach, limits = reduce(larger, (bound.reach for bound in bounds)), {bound.limit for bound in bounds}
    if not emitter.can_read(reach):
        raise Unsupported(
            "a list whose length is computed inside a loop or a branch is used outside it",
            "make the list before the loop or the branch",
        )
    return Bound(reach, limits.pop() if len(limits) == 1 else None)


def _columns(shapes: Sequence[Shape | None]) -> list[tuple[Dim, ...]] | None:
    ranked = [shape for shape in shapes if shape is not None]
    if len(ranked) < len(shapes) or len(set(map(len, ranked))) > 1:
        return None
    return list(zip(*ranked, strict=True))


def _varying_shape(emitter: Emitter, shapes: Sequence[Shape | None]) -> tuple[Dim | None, ...] | None:
    if (columns := _columns(shapes)) is None:
        return None
    return tuple(
        sizes[0] if len(set(sizes)) == 1 and emitter.can_read(sizes[0]) else None for sizes in columns
    )


def _row_shape(emitter: Emitter, shapes: Sequence[Shape | None]) -> Shape:
    """Unknown sizes are taken to be equal, which `fitted` has the program check as it runs."""
    if (columns := _columns(shapes)) is None:
        raise Unsupported(*RAGGED)
    shape = []
    for sizes in columns:
        stand_ins = [part for size in sizes for part in (size, *_broadcast_parts(size))]
        readable = next(filter(emitter.can_read, stand_ins), None)
        if readable is None or (len(set(sizes)) > 1 and any(isinstance(size, int) for size in sizes)):
            raise Unsupported(*RAGGED)
        shape.append(readable)
    return tuple(shape)


def _broadcast_parts(size: Dim) -> Iterable[Size]:
    if isinstance(size, Size) and size.factor == 1 and len(size.atoms) == 1:
        return sorted(size.atoms[0].broadcast_of, key=lambda part: (part.atoms, part.factor))
    return ()


def slot_paths(layout: Layout) -> dict[Path, Path]:
    """For each slot, the first one that holds the same."""
    first: dict[object, Path] = {}
    return {
        path: first.setdefault((slot, *row_counts(path, layout)), path)
        for path, slot in layout.items()
        if isinstance(slot, Slot)
    }


def slot_tensors(layout: Layout) -> dict[Path, Tensor]:
    """The tensors that a layout needs."""
    slots = {path: layout[path] for path in slot_paths(layout).values()}
    return {path: x.tensor(row_counts(path, layout)) for path, x in slots.items() if isinstance(x, Slot)}


def pack(emitter: Emitter, layout: Layout, leaves: Leaves) -> list[SSAValue]:
    """Those tensors, for one value."""
    return [fitted(emitter, layout, path, leaves.get(path)) for path in slot_tensors(layout)]


def unpack(layout: Layout, tensors: Sequence[Leaf]) -> dict[Path, Leaf]:
    held, first = dict(zip(slot_tensors(layout), tensors, strict=True)), slot_paths(layout)
    return {path: held[first[path]] if isinstance(x, Slot) else x for path, x in layout.items()}


def fitted(emitter: Emitter, layout: Layout, path: Path, leaf: Leaf | None) -> SSAValue:
    """A leaf as the tensor that its slot asks for."""
    slot, rows = layout[path], row_counts(path, layout)
    assert isinstance(slot, Slot)
    shape = [1 if size is None else size for size in slot.shape or ()]
    if leaf is None or isinstance(leaf, Zeros):
        return emitter.formula("zero_rows", rows, shape, slot.dtype)
    tensor = emitter.tensor(leaf)
    if not rows:
        return tensor
    if isinstance(leaf, Known):
        return emitter.formula("repeated_rows", rows, tensor)
    tensor = emitter.formula("checked_sizes", tensor, list(emitter.facts[tensor].dims[len(rows) :]), shape)
    return emitter.formula("with_row_counts", tensor, rows)
