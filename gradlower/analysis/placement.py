"""Where tensors lie in one block of memory, which those that are never live together may share."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gradlower.analysis.liveness import Lifetime, Orders, Routine, lifetimes, tasks_in_order


class Placement(NamedTuple):
    bytes: int
    # For each task that runs, the offset of each tensor that it touches, and of its calls under `CALLED`.
    offsets: list[Mapping[Any, int]]
    inner: Mapping[Routine, Placement]


CALLED = object()


def placed(routine: Routine, orders: Orders, alignment: Callable[[int], int]) -> Placement:
    """The largest first. A loop or a branch gets one piece, within which its routines are placed alike."""
    tasks, touched = tasks_in_order(routine, orders), lifetimes(routine, orders)
    inner = {x: placed(x, orders, alignment) for task in tasks for x in task.calls}
    for time, task in enumerate(tasks):
        if task.calls:
            touched[time][CALLED] = Lifetime(max(inner[x].bytes for x in task.calls), time, time, task)
    lives = sorted(dict.fromkeys(x for own in touched for x in own.values()), key=lambda x: -x.bytes)
    offsets = dict(zip(lives, first_fit(lives, alignment), strict=True))
    size = max((offset + life.bytes for life, offset in offsets.items()), default=0)
    return Placement(size, [{key: offsets[x] for key, x in own.items()} for own in touched], inner)


def first_fit(lives: Sequence[Lifetime], alignment: Callable[[int], int]) -> Iterator[int]:
    """For each in turn, the lowest offset that is free while it lives. `alignment` goes by its bytes.

    Two lifetimes overlap if one starts within the other. A segment tree over time finds both kinds, with
    neighbours in memory joined, so that thousands of live tensors need not be visited one by one.
    """
    leaves = 1 + max((life.last for life in lives), default=0)
    starting, spanning = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for life in lives:
        leaf = leaves + life.first
        above, within = [leaf >> x for x in range(leaf.bit_length())], list(_cover(leaf, leaves + life.last))
        taken = [x for x in (*map(starting.get, within), *map(spanning.get, above)) if x]
        yield (offset := _lowest_gap(taken, life.bytes, alignment(life.bytes)))
        for edges in (*(starting[x] for x in above), *(spanning[x] for x in within)) if life.bytes else ():
            _take(edges, offset, offset + life.bytes)


def _cover(first: int, last: int) -> Iterator[int]:
    """The fewest nodes that have just these leaves."""
    while first <= last:
        if first % 2:
            yield first
        if not last % 2:
            yield last
        first, last = (first + 1) // 2, (last - 1) // 2


def _take(edges: list[int], low: int, high: int) -> None:
    """`edges` are in turn the starts and the ends of the ranges that are taken."""
    start, stop = bisect_left(edges, low), bisect_right(edges, high)
    edges[start:stop] = (low, high)[start % 2 : 2 - stop % 2]


def _lowest_gap(taken: Sequence[Sequence[int]], size: int, alignment: int) -> int:
    offset, tried = 0, -1
    while size and offset != tried:
        tried = offset
        for edges in taken:
            at = bisect_right(edges, offset) // 2 * 2
            while at < len(edges) and edges[at] < offset + size:
                offset, at = -(-edges[at + 1] // alignment) * alignment, at + 2
    return offset
