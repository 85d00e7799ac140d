"""A topological order that is kept up while edges are added and vertices merge (Pearce and Kelly, 2006).

A search only visits what lies between its two ends in that order, which keeps fusion close to linear.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

Vertex = TypeVar("Vertex", bound=Hashable)


class Ordering(Generic[Vertex]):
    def __init__(self) -> None:
        self.position: dict[Vertex, int] = {}
        # Dictionaries serve as sets with a fixed order, so that the output is the same on every run.
        self.before: dict[Vertex, dict[Vertex, None]] = {}
        self._after: dict[Vertex, dict[Vertex, None]] = {}
        # Paths found before. The one from an activation to its gradient leads through all later layers.
        self._shortcuts: dict[Vertex, Vertex] = {}
        self._added = 0

    @property
    def vertices(self) -> list[Vertex]:
        return sorted(self.position, key=self.position.__getitem__)

    def add(self, vertex: Vertex) -> None:
        self.position[vertex], self.before[vertex], self._after[vertex] = self._added, {}, {}
        self._added += 1

    def reaches(self, start: Vertex, end: Vertex) -> bool:
        return end in self._between(start, end, self._after)

    def connect(self, first: Vertex, second: Vertex) -> None:
        """Expects that `second` does not reach `first`."""
        if self.position[first] > self.position[second]:
            self._swap(self._between(second, first, self._after), self._between(first, second, self.before))
        self._after[first][second] = self.before[second][first] = None

    def merge(self, gone: Vertex, kept: Vertex) -> bool:
        """Declines if a path between the two leads through a third vertex."""
        first, second = sorted((gone, kept), key=self.position.__getitem__)
        if (later := self._passed_by(first, second)) is None:
            return False
        earlier = self._between(second, first, self.before)
        earlier.pop(first, None)
        self._swap(later, earlier)  # Which makes the two neighbours.
        del self.position[gone]
        for edges, reverse in ((self._after, self.before), (self.before, self._after)):
            for other in edges.pop(gone):
                del reverse[other][gone]
                if other is not kept:
                    edges[kept][other] = reverse[other][kept] = None
        return True

    def _passed_by(self, first: Vertex, second: Vertex) -> dict[Vertex, None] | None:
        """All that `first` leads to ahead of `second`, or None if one of those leads on to `second`."""
        found, pending, end = {first: None}, [first], self.position[second]
        while pending:
            vertex = pending.pop()
            for other in (*self._after[vertex], self._shortcuts.get(vertex, vertex)):
                if other not in found and self.position.get(other, end) < end:
                    if other in self.before[second]:
                        self._shortcuts[first] = other
                        return None
                    found[other] = None
                    pending.append(other)
        return found

    def _between(
        self, start: Vertex, end: Vertex, edges: Mapping[Vertex, Mapping[Vertex, None]]
    ) -> dict[Vertex, None]:
        """All that the edges lead to from `start`, without passing the position of `end`."""
        low, high = sorted((self.position[start], self.position[end]))
        found, pending = {start: None}, [start]
        while pending:
            for other in edges[pending.pop()]:
                if other not in found and low <= self.position[other] <= high:
                    found[other] = None
                    pending.append(other)
        return found

    def _swap(self, later: Mapping[Vertex, None], earlier: Mapping[Vertex, None]) -> None:
        moved = [x for part in (earlier, later) for x in sorted(part, key=self.position.__getitem__)]
        self.position.update(zip(moved, sorted(self.position[x] for x in moved), strict=True))
