"""Chooses the tensors to drop and compute again, by running a routine in thought with a limit on its memory.

When the next task does not fit, the tensor goes that costs the least work for each byte and each task that
it stays away. Its cost includes that of its dropped neighbours, which spreads those that stay over a chain.
This is dynamic tensor rematerialization (Kirisame et al., 2021), with every later use known.

A tensor is *wanted* while a task will still read it, for the first time or again. One that is wanted but not
in memory has a maker that *waits*: that may run again when the tensor is due, and its operands are wanted.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gradlower.analysis.liveness import Orders, Routine, peak_of, timeline

_SMALL = 16  # A tensor is not worth computing again next to one that is this many times as large.
_LONGEST_RECIPE = 128  # In tasks.
_MOST_RUNS = 6  # Of a task, on average. Below some limit their number explodes.
_STALE = 1.2  # The factor by which a tensor's score may have risen since it was queued.


def orders_within(routines: Iterable[Routine], limit: int, task_bytes: int) -> Orders | None:
    """Orders that keep the live bytes within the limit, as far as they can. None if that takes too long."""
    orders: dict[Routine, list[int]] = {}
    limits: dict[Routine, int] = {}
    pending = [(routine, limit) for routine in routines]
    for routine, room in pending:
        if room < limits.get(routine, room + 1):
            limits[routine], run = room, _Run(routine, room, task_bytes)
            if not run.finish():
                return None
            if len(run.order) > len(routine.tasks):
                orders[routine] = _without_unread(routine, run.order)
            pending += run.room_for_calls
    return orders


def _without_unread(routine: Routine, order: list[int]) -> list[int]:
    """A task whose results were dropped before their first use just runs later."""
    runs, read, kept = Counter(order), set[Hashable](), []
    for index in reversed(order):
        task = routine.tasks[index]
        if runs[index] == 1 or task.may_fail or not read.isdisjoint(task.makes):
            kept.append(index)
            read.difference_update(task.makes)
            read.update(task.reads)
    return kept[::-1]


@dataclass(eq=False)
class _Segment:
    """Waiting tasks that feed each other, as a set for union-find."""

    work: int
    joined: _Segment | None = None

    @property
    def root(self) -> _Segment:
        root = self
        while root.joined:
            root.joined = root.joined.joined or root.joined
            root = root.joined
        return root


class _Recipe(NamedTuple):
    """What it takes to drop a tensor."""

    tasks: list[int]  # They will wait.
    kept: list[Hashable]  # Operands of those that were no longer wanted, and now stay in memory after all.
    neighbours: list[_Segment]
    due: int
    score: float


class _Run:
    def __init__(self, routine: Routine, limit: int, task_bytes: int) -> None:
        self._tasks, self._sizes, self._task_bytes = routine.tasks, routine.sizes, task_bytes
        touched = [routine.bytes_of([*x.reads, *x.makes]) for x in routine.tasks]
        self._work = [1 + task.flops + size for task, size in zip(self._tasks, touched, strict=True)]
        least = max(
            (x - routine.bytes_of([*t.overwrites]) for t, x in zip(self._tasks, touched, strict=True)),
            default=0,
        )
        self._limit = max(limit, least)
        self._least_size = sum(self._sizes.values()) / max(len(self._sizes), 1) / _SMALL
        self._maker = {x: at for at, task in enumerate(self._tasks) for x in task.makes}
        self._overwritten = {x: at for at, task in enumerate(self._tasks) for x in task.overwrites.values()}
        self._uses: defaultdict[Hashable, list[int]] = defaultdict(list)  # Those to come, the next one last.
        for at, task in reversed(list(enumerate(self._tasks))):
            for x in task.reads:
                self._uses[x].append(at)
        # The waiting tasks that read each tensor, and when each is due.
        self._waiting: defaultdict[Hashable, dict[int, int]] = defaultdict(dict)
        self._segments: dict[int, _Segment] = {}
        self._resident = {x for x in self._uses if x not in self._maker}
        self._live, self._now = routine.bytes_of([*self._resident]), 0
        self._pinned: Counter[Hashable] = Counter()
        self._queue: list[tuple[float, int, Hashable]] = []
        self._tickets, self._ticket_of = itertools.count(), dict[Hashable, int]()
        self.order: list[int] = []
        self.room_for_calls: list[tuple[Routine, int]] = []

    def finish(self) -> bool:
        for now in range(len(self._tasks)):
            self._now, path = now, [self._pin(now)]
            while path:
                missing = [x for x in self._tasks[path[-1]].reads if x not in self._resident]
                if missing:
                    path.append(self._pin(self._maker[missing[0]]))
                elif len(self.order) < _MOST_RUNS * len(self._tasks):
                    self._run(path.pop(), is_again=bool(path))
                else:
                    return False
        return True

    def _pin(self, index: int) -> int:
        self._pinned.update((*self._tasks[index].reads, *self._tasks[index].makes))
        return index

    def _run(self, index: int, is_again: bool) -> None:
        task = self._tasks[index]
        fresh = sum(
            self._sizes[x] for x in task.makes if x not in self._resident and x not in task.overwrites
        )
        self._make_room(fresh + max((peak_of(timeline(x, {})) for x in task.calls), default=0))
        self.room_for_calls += ((x, self._limit - self._live - fresh) for x in task.calls)
        self.order.append(index)
        if is_again:
            self._segments.pop(index).root.work -= self._work[index]
        for x in task.reads:
            if is_again:
                del self._waiting[x][index]
            else:
                self._uses[x].pop()
        self._hold(task.makes)
        for x in (*task.reads, *task.makes):
            self._pinned[x] -= 1
            if self._is_wanted(x):
                self._offer(x)
            else:
                self._free(x)

    def _hold(self, tensors: Iterable[Hashable]) -> None:
        self._live += sum(self._sizes[x] for x in tensors if x not in self._resident)
        self._resident.update(tensors)

    def _free(self, tensor: Hashable) -> None:
        self._live -= self._sizes[tensor]
        self._resident.remove(tensor)
        self._ticket_of.pop(tensor, None)

    def _is_wanted(self, tensor: Hashable) -> bool:
        return bool(self._uses[tensor] or self._waiting[tensor])

    def _due(self, tensor: Hashable) -> int:
        return min((*self._uses[tensor][-1:], *self._waiting[tensor].values()))

    def _offer(self, tensor: Hashable, score: float | None = None) -> None:
        """Queues a tensor for dropping. Until it comes up, a lower bound stands for its score."""
        if (size := self._sizes[tensor]) > self._least_size and tensor in self._maker:
            score = score or self._work[self._maker[tensor]] / size / (self._due(tensor) - self._now + 1)
            self._ticket_of[tensor] = ticket = next(self._tickets)
            heapq.heappush(self._queue, (score, ticket, tensor))

    def _make_room(self, size: int) -> None:
        while self._live + size > self._limit and self._queue:
            score, ticket, tensor = heapq.heappop(self._queue)
            # One that cannot go now is offered again after its next use.
            if self._ticket_of.get(tensor) == ticket and not self._pinned[tensor]:
                if (recipe := self._recipe(tensor)) and recipe.score > score * _STALE:
                    self._offer(tensor, recipe.score)
                elif recipe:
                    self._drop(tensor, recipe)

    def _can_repeat(self, index: int, due: int) -> bool:
        task = self._tasks[index]
        ends = (at for x in task.reads if (at := self._overwritten.get(x, index)) != index)
        return due <= min((task.repeatable_until, *ends))

    def _recipe(self, tensor: Hashable) -> _Recipe | None:
        size, due, tasks, kept = self._sizes[tensor], self._due(tensor), [self._maker[tensor]], []
        if not self._can_repeat(tasks[0], due):
            return None
        for x in (x for index in tasks for x in self._tasks[index].reads):
            if self._is_wanted(x) or x in kept or (maker := self._maker.get(x)) in tasks:
                continue
            should_repeat = x in self._overwritten or self._sizes[x] * _SMALL > size
            if (
                should_repeat
                and maker is not None
                and len(tasks) < _LONGEST_RECIPE
                and self._can_repeat(maker, due)
            ):
                tasks.append(maker)
            elif x in self._overwritten:
                return None
            else:
                kept.append(x)
        if (gain := size - sum(self._sizes[x] for x in kept) - self._task_bytes * len(tasks)) <= 0:
            return None
        missing = (x for index in tasks for x in self._tasks[index].reads if x not in self._resident)
        near = (*tasks, *self._waiting[tensor], *(self._maker.get(x) for x in missing))
        neighbours = list(dict.fromkeys(self._segments[x].root for x in near if x in self._segments))
        work = sum(self._work[x] for x in tasks if x not in self._segments) + sum(x.work for x in neighbours)
        return _Recipe(tasks, kept, neighbours, due, work / gain / (due - self._now + 1))

    def _drop(self, tensor: Hashable, recipe: _Recipe) -> None:
        self._free(tensor)
        self._hold(recipe.kept)
        segment = _Segment(sum(x.work for x in recipe.neighbours))
        for neighbour in recipe.neighbours:
            neighbour.joined = segment
        for index in recipe.tasks:
            segment.work += self._work[index] * (index not in self._segments)
            self._segments[index] = segment
            for x in self._tasks[index].reads:
                self._waiting[x][index] = min(recipe.due, self._waiting[x].get(index, recipe.due))
        for x in recipe.kept:
            self._offer(x)
