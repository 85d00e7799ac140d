"""The last word before a file is written: every op that is left must run on the target."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, op_name
from gradlower.errors import Diagnostic, LoweringError, note
from gradlower.passes.compilation import Compilation
from gradlower.passes.rewriting import fallback_rules
from gradlower.rules.driver import reasons
from gradlower.rules.matcher import Matcher


def check_legality(compilation: Compilation, is_exempt: Callable[[TableOp], bool] = lambda op: False) -> None:
    """Fails on each op that the target cannot run, and says why no rule replaced it."""
    if faults := [x for function in compilation.functions for x in _faults(compilation, function, is_exempt)]:
        raise LoweringError(*faults)


def _faults(
    compilation: Compilation, function: FuncOp, is_exempt: Callable[[TableOp], bool]
) -> Iterator[Diagnostic]:
    """One error for each op of the source that is a cause, however many illegal ops it was lowered to."""
    facts, needs_sizes = compilation.facts_of(function), compilation.target.static_shapes
    reported, shapeless = set(), set[SSAValue]()  # The values whose shapes an illegal op leaves unknown.
    # A rule that is asked for its reason must see only the values before its op, as it did in the driver.
    facts.start_over()
    facts.passed(function.args)
    for op in function.body.ops:
        if isinstance(op, TableOp):
            facts.infer(op)
        is_consequence = isinstance(op, TableOp) and not shapeless.isdisjoint(op.operands)
        is_fine = isinstance(op, ReturnOp) or (isinstance(op, TableOp) and is_exempt(op))
        fault = None if is_fine or is_consequence or _is_bridge(op, facts) else _fault(op, compilation, facts)
        if fault or is_consequence:
            shapeless.update(
                x for x in op.results if facts[x].shape is None or (needs_sizes and not facts[x].is_static)
            )
        facts.passed(op.results)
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


def _fault(op: Operation, compilation: Compilation, facts: Facts) -> Diagnostic | None:
    target = compilation.target
    if not isinstance(op, TableOp):
        advice = note(
            "gradlower does not know this op; express it with the ops in docs/ops.md before exporting"
        )
        return at_op(op, f"cannot lower '{op_name(op)}' for {target.name}", [advice])
    if (reason := target.why_illegal(op, facts)) is None:
        return None
    if not op.row.is_tf:
        cause, _, way_out = reason.partition("; ")
        return at_op(op, cause, [note(way_out)] if way_out else [])
    if op.name in ("tf.Complex", "tf.Real", "tf.Imag"):
        advice = note("no rule splits this complex value; work with its real and imaginary parts instead")
        return at_op(op, f"cannot lower '{op.name}' for {target.name}", [advice])
    advice = note("change the model to avoid this case, or give a rule for it with --patterns")
    return at_op(
        op, f"cannot lower '{op.name}' for {target.name}", [*_why_declined(op, compilation, facts), advice]
    )


def _why_declined(op: TableOp, compilation: Compilation, facts: Facts) -> list[Diagnostic]:
    """The target's own reasons come first, and bare guards last. A mismatch is the last resort."""
    target, settings = compilation.target, compilation.settings
    rules = compilation.options.own_rules + target.conversions + fallback_rules()
    matching = rules.where(
        lambda rule: rule.pattern.row is op.row and bool(list(Matcher(facts).matches(rule.pattern, op, {})))
    )
    notes = reasons(op, matching, settings, facts) or reasons(op, rules, settings, facts)
    of_target = re.compile(rf"declined: (on )?{re.escape(target.name)}\b")
    return sorted(notes, key=lambda x: (not of_target.search(x.message), "it needs `" in x.message))
