"""Joins nests into kernels: maps with each other, after a contraction, and before reductions and stores.

Nests can join if they have the same steps, and each step needs only what the same step of the others gave.
Fusion computes nothing twice, because a C compiler may round two copies of one formula differently.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from gradlower.backends.c.access import loops_for
from gradlower.backends.c.forwarding import drop_spare_stores
from gradlower.backends.c.graph import FUSABLE, Buffer, Kernel, Kind, Node
from gradlower.backends.c.in_place import overwrites_safely
from gradlower.backends.c.ordering import Ordering

_MOST_NODES = 160  # C compilers take more than linear time over one loop.


def fused(order: Ordering[Node]) -> list[Kernel]:
    """The kernels, in an order in which they can run. Uses `order` up."""
    nodes = order.vertices
    rank = {node: index for index, node in enumerate(nodes)}
    users: defaultdict[Buffer, dict[Node, None]] = defaultdict(dict)
    for node in nodes:
        for buffer in (*(ref.buffer for ref in node.reads), *node.bases):
            users[buffer][node] = None
    apart: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for earlier in order.before[node]:
            if not _is_pointwise(earlier, node):
                apart[earlier].append(node)
                apart[node].append(earlier)
    # The first node of a group stands for it in the order.
    groups = {node: [node] for node in nodes}
    for pair in _candidates(nodes, users):
        small, large = sorted((groups[node] for node in pair), key=len)
        if small is large or any(groups[x] is large for node in small for x in apart[node]):
            continue
        if _share_a_nest(small + large) and order.merge(small[0], large[0]):
            large += small
            groups.update(dict.fromkeys(small, large))
    kernels = {first: Kernel(sorted(groups[first], key=rank.__getitem__)) for first in order.vertices}
    for first, kernel in kernels.items():
        kernel.needs = [kernels[x] for x in order.before[first]]
        kernel.stored = [
            target.buffer
            for node in kernel.nodes
            for target in node.targets
            if node.kind not in (Kind.MAP, Kind.CONTRACT)
            or any(groups[user] is not groups[node] for user in users[target.buffer])
        ]
    drop_spare_stores(list(kernels.values()))
    return list(kernels.values())


def _candidates(nodes: list[Node], users: dict[Buffer, dict[Node, None]]) -> Iterator[tuple[Node, Node]]:
    """The best first. Users come before their producers, so a value is computed where it is needed."""
    producers = [node for node in reversed(nodes) if node.kind in (Kind.MAP, Kind.CONTRACT)]
    for node in producers:
        only, *others = users[node.target.buffer] or [None]
        if only and not others and only.kind is not Kind.REDUCE:
            yield node, only
    for node in sorted(producers, key=lambda node: node.kind is not Kind.CONTRACT):
        yield from ((node, user) for user in users[node.target.buffer])


def _is_pointwise(earlier: Node, later: Node) -> bool:
    """Whether it is enough that each step of `later` follows the same step of `earlier`."""
    if earlier.kind not in FUSABLE or later.kind not in FUSABLE:
        return False
    result = earlier.target.buffer
    if result in later.bases or any(
        ref.offsets and ref.offsets.buffer is result for ref in (*later.loads, later.target)
    ):
        return False
    if reads := [ref for ref in later.loads if ref.buffer is result]:
        is_step_by_step = earlier.kind in (Kind.MAP, Kind.CONTRACT) and later.kind is not Kind.CONTRACT
        if not is_step_by_step or not all(ref.is_whole for ref in reads):
            return False
    return all(base not in earlier.bases and overwrites_safely(later, earlier, base) for base in later.bases)


def _share_a_nest(nodes: list[Node]) -> bool:
    if len(nodes) > _MOST_NODES or any(
        node.kind not in FUSABLE or node.count != nodes[0].count for node in nodes
    ):
        return False
    # Each of these dictates the order of the steps.
    orders = {
        node.target.access if node.kind is Kind.REDUCE else node
        for node in nodes
        if node.kind in (Kind.REDUCE, Kind.CONTRACT) or _must_keep_order(node)
    }
    return (
        len(orders) <= 1 and loops_for(nodes[0].count, {x for node in nodes for x in node.cuts}) is not None
    )


def _must_keep_order(node: Node) -> bool:
    """Whether a store may set one place twice, so that the last step must win."""
    if node.kind is not Kind.STORE or node.function != "set":
        return False
    offsets = node.target.offsets
    return not node.target.access.is_injective or bool(offsets and any(x.stride for x in offsets.access.axes))
