"""The last word before a file is written: every op that is left must run on the target."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, in_family, op_name
from gradlower.errors import Diagnostic, LoweringError, note
from gradlower.passes.compilation import Compilation
from gradlower.passes.rewriting import fallback_rules
from gradlower.passes.target import Target
from gradlower.rules.adoption import adopted, how_to_declare
from gradlower.rules.driver import reasons
from gradlower.rules.matcher import Matcher

_GUARDS = ("tf.Equal", "tf.SelectV2", "tf.CheckNumerics")


def check_legality(
    compilation: Compilation, is_exempt: Callable[[TableOp], bool] = lambda op: False, each_op: bool = False
) -> None:
    """Fails on each op that the target cannot run, and says why no rule replaced it.

    An op of the source gets one error, or with `each_op` one for each kind of illegal op that it became.
    """
    with adopted(compilation.module, compilation.options.rules + compilation.target.own_rules):
        found = [x for function in compilation.functions for x in _faults(compilation, function, is_exempt)]
    faults: dict[Hashable, Diagnostic] = {}
    illegal = {op for op, _ in found}
    for op, fault in found:
        users = {use.operation for result in op.results for use in result.uses}
        if in_family(op, "constant") and users and users <= illegal:  # It may well go when they do.
            continue
        faults.setdefault(
            (fault.location, op_name(op)) if each_op else (fault.location or op, op.parent), fault
        )
    if faults:
        raise LoweringError(*faults.values())


def _faults(
    compilation: Compilation, function: FuncOp, is_exempt: Callable[[TableOp], bool]
) -> Iterator[tuple[Operation, Diagnostic]]:
    """The illegal ops that are a cause, and no consequence of another."""
    facts, needs_sizes = compilation.facts_of(function), compilation.target.static_shapes
    shapeless = set[SSAValue]()  # The values whose shapes an illegal op leaves unknown.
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
        if fault:
            yield op, fault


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
        if (reason := target.why_unknown_illegal(op, facts)) is None:
            return None
        return at_op(
            op, f"cannot lower '{op_name(op)}' for {target.name}", [note(reason), how_to_declare(op)]
        )
    if (reason := target.why_illegal(op, facts)) is None:
        return None
    if not op.row.is_tf:
        cause, _, way_out = reason.partition("; ")
        return at_op(op, cause, [note(way_out)] if way_out else [])
    if op.name in ("tf.Complex", "tf.Real", "tf.Imag"):
        advice = note("no rule splits this complex value; work with its real and imaginary parts instead")
        return at_op(op, f"cannot lower '{op.name}' for {target.name}", [advice])
    advice = note("change the model to avoid this case, or give a rule for it with --patterns")
    notes = _why_declined(op, compilation, facts)
    if _is_from(target, reason):
        notes = [note(reason), *(notes or [note(f"no rule rewrites '{op.name}'")])]
        if op.name in _GUARDS and not compilation.options.fast_math:
            notes.append(note("if this op guards against zeros, infinities or NaN, --fast-math drops it"))
    return at_op(op, f"cannot lower '{op.name}' for {target.name}", [*notes, advice])


def _is_from(target: Target, reason: str) -> bool:
    """Whether a reason is about what this very target has."""
    return bool(re.match(rf"(on )?{re.escape(target.name)}\b", reason))


def _why_declined(op: TableOp, compilation: Compilation, facts: Facts) -> list[Diagnostic]:
    """The target's own reasons come first, and bare guards last. A mismatch is the last resort."""
    target, settings = compilation.target, compilation.settings
    rules = compilation.options.own_rules + target.own_rules.where(lambda x: not x.is_pair)
    rules += target.conversions + fallback_rules()
    matching = rules.where(
        lambda rule: (
            rule.pattern.row.name == op.name and bool(list(Matcher(facts).matches(rule.pattern, op, {})))
        )
    )
    notes = reasons(op, matching, settings, facts) or reasons(op, rules, settings, facts)
    return sorted(
        notes,
        key=lambda x: (not _is_from(target, x.message.partition("declined: ")[2]), "it needs `" in x.message),
    )
