"""Saves the store of a value whose readers can get it from another place as cheaply.

Writing a large buffer costs more than most arithmetic, and the buffer takes room until its last reader.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from gradlower.backends.c.access import Access, loops_for
from gradlower.backends.c.graph import FUSABLE, Buffer, Kernel, Kind, Node, Ref, Summed

# One such op on stored operands gives the same bits wherever it runs. A product might be fused with its user.
_REPEATABLE = ("add", "sub", "neg", "max", "min")


def drop_spare_stores(kernels: Sequence[Kernel]) -> None:
    readers: defaultdict[Buffer, dict[Kernel, None]] = defaultdict(dict)
    overwritten = {base for kernel in kernels for node in kernel.nodes for base in node.bases}
    for kernel in reversed(kernels):
        for node in kernel.nodes:
            value = node.targets[0].buffer if node.kind in (Kind.MAP, Kind.CONTRACT) else None
            if value is None or value not in kernel.stored or value in overwritten:
                continue
            if (rewrite := _other_source(kernel, node, overwritten)) is None:
                continue
            rewritten = {
                reader: nodes for reader in readers[value] if _fit(nodes := rewrite(reader.nodes), value)
            }
            if len(rewritten) == len(readers[value]):
                _unstore(kernel, node)
                for reader, nodes in rewritten.items():
                    reader.nodes = nodes
                    for buffer in _read_by(reader):
                        readers[buffer][reader] = None
        for buffer in _read_by(kernel):
            readers[buffer][kernel] = None


def _unstore(kernel: Kernel, node: Node) -> None:
    kernel.stored.remove(value := node.target.buffer)
    if not any(ref.buffer is value for other in kernel.nodes for ref in other.loads):
        kernel.nodes = [other for other in kernel.nodes if other is not node] or [Node(Kind.BARRIER, [], [])]


def _read_by(kernel: Kernel) -> list[Buffer]:
    own = {target.buffer for node in kernel.nodes for target in node.targets}
    return [ref.buffer for node in kernel.nodes for ref in node.reads if ref.buffer not in own]


def _other_source(
    kernel: Kernel, node: Node, overwritten: set[Buffer]
) -> Callable[[list[Node]], list[Node]] | None:
    """What makes a reader's nodes do without the result of `node`, as far as it can."""
    for store in kernel.nodes:
        is_plain = store.kind is Kind.STORE and store.function == "set" and store.loads == [node.target]
        if (
            is_plain
            and store.target.buffer not in overwritten
            and not store.target.offsets
            and store.target.access.is_injective
        ):
            return partial(_redirected, node.target.buffer, store.target)  # As into a padded image.
    in_memory = set(_read_by(kernel)) - overwritten
    if node.function in _REPEATABLE and all(x.buffer in in_memory for x in node.loads):
        large = sum(x.buffer.count * 4 > node.count for x in node.loads)
        return partial(_repeated, node) if large == 1 else None
    return None


def _repeated(node: Node, nodes: list[Node]) -> list[Node]:
    value = node.target.buffer
    if any(x.kind is Kind.CONTRACT and any(ref.buffer is value for ref in x.loads) for x in nodes):
        return nodes
    again = Buffer(value.dtype, value.count).whole
    changed = (replace(x, loads=[again if ref == node.target else ref for ref in x.loads]) for x in nodes)
    return [replace(node, targets=[again]), *changed]


def _redirected(value: Buffer, place: Ref, nodes: list[Node]) -> list[Node]:
    return [
        _reading(node, value, place) if any(x.buffer is value for x in node.loads) else node for node in nodes
    ]


def _reading(node: Node, value: Buffer, place: Ref) -> Node:
    """`node` with its loads of `value` taken from `place`, if that needs no more loops over the terms."""
    loads, strides, terms = [], [], [axis.size for axis in node.summed]
    for side, ref in enumerate(node.loads):
        own = [axis.strides[side] for axis in node.summed]
        if ref.buffer is value and not ref.offsets:
            along = [
                place.access.seen_through(Access.of([size], [stride]))
                for size, stride in zip(terms, own, strict=True)
            ]
            both = Access.of(
                [*(x.size for x in ref.access.axes), *terms],
                [*(x.stride for x in ref.access.axes), *own],
                ref.access.offset,
            )
            seen = place.access.seen_through(ref.access)
            if (
                not seen
                or not place.access.seen_through(both)
                or not all(x and len(x.axes) == 1 for x in along)
            ):
                return node
            if node.kind is Kind.CONTRACT and seen.stride_at(node.cut) != ref.access.stride_at(node.cut):
                return node
            ref, own = Ref(place.buffer, seen), [x.axes[0].stride for x in along if x]
        loads.append(ref)
        strides.append(own)
    summed = tuple(Summed(size, tuple(own[at] for own in strides)) for at, size in enumerate(terms))
    return replace(node, loads=loads, summed=summed)


def _fit(nodes: list[Node], gone: Buffer) -> bool:
    """Whether the nodes still make one nest, and no longer read that buffer."""
    if any(node.kind not in FUSABLE for node in nodes):
        return False
    if any(ref.buffer is gone for node in nodes for ref in node.reads):
        return False
    return loops_for(nodes[0].count, {cut for node in nodes for cut in node.cuts}) is not None
