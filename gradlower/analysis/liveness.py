"""When each tensor of a function is in memory, given an order in which its ops run, some more than once."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Task:
    """An op, or a kernel of fused ops, as far as memory goes."""

    reads: Sequence[Hashable]  # Each once.
    makes: Sequence[Hashable]
    flops: int
    label: Callable[[], str]  # Where it comes from.
    # The last task ahead of which it gives the same results again. -1 if it must run just once.
    repeatable_until: float = math.inf
    overwrites: Mapping[Any, Hashable] = field(default_factory=dict)  # Whose place a result takes.
    calls: Sequence[Routine] = ()  # Of a loop or a branch.
    may_fail: bool = False  # If so, it keeps its turn, which may be ahead of all changes to variables.


@dataclass(eq=False)
class Routine:
    """A function's tasks in their order, with the bytes of each tensor. One that no task makes is given."""

    name: str
    tasks: Sequence[Task]
    sizes: Mapping[Hashable, int]

    def bytes_of(self, tensors: Sequence[Hashable]) -> int:
        return sum(self.sizes[x] for x in tensors)


# Tasks by index, for each routine that does not keep its own order. A task reads the newest copy of a tensor.
Orders: TypeAlias = Mapping[Routine, Sequence[int]]


@dataclass(eq=False)
class Lifetime:
    bytes: int
    first: int
    last: int
    maker: Task | None


def tasks_in_order(routine: Routine, orders: Orders) -> Sequence[Task]:
    return [routine.tasks[at] for at in orders[routine]] if routine in orders else routine.tasks


def lifetimes(routine: Routine, orders: Orders) -> list[dict[Hashable, Lifetime]]:
    """For each task that runs, those of the tensors that it touches."""
    newest: dict[Hashable, Lifetime] = {}
    touched = []
    for time, task in enumerate(tasks_in_order(routine, orders)):
        for x in task.reads:
            if x not in newest:
                newest[x] = Lifetime(routine.sizes[x], 0, 0, None)
            newest[x].last = time
        for x in task.makes:
            is_fresh = x not in task.overwrites
            newest[x] = (
                Lifetime(routine.sizes[x], time, time, task) if is_fresh else newest[task.overwrites[x]]
            )
        touched.append({x: newest[x] for x in (*task.reads, *task.makes)})
    return touched


def timeline(routine: Routine, orders: Orders) -> list[Lifetime]:
    """Every lifetime, with a call laid out as the one of its routines that needs the most."""
    tasks, found = tasks_in_order(routine, orders), dict[Lifetime, None]()
    inner, starts = list[Lifetime](), [0]
    for task, touched in zip(tasks, lifetimes(routine, orders), strict=True):
        found.update(dict.fromkeys(touched.values()))
        called = max((timeline(x, orders) for x in task.calls), key=peak_of, default=[])
        inner += (Lifetime(x.bytes, x.first + starts[-1], x.last + starts[-1], x.maker) for x in called)
        starts.append(starts[-1] + 1 + max((x.last for x in called), default=0))
    return [Lifetime(x.bytes, starts[x.first], starts[x.last + 1] - 1, x.maker) for x in found] + inner


def live_bytes(lives: Sequence[Lifetime]) -> list[int]:
    """At each time."""
    changes = [0] * (max((x.last for x in lives), default=0) + 2)
    for life in lives:
        changes[life.first] += life.bytes
        changes[life.last + 1] -= life.bytes
    return list(accumulate(changes[:-1]))


def peak_of(lives: Sequence[Lifetime]) -> int:
    return max(live_bytes(lives))
