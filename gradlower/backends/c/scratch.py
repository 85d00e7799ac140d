"""The order in which a graph's kernels run, and where its temporary buffers lie in the scratch block."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from gradlower.analysis.liveness import Orders, Routine, Task
from gradlower.analysis.placement import Placement, placed
from gradlower.backends.c.fusion import fused
from gradlower.backends.c.graph import Buffer, Graph, Kernel, Kind, Node, Storage
from gradlower.backends.c.in_place import order_in_place
from gradlower.passes.scheduling import Step, low_peak_order

ALIGNMENT = 64


@dataclass(eq=False)
class Schedule(Routine):
    """A graph, with a task for each kernel. Its tensors are buffers, of no size if they lie elsewhere."""

    kernels: list[Kernel]


def schedule_of(graph: Graph) -> Schedule:
    kernels = fused(order_in_place(graph))
    touched = {kernel: dict.fromkeys(_temporaries(kernel, graph)) for kernel in kernels}
    kernels = [x for x in _scheduled(kernels, touched) if x.nodes[0].kind is not Kind.BARRIER]
    tasks = [_task(kernel) for kernel in kernels]
    buffers = (x for task in tasks for x in (*task.reads, *task.makes) if isinstance(x, Buffer))
    return Schedule(graph.name, tasks, {x: x.bytes * _is_temporary(x, graph) for x in buffers}, kernels)


def scratch_of(schedule: Routine, orders: Orders) -> Placement:
    return placed(schedule, orders, lambda size: ALIGNMENT if size >= ALIGNMENT else 16)


def _task(kernel: Kernel) -> Task:
    nodes = kernel.nodes
    bases = {x: x.home for x in kernel.stored if x.home and not _is_unfilled(x.home)}
    return Task(
        list(dict.fromkeys((*_operands(kernel), *bases.values()))),
        kernel.stored,
        sum(map(_flops, nodes)),
        lambda: kernel.origin,
        -1 if nodes[0].graphs else math.inf,
        bases,
        [schedule_of(x) for x in nodes[0].graphs],
        any(node.can_fail for node in nodes),
    )


def _is_unfilled(buffer: Buffer) -> bool:
    return buffer.storage is Storage.SCRATCH and not buffer.producer and not buffer.home


def _flops(node: Node) -> int:
    if node.kind is Kind.CONTRACT:
        return 2 * node.count * math.prod(axis.size for axis in node.summed)
    return node.count if node.function not in ("", "copy", "set") else 0


def _operands(kernel: Kernel) -> Iterator[Buffer]:
    own = {target.buffer for node in kernel.nodes for target in node.targets}
    return (ref.buffer for node in kernel.nodes for ref in node.reads if ref.buffer not in own)


def _is_temporary(buffer: Buffer, graph: Graph) -> bool:
    return buffer.root.storage is Storage.SCRATCH and buffer.root.owner is graph


def _temporaries(kernel: Kernel, graph: Graph) -> Iterator[Buffer]:
    return (x.root for x in (*_operands(kernel), *kernel.stored) if _is_temporary(x, graph))


def _scheduled(kernels: list[Kernel], touched: dict[Kernel, dict[Buffer, None]]) -> list[Kernel]:
    index, seen, steps = {kernel: at for at, kernel in enumerate(kernels)}, set[Buffer](), []
    for kernel in kernels:
        made = sum(buffer.bytes for buffer in touched[kernel] if buffer not in seen)
        seen.update(touched[kernel])
        steps.append(
            Step([index[x] for x in kernel.needs], made, {x: x.bytes for x in touched[kernel]}, False)
        )
    return [kernels[at] for at in low_peak_order(steps)]
