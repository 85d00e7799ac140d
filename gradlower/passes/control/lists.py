"""Tensor lists. Items at known indices stay plain values; a run-time index moves them into buffers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from xdsl.ir import SSAValue

from gradlower.dialects.dtypes import I32
from gradlower.dialects.sizes import Dim, IllTyped, Shape
from gradlower.passes.control.emitter import Emitter
from gradlower.passes.control.invariants import as_invariant
from gradlower.passes.control.layout import Slot, common_layout, element_of, fitted
from gradlower.passes.control.values import (
    BOUND,
    HAS,
    LENGTH,
    ROWS,
    WHEN,
    Bound,
    Known,
    Leaf,
    Leaves,
    Path,
    Unsupported,
    Value,
    Zeros,
    depth,
    larger,
    nested,
    number_of,
    row_counts,
    under,
)

_LENGTH, _BOUND, _ROWS = (LENGTH,), (BOUND,), (ROWS,)


def new_list(length: Dim, rows: Leaf | None, limit: Dim | None = None) -> Value:
    reach = length if limit is None or isinstance(limit, int) else limit
    leaves: dict[Path, Leaf] = {_LENGTH: Known.number(length), _BOUND: Bound(reach, limit)}
    return Value(leaves if rows is None else {**leaves, _ROWS: rows})


def length_of(list_: Value) -> Leaf:
    if _LENGTH not in list_.leaves:
        raise Unsupported(
            "its operand is not a list that the program itself makes",
            "pass a tensor instead, and make the list from it with TensorArray.unstack",
        )
    return list_.leaves[_LENGTH]


def bound_of(list_: Value) -> Bound:
    length_of(list_)
    bound = list_.leaves[_BOUND]
    assert isinstance(bound, Bound)
    return bound


def with_length(list_: Value, length: Leaf) -> Value:
    kept = count if isinstance(count := number_of(length), int) else None
    items = {index: item for index, item in list_.items.items() if kept is None or index < kept}
    return Value({**list_.leaves, _LENGTH: length}, items)


def with_reach(emitter: Emitter, list_: Value, reach: Dim) -> Value:
    """Lengthens the buffers that are too short."""
    leaves = {**list_.leaves, _BOUND: replace(bound_of(list_), reach=reach)}
    for path, leaf in leaves.items():
        if depth(path) and isinstance(leaf, SSAValue):
            leaves[path] = emitter.formula(
                "with_row_counts", leaf, [larger(emitter.facts[leaf].dims[0], reach)]
            )
    return Value(leaves, list_.items)


def _known_index(list_: Value, index: Leaf) -> int | None:
    at, length = number_of(index), number_of(length_of(list_))
    if isinstance(at, int) and (at < 0 or (isinstance(length, int) and at >= length)):
        raise IllTyped(f"uses index {at} of a list of length {length}")
    return at if isinstance(at, int) else None


def read(emitter: Emitter, list_: Value, index: Leaf) -> Value:
    if (at := _known_index(list_, index)) is not None and at in list_.items:
        return _with_plain_values(list_.items[at])
    rows = under(ROWS, flatten(emitter, list_) if at is None else list_.leaves)
    for path, leaf in rows.items():
        if isinstance(leaf, SSAValue):
            rows[path] = emitter.leaf(emitter.formula("row_at", leaf, emitter.tensor(index)))
    return _with_plain_values(Value(rows))


def _with_plain_values(item: Value) -> Value:
    """Out of its list, an invariant is the value itself again, which a branch knows as its condition."""
    outer = {
        path: x.outer
        for path, x in item.leaves.items()
        if isinstance(x, Known) and x.outer and not depth(path)
    }
    return replace(item, leaves={**item.leaves, **outer})


def write(emitter: Emitter, list_: Value, index: Leaf, item: Value) -> Value:
    if (at := _known_index(list_, index)) is not None:
        return Value(list_.leaves, {**list_.items, at: item})
    return Value(_with_row(emitter, flatten(emitter, list_), index, flatten(emitter, item)))


def _layout_with(emitter: Emitter, leaves: Leaves, items: Mapping[int, Leaves]) -> dict[Path, Leaf | Slot]:
    """The layout of a list that also holds these items."""
    as_rows = [
        {
            path: emitter.formula("as_row", leaf) if isinstance(leaf, SSAValue) else leaf
            for path, leaf in nested(ROWS, item).items()
        }
        for item in items.values()
    ]
    layout = common_layout(emitter, [leaves, *as_rows])
    for path, leaf in layout.items():
        if isinstance(leaf, SSAValue) and any(path in tree for tree in as_rows):
            element = element_of(emitter, leaf, depth(path))
            layout[path] = Slot(element.dtype, element.shape, 0)
    return layout


def _with_row(emitter: Emitter, leaves: Leaves, index: Leaf, item: Leaves) -> dict[Path, Leaf]:
    layout = _layout_with(emitter, leaves, {0: item})
    written: dict[Path, Leaf] = {}
    for path, slot in layout.items():
        if not isinstance(slot, Slot):
            written[path] = slot
            continue
        buffer = leaves.get(path)
        if not isinstance(buffer, SSAValue) or depth(path) > 1:
            buffer = fitted(emitter, layout, path, buffer)
        row = fitted(emitter, _row_layout(layout), path[1:], item.get(path[1:]))
        # DYNAMIC_UPDATE_SLICE would move an index that is out of range onto the nearest row.
        rows = emitter.value(emitter.facts[buffer].dims[0], I32)
        at = emitter.leaf(emitter.formula("checked_index", emitter.tensor(index), rows))
        written[path] = emitter.formula("with_row", buffer, emitter.tensor(at), row)
    return written


def _row_layout(layout: Mapping[Path, Leaf | Slot]) -> dict[Path, Leaf | Slot]:
    return {path[1:]: slot for path, slot in layout.items() if path[0] == ROWS}


def flatten(emitter: Emitter, value: Value) -> Leaves:
    """Moves a list's plain items into its rows."""
    if not value.items:
        return value.leaves
    items = {index: flatten(emitter, item) for index, item in sorted(value.items.items())}
    leaves, reach = value.leaves, bound_of(value).reach
    if len(items) == reach:
        leaves = {path: leaf for path, leaf in leaves.items() if path[0] != ROWS}
    has_buffers = any(depth(path) and isinstance(leaf, SSAValue) for path, leaf in leaves.items())
    if has_buffers or not isinstance(reach, int) or reach > 2 * len(items):
        for index, item in items.items():
            leaves = _with_row(emitter, leaves, Known.number(index), item)
        return leaves
    layout, rest = _layout_with(emitter, leaves, items), under(ROWS, leaves)
    row_layout, stacked = _row_layout(layout), {}
    for path, slot in layout.items():
        if isinstance(slot, Slot):
            rows = (items.get(index, rest).get(path[1:]) for index in range(reach))
            slot = emitter.op("tf.Pack", *(fitted(emitter, row_layout, path[1:], row) for row in rows))
        stacked[path] = slot
    return stacked


