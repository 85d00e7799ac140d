"""Tries one rule on one op, without changing the program."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.locations import at_op, location_of
from gradlower.dialects.operation import TableOp, device_of
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Attributes, Row
from gradlower.errors import Diagnostic, RuleError, note, plural
from gradlower.rules.builder import Builder, Constants, Settings
from gradlower.rules.evaluator import Declined, Evaluator, formula_dtype, literal_dtype
from gradlower.rules.library import is_builtin
from gradlower.rules.matcher import Matcher
from gradlower.rules.model import Rule


@dataclass
class Replacement:
    """Detached ops, which the caller must insert or discard, and the values that stand for the root's."""

    builder: Builder
    values: list[SSAValue]
    becomes: tuple[Row, Attributes] | None = None  # Then there are no new ops: the root itself changes.


def try_rule(
    rule: Rule, op: TableOp, facts: Facts, settings: Settings, constants: Constants | None = None
) -> Replacement | str:
    """The replacement, or why the rule declines. A rule that builds something ill-typed is an error."""
    # A back end may need a built-in rule that sees several ops, and its file runs on one device anyway.
    is_placed = bool(op.attributes) and not (settings.why_illegal and is_builtin(rule))
    matcher, reason = Matcher(facts, device_of(op) if is_placed else None), ""
    for bound in matcher.matches(rule.pattern, op, {}):
        dtype = formula_dtype(facts.of(op.operands)) if rule.is_formula else literal_dtype(op, facts)
        builder = Builder(facts, op.location, dtype, settings, constants)
        try:
            evaluator = Evaluator(builder, checks_builtins=not rule.is_pair, is_formula=rule.is_formula)
            values = evaluator.replacement(rule, op, bound)
            builder.ops = builder.needed_for(values)
            _check_types(rule, op, values, facts)
            _check_target(builder)
            return Replacement(builder, values)
        except Declined as declined:
            builder.discard()
            reason = reason or declined.args[0]
        except RuleError as error:
            builder.discard()
            raise RuleError(*(_in_context(fault, rule, op) for fault in error.diagnostics)) from None
    return reason or matcher.mismatch


def _in_context(fault: Diagnostic, rule: Rule, op: TableOp) -> Diagnostic:
    """The fault, placed at what the user wrote: the op if the rule is built in, and else the rule."""
    if is_builtin(rule):
        origin = note(f"found by rule '{rule.name}'", fault.location)
        return at_op(op, f"'{op.name}' is ill-formed: {fault.message}", [origin, *fault.notes])
    context = note(f"while applying rule '{rule.name}' to this '{op.name}'", location_of(op))
    return replace(fault, notes=(*fault.notes, context))


def _check_types(rule: Rule, op: TableOp, values: list[SSAValue], facts: Facts) -> None:
    if len(values) != len(op.results):
        given = plural(len(values), "value")
        raise rule.span.error(f"rule '{rule.name}' gives {given} for {plural(len(op.results), 'result')}")
    for value, result in zip(values, op.results, strict=True):
        try:
            facts[value].merged(facts[result])
        except IllTyped:
            raise rule.span.error(
                f"rule '{rule.name}' replaces {facts[result]} with {facts[value]}"
            ) from None
    own_results = set(op.results)
    if any(x in own_results for x in values) or any(
        use.operation.parent is None for x in op.results for use in x.uses
    ):
        raise rule.span.error(
            f"rule '{rule.name}' uses the result that it replaces; only its type and shape are there"
        )


def _check_target(builder: Builder) -> None:
    if why_illegal := builder.settings.why_illegal:
        for op in builder.ops:
            if not op.row.is_tf and (reason := why_illegal(op, builder.facts)):
                raise Declined(reason)
