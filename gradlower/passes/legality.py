"""The last word before a file is written: every op that is left must run on the target."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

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
    """One error for each op of the source that is a cause, however many illegal ops it was lowered to."""
    needs_sizes = target_named(options.target).static_shapes
    reported, shapeless = set(), set[SSAValue]()  # The values whose shapes an illegal op leaves unknown.
    for op in function.body.ops:
        is_consequence = isinstance(op, TableOp) and not shapeless.isdisjoint(op.operands)
        fault = None if is_consequence or _is_bridge(op, facts) else _fault(op, options, facts)
        if fault or is_consequence:
            shapeless.update(
                x for x in op.results if facts[x].shape is None or (needs_sizes and not facts[x].is_static)
            )
        if fault and (place := fault.location or op) not in reported:
            reported.add(place)
            yield fault


def _is_bridge(op: Operation, facts: Facts) -> bool:
    """Whether the op only restates a type for an unknown op, which gets the error."""
    return (
        op.name == "tf.Cast"
        and facts[op.operands[0]].dtype is facts[op.results[0]].dtype
        and any(not isinstance(use.operation, TableOp | ReturnOp) for use in op.results[0].uses)
    )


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
        return (_quantised(op, target.name, facts) or at_op(op, objection)) if objection else None
    if op.name in ("tf.Complex", "tf.Real", "tf.Imag"):
        advice = note("no rule splits this complex value; work with its real and imaginary parts instead")
        return at_op(op, f"cannot lower '{op.name}' for {target.name}", [advice])
    candidates = options.own_rules + legalizing_rules() + fallback_rules()
    notes = reasons(op, candidates, options.settings(for_target=True), facts)
    advice = note("change the model to avoid this case, or give a rule for it with --patterns")
    return at_op(op, f"cannot lower '{op.name}' for {target.name}", [*notes, advice])


def _quantised(op: Operation, target: str, facts: Facts) -> Diagnostic | None:
    """Names the op that computes, where the target refuses its stored weights."""
    if op.name == "tfl.stored_tensor" and (use := op.results[0].first_use):
        op = use.operation
    if not any("quant" in facts[x].dtype.name for x in (*op.operands, *op.results)):
        return None
    advice = note("convert the model without quantisation, or use --target litert")
    return at_op(op, f"cannot lower '{op.name}' for {target}: it is quantised", [advice])