def push(emitter: Emitter, list_: Value, item: Value) -> Value:
    index, bound = length_of(list_), bound_of(list_)
    if isinstance(at := number_of(index), int) and at == bound.limit:
        raise IllTyped(f"pushes onto a list that is full at {at} items")
    if bound.reach != bound.limit:
        if not isinstance(bound.reach, int):
            raise Unsupported(
                "it pushes onto a list of unknown length", "export the program with fixed sizes"
            )
        list_ = with_reach(
            emitter, list_, max(bound.reach, at + 1) if isinstance(at, int) else bound.reach + 1
        )
    plain = {path: x for path, x in item.leaves.items() if isinstance(x, SSAValue) and not depth(path)}
    fixed = {path: known for path, x in plain.items() if (known := as_invariant(emitter, x))}
    item = replace(item, leaves={**item.leaves, **fixed})
    return write(emitter, with_length(list_, _plus(emitter, index, 1)), index, item)


def pop(emitter: Emitter, list_: Value) -> tuple[Value, Value]:
    last = _plus(emitter, length_of(list_), -1)
    if not isinstance(number_of(last), int):
        list_ = Value(flatten(emitter, list_))
    return with_length(list_, last), read(emitter, list_, last)


def _plus(emitter: Emitter, count: Leaf, step: int) -> Leaf:
    return emitter.leaf(emitter.op("tf.AddV2", emitter.tensor(count), emitter.value(step, I32)))


