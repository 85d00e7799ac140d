"""The last word before a file is written: every op that is left must run on the target."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation

from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, op_name
from gradlower.errors import Diagnostic, note
from gradlower.passes.options import Options
from gradlower.passes.rewriting import fallback_rules
from gradlower.rules.driver import reasons
from gradlower.rules.facts import Facts
from gradlower.rules.library import legalizing_rules
from gradlower.targets import target_named


def illegal_ops(function: FuncOp, options: Options, facts: Facts) -> Iterator[Diagnostic]:
    """One error for each op of the source, however many illegal ops it was lowered to."""
    reported = set()
    for op in function.body.ops:
        if (fault := _fault(op, options, facts)) and (place := fault.location or op) not in reported:
            reported.add(place)
            yield fault


def _fault(op: Operation, options: Options, facts: Facts) -> Diagnostic | None:
    target = target_named(options.target)
    if isinstance(op, ReturnOp):
        return None
    if not isinstance(op, TableOp):
        advice = note(
            "gradlower does not know this op; express it with the ops in docs/ops.md before exporting"
        )
        return at_op(op, f"cannot lower '{op_name(op)}' for {target.name}", [advice])
    if op.name.startswith("tfl."):
        objection = None if target.runs_unlisted_ops else target.objection(op, facts)
        return at_op(op, objection) if objection else None
    candidates = options.own_rules + legalizing_rules() + fallback_rules()
    notes = reasons(op, candidates, options.settings(for_target=True), facts)
    advice = note("change the model to avoid this case, or give a rule for it with --patterns")
    return at_op(op, f"cannot lower '{op.name}' for {target.name}", [*notes, advice])
