"""What the middle knows of a target."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType

from xdsl.ir import Operation

from gradlower.analysis.facts import Facts
from gradlower.dialects.operation import TableOp
from gradlower.rules.library import Rules


class Target:
    """An op is legal if `why_illegal` has nothing against it, or against the ops that it converts to.

    This base class takes every op. `backends.backend.Backend` adds what it takes to compile for a target.
    """

    name = "any target"
    static_shapes = False  # Whether an op is illegal where a size is unknown.
    keeps_loops = False  # Whether even a short loop stays a loop.
    # What the user is told if the rule of that name fires.
    notices: Mapping[str, str] = MappingProxyType({})
    own_rules = Rules()  # Those in the folder of a user's target. `tuning` and `conversions` include them.

    @property
    def tuning(self) -> Rules:
        """Rules that choose the faster of two legal forms."""
        return Rules()

    @property
    def conversions(self) -> Rules:
        """Rules from `tf` ops to the target's own, which its back end applies in the end."""
        return Rules()

    def why_illegal(self, op: TableOp, facts: Facts) -> str | None:
        """Why the target cannot run an op as it stands, or None if it can. A way out may follow a "; "."""
        return None

    def why_unknown_illegal(self, op: Operation, facts: Facts) -> str | None:
        """The same for an op that has no row, which a target can only take as the program has it."""
        return "gradlower does not know this op"