def element_shape(emitter: Emitter, value: Value) -> Shape | None:
    """The shape of some item of a list of tensors."""
    shapes = [_shape_of(emitter, item.leaves.get(()), 0) for item in list(value.items.values())[:1]]
    shapes.append(_shape_of(emitter, value.leaves.get(_ROWS), 1))
    return next((shape for shape in shapes if shape is not None), None)


def _shape_of(emitter: Emitter, leaf: Leaf | None, depth: int) -> Shape | None:
    if leaf is None or isinstance(leaf, Zeros):
        return leaf.shape if leaf else None
    return element_of(emitter, leaf, depth).shape


def _is_data(path: Path, leaf: Leaf) -> bool:
    return not isinstance(leaf, Bound) and path[-1:] not in (_LENGTH, (HAS,), (WHEN,))


def zeros_like(emitter: Emitter, value: Value) -> Value:
    """Of a list or an optional: the same structure, with zeros for its tensors."""
    leaves = dict(value.leaves)
    for path, leaf in leaves.items():
        if _is_data(path, leaf) and not isinstance(leaf, Zeros):
            is_plain = not depth(path)
            leaves[path] = (
                emitter.op("tf.ZerosLike", emitter.tensor(leaf))
                if is_plain
                else Zeros(_shape_of(emitter, leaf, depth(path)))
            )
    return Value(leaves, {index: zeros_like(emitter, item) for index, item in value.items.items()})


def add(emitter: Emitter, first: Value, second: Value) -> Value:
    """Of two lists or optionals with one structure."""
    lengths = [number_of(value.leaves.get(_LENGTH)) for value in (first, second)]
    if all(isinstance(length, int) for length in lengths) and lengths[0] != lengths[1]:
        raise IllTyped(f"adds lists of lengths {lengths[0]} and {lengths[1]}")
    items = {
        index: add(emitter, *(read(emitter, value, Known.number(index)) for value in (first, second)))
        for index in sorted({*first.items, *second.items})
    }
    leaves = {**second.leaves, **first.leaves}
    for path in [path for path in first.leaves if path in second.leaves]:
        one, other = first.leaves[path], second.leaves[path]
        if isinstance(one, Bound) and isinstance(other, Bound):
            leaves[path] = replace(one, reach=larger(one.reach, other.reach))
    for path in [path for path in first.leaves if path in second.leaves]:
        terms = [x for x in (first.leaves[path], second.leaves[path]) if not isinstance(x, Zeros)]
        if not _is_data(path, leaves[path]):
            leaves[path] = next((x for x in terms if isinstance(x, Known)), leaves[path])
        elif len(terms) == 1 and isinstance(terms[0], Known):
            leaves[path] = terms[0]
        elif terms:
            tensors = [buffer_of(emitter, term, row_counts(path, leaves)) for term in terms]
            leaves[path] = emitter.op("tf.AddV2", *tensors) if len(tensors) > 1 else tensors[0]
    return Value(leaves, items)


def buffer_of(emitter: Emitter, leaf: Leaf, rows: list[Dim]) -> SSAValue:
    """A leaf as one tensor with exactly these numbers of rows."""
    if isinstance(leaf, Known):
        return emitter.formula("repeated_rows", rows, emitter.tensor(leaf))
    return emitter.formula("with_row_counts", emitter.tensor(leaf), rows)
