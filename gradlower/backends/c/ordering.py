"""A topological order that is kept up while edges are added and vertices merge.

A search only visits what lies between its two ends in that order, which keeps fusion close to linear.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import count
from typing import Generic, TypeVar

Vertex = TypeVar("Vertex", bound=Hashable)
_AHEAD, _BEHIND = -1, 1


class Ordering(Generic[Vertex]):
    def __init__(self) -> None:
        # Each ends in 0, so there is always room on both sides: (3, -1, 5, 0) < (3, 0) < (3, 1, -6, 0).
        self._position: dict[Vertex, tuple[int, ...]] = {}
        # Dictionaries serve as sets with a fixed order, so that the output is the same on every run.
        self.before: dict[Vertex, dict[Vertex, None]] = {}
        self._after: dict[Vertex, dict[Vertex, None]] = {}
        # Paths found before. The one from an activation to its gradient leads through all later layers.
        self._shortcuts: dict[Vertex, Vertex] = {}
        self._numbers = count()

    @property
    def vertices(self) -> list[Vertex]:
        return sorted(self._position, key=self._position.__getitem__)

    def add(self, vertex: Vertex) -> None:
        self._position[vertex], self.before[vertex], self._after[vertex] = (next(self._numbers), 0), {}, {}

    def reaches(self, start: Vertex, end: Vertex) -> bool:
        return start == end or any(x in self.before[end] for x in (start, *self._later(start, end, {})))

    def connect(self, first: Vertex, second: Vertex) -> None:
        """Expects that `second` does not reach `first`."""
        if self._position[first] > self._position[second]:
            self._move([second, *self._later(second, first, {})], _BEHIND, first)
        self._after[first][second] = self.before[second][first] = None

    def merge(self, gone: Vertex, kept: Vertex) -> bool:
        """Declines if a path between the two leads through a third vertex."""
        if (place := self._meeting_place(*sorted((gone, kept), key=self._position.__getitem__))) is None:
            return False
        self._position[kept] = self._position[place]
        del self._position[gone]
        for edges, reverse in ((self._after, self.before), (self.before, self._after)):
            for other in edges.pop(gone):
                del reverse[other][gone]
                if other is not kept:
                    edges[kept][other] = reverse[other][kept] = None
        return True

    def _meeting_place(self, first: Vertex, second: Vertex) -> Vertex | None:
        """Searches from both ends in turn, and moves out of the way whichever side has fewer vertices."""
        later, earlier = dict[Vertex, Vertex](), dict[Vertex, Vertex]()
        backwards = self._between(second, first, second, self.before, {}, earlier)
        for vertex in self._later(first, second, later):
            if vertex in self.before[second]:
                on_path = vertex
                while on_path in later:
                    self._shortcuts[on_path := later[on_path]] = vertex
                return None
            if (other := next(backwards, None)) is None:
                self._move(earlier, _AHEAD, first)
                return first
            if other in self._after[first]:
                return None
        self._move(later, _BEHIND, second)
        return second

    def _later(self, start: Vertex, end: Vertex, found: dict[Vertex, Vertex]) -> Iterator[Vertex]:
        return self._between(start, start, end, self._after, self._shortcuts, found)

    def _between(
        self,
        start: Vertex,
        first: Vertex,
        last: Vertex,
        edges: Mapping[Vertex, Iterable[Vertex]],
        shortcuts: Mapping[Vertex, Vertex],
        found: dict[Vertex, Vertex],
    ) -> Iterator[Vertex]:
        """What `start` leads to between `first` and `last`. `found` maps each to the one that led to it."""
        low, high, pending = self._position[first], self._position[last], [start]
        while pending:
            vertex = pending.pop()
            for other in (*edges[vertex], shortcuts.get(vertex, start)):
                if other not in found and low < self._position.get(other, high) < high:
                    found[other] = vertex
                    pending.append(other)
                    yield other

    def _move(self, moved: Iterable[Vertex], side: int, anchor: Vertex) -> None:
        """Right next to `anchor`, in their own order. No other position changes."""
        for vertex in sorted(moved, key=self._position.__getitem__, reverse=side == _BEHIND):
            self._position[vertex] = (*self._position[anchor][:-1], side, -side * next(self._numbers), 0)
