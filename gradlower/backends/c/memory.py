"""The memory model of C: the state, and one block of scratch that the signatures share.

Its tasks are the kernels as they are finally fused and ordered. One that runs again is the same C function,
so it gives the same bits, which a formula that was copied and then fused with others might not.
"""

from __future__ import annotations

from collections.abc import Mapping

from gradlower.analysis.liveness import Orders, Routine
from gradlower.backends.c.scratch import ALIGNMENT, scratch_of
from gradlower.passes.memory_model import Usage


class StateAndScratch:
    total_is, fixed_is, task_bytes = "state and scratch", "the state", 0

    def __init__(self, signatures: Mapping[str, Routine], state_bytes: int, spares_memory: bool) -> None:
        self.signatures, self._state_bytes, self.spares_memory = signatures, state_bytes, spares_memory

    def adopt(self, orders: Orders) -> Usage:
        """Changes nothing yet: the writer takes its orders from the plan's limit."""
        scratch = max([ALIGNMENT, *(scratch_of(x, orders).bytes for x in self.signatures.values())])
        return Usage(self._state_bytes + scratch, self._state_bytes)
