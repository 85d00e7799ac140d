"""How many rows the buffers of a loop's lists need, where the loop pushes to them."""

from __future__ import annotations

from gradlower.analysis.layouts import ROWS, Capacity, Layout, Path
from gradlower.analysis.trip_counts import TripCount
from gradlower.dialects.sizes import Dim, Size, Unknown

_NO_BOUND = (
    "the length of a list has no bound; give the loop `maximum_iterations`, or the TensorArray a fixed `size`"
)


class Capacities:
    """Widening never ends for a list that gains an item in each iteration. This extrapolates instead.

    Such a list is then *fixed*: its limit is set to its capacity, so that a push no longer enlarges it.
    """

    def __init__(self, entry: Layout) -> None:
        self._history = [_lists(entry)]  # Enough for 0, 1, 2, ... iterations.
        self._last_results: dict[Path, Capacity] = {}
        self._fixed = Layout()
        self.with_own_limits = Layout()  # The fixed lists as they are after the loop.

    def kept_fixed(self, layout: Layout) -> Layout:
        """A join drops the limit of a fixed list, which may also have received another fixed list."""
        sizes = {capacity.rows for capacity in _lists(self._fixed).values()}
        for path, capacity in _lists(layout).items():
            if capacity.rows in sizes and capacity.rows != self._history[-1].get(path, capacity).rows:
                self._fix(path, capacity.rows, capacity.limit)
            if path in self._fixed and capacity.rows not in sizes:
                raise Unknown("it pushes to a list after a branch that may replace it; push in each branch")
        return layout | self._fixed

    def widened(self, layout: Layout, results: Layout, trips: TripCount | None, can_fix: bool) -> Layout:
        """Takes the layout that one more iteration needs, and that of the body's results."""
        history, earlier, self._last_results = self._history, self._last_results, _lists(results)
        history.append(latest := _lists(layout))
        gains = _gains(history[-2], latest)
        # A write at an index enlarges a list once. If lists grow twice in a row, the loop pushes.
        if can_fix and gains and len(history) > 2 and _gains(history[-3], history[-2]):
            growing = [*(gains | _gains(earlier, self._last_results))]
            room = self._room(growing, list(gains.values()), trips)
            for path in growing:
                self._fix(path, _within(latest[path].limit, room), latest[path].limit)
            history[-1] = _lists(layout | self._fixed)
        return layout | self._fixed

    def _room(self, paths: list[Path], gains: list[Dim], trips: TripCount | None) -> Dim | None:
        """One capacity for all of these lists, since a loop may hand one list's buffer to another."""
        seen = [(step, x[path].rows) for step, x in enumerate(self._history) for path in paths if path in x]
        if not trips or any(isinstance(n, Size) for n in (*gains, *(rows for _, rows in seen))):
            return None
        gain = max(map(int, gains))
        return max(int(rows) - step * gain for step, rows in seen) + trips.most * gain

    def _fix(self, path: Path, rows: Dim, limit: Dim) -> None:
        own = _lists(self.with_own_limits).get(path)
        self.with_own_limits[path] = Capacity(rows, own.limit if own else limit)
        self._fixed[path] = Capacity(rows, rows)


def _lists(layout: Layout) -> dict[Path, Capacity]:
    """The capacities of the lists that are not items of another."""
    return {path: x for path, x in layout.items() if isinstance(x, Capacity) and ROWS not in path}


def _gains(before: dict[Path, Capacity], after: dict[Path, Capacity]) -> dict[Path, Dim]:
    common = (path for path in after if path in before)
    return {x: after[x].rows - before[x].rows for x in common if after[x].rows != before[x].rows}


def _within(limit: Dim, room: Dim | None) -> Dim:
    """A buffer has one row at least, since a runtime may prepare a write that never runs."""
    if isinstance(room, int):
        return max(room, 1) if isinstance(limit, Size) or limit < 0 else min(max(room, 1), limit)
    if limit != -1:
        return limit
    if room is None or not room.at_least(1):
        raise Unknown(_NO_BOUND)
    return room
