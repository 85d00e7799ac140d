"""What the runtimes add to the limits in backends/limits.py: static tensors, and names without a dialect."""

from __future__ import annotations

from typing import Any

from gradlower.analysis.facts import Facts
from gradlower.dialects.functions import callees
from gradlower.dialects.operation import TableOp


def why_not_static(op: TableOp, facts: Facts) -> str | None:
    """Why a runtime without dynamic tensors cannot allocate the op's results, or None if it can."""
    # Micro takes an empty result for a dynamic one, unless it is that of a reshape.
    if op.operands and op.name != "tfl.reshape" and any(0 in (facts[x].shape or ()) for x in op.results):
        return "cannot give an empty result"
    # A new op that runs functions has no shapes until it takes those of the op that it replaces.
    results = (facts[x] for x in op.results if facts[x].shape is not None or not callees(op))
    unknown = (x for x in results if (x.dtype.is_numeric or "quant" in x.dtype.name) and not x.is_static)
    return next((f"needs a result of known shape, not {x}" for x in unknown), None)


def by_name(table: dict[str, Any], prefix: str = "tfl.") -> dict[str, Any]:
    """A key may list several names."""
    return {prefix + name: entry for names, entry in table.items() for name in names.split()}
