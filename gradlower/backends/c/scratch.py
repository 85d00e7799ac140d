"""The order in which a graph's kernels run, and where its temporary buffers lie in the scratch block."""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass, field

from gradlower.backends.c.fusion import fused
from gradlower.backends.c.graph import Buffer, Graph, Kernel, Kind, Storage
from gradlower.backends.c.in_place import order_in_place
from gradlower.passes.scheduling import Step, low_peak_order

ALIGNMENT = 64


@dataclass(eq=False)
class Plan:
    kernels: list[Kernel]
    inner: dict[Graph, Plan]  # Of its loops and branches, which start at the offset of their kernel.
    offsets: dict[Buffer | Kernel, int] = field(default_factory=dict)
    bytes: int = 0


def planned(graph: Graph) -> Plan:
    kernels = fused(order_in_place(graph))
    inner = {x: planned(x) for node in graph.nodes for x in node.graphs}
    touched = {kernel: dict.fromkeys(_temporaries(kernel, graph)) for kernel in kernels}
    plan = Plan([x for x in _scheduled(kernels, touched) if x.nodes[0].kind is not Kind.BARRIER], inner)
    lifetimes: dict[Buffer | Kernel, range] = {}
    sizes: dict[Buffer | Kernel, int] = {}
    for time, kernel in enumerate(plan.kernels):
        for buffer in touched[kernel]:
            lifetimes[buffer] = range(lifetimes.get(buffer, range(time, time)).start, time + 1)
            sizes[buffer] = buffer.bytes
        if graphs := kernel.nodes[0].graphs:
            lifetimes[kernel], sizes[kernel] = range(time, time + 1), max(inner[x].bytes for x in graphs)
    _place(plan, lifetimes, sizes)
    return plan


def _temporaries(kernel: Kernel, graph: Graph) -> Iterator[Buffer]:
    own = {target.buffer for node in kernel.nodes for target in node.targets}
    read = (ref.buffer for node in kernel.nodes for ref in node.reads if ref.buffer not in own)
    roots = (buffer.root for buffer in (*read, *kernel.stored))
    return (root for root in roots if root.storage is Storage.SCRATCH and root.owner is graph)


def _scheduled(kernels: list[Kernel], touched: dict[Kernel, dict[Buffer, None]]) -> list[Kernel]:
    index, seen, steps = {kernel: at for at, kernel in enumerate(kernels)}, set[Buffer](), []
    for kernel in kernels:
        made = sum(buffer.bytes for buffer in touched[kernel] if buffer not in seen)
        seen.update(touched[kernel])
        steps.append(
            Step([index[x] for x in kernel.needs], made, {x: x.bytes for x in touched[kernel]}, False)
        )
    return [kernels[at] for at in low_peak_order(steps)]


def _place(plan: Plan, lifetimes: dict[Buffer | Kernel, range], sizes: dict[Buffer | Kernel, int]) -> None:
    """The largest first, each in the lowest gap that is free for as long as it lives."""
    placed: list[tuple[int, int, int, int]] = []
    for item in sorted(sizes, key=lambda x: -sizes[x]):
        life, size, offset = lifetimes[item], sizes[item], 0
        alignment = ALIGNMENT if size >= ALIGNMENT or isinstance(item, Kernel) else 16
        for low, high, start, stop in placed:
            if low >= offset + size:
                break
            if start < life.stop and life.start < stop:
                offset = max(offset, -(-high // alignment) * alignment)
        insort(placed, (offset, offset + size, life.start, life.stop))
        plan.offsets[item], plan.bytes = offset, max(plan.bytes, offset + size)
