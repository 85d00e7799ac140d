"""What recomputation asks of a back end."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from gradlower.analysis.liveness import Orders, Routine


class Usage(NamedTuple):
    """In bytes."""

    total: int  # What a budget bounds.
    fixed: int  # Always taken, as by variables. The rest is tensors and the gaps between them.


class MemoryModel(Protocol):
    """A compiled program as its runtime holds it in memory."""

    total_is: str  # As in "arena".
    fixed_is: str
    task_bytes: int  # What one more task adds to the fixed part, roughly.

    @property
    def signatures(self) -> Mapping[str, Routine]: ...

    def adopt(self, orders: Orders) -> Usage:
        """Makes the program run in these orders, whichever it had before, and measures it exactly."""


class Plan(NamedTuple):
    """A program's memory, with the tensors that are live at any one time kept within a limit."""

    model: MemoryModel
    usage: Usage
    orders: Orders
    limit: int | None = None
    unlimited: Usage | None = None  # For comparison.
