"""Applies `gradient` rules to one op."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.autodiff.draft import without_value
from gradlower.dialects.locations import at_op, location_of
from gradlower.dialects.operation import TableOp, set_type
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError, RuleError, note, plural
from gradlower.rules import model
from gradlower.rules.builder import Builder, Settings
from gradlower.rules.evaluator import Declined, Evaluator, literal_dtype
from gradlower.rules.helpers.gradients import Derivation, is_zero
from gradlower.rules.library import builtin_function
from gradlower.rules.matcher import Bindings, Matcher
from gradlower.rules.model import Expr, GradientRule


@dataclass
class Contributions:
    """What one op adds to the gradients of its operands. The new ops wait in `builder`."""

    rule: GradientRule
    builder: Builder
    terms: list[tuple[SSAValue, SSAValue]] = field(default_factory=list)  # An operand, and its share.
    from_lowering: list[SSAValue] = field(default_factory=list)  # Operands left to the op's lowering.


def zeros_like(builder: Builder, x: SSAValue) -> SSAValue:
    """Zeros in the shape of `x`. If that is static they do not use `x`, which then need not be kept."""
    tensor = builder.facts[x]
    if tensor.is_static and tensor.dtype.is_numeric:
        return builder.op("tf.Fill", list(tensor.dims), builder.value(0, tensor.dtype))
    return builder.op("tf.ZerosLike", x)


def contributions(
    op: TableOp,
    rules: Sequence[GradientRule],
    upstream: Sequence[SSAValue | None],
    wanted: Collection[SSAValue],
    facts: Facts,
    settings: Settings,
) -> Contributions:
    """The gradients of the `wanted` operands, by the first rule that fits. An upstream None is a zero."""
    notes = []
    for rule in rules:
        matcher, reason = Matcher(facts), ""
        for bound in matcher.matches(rule.pattern, op, {}):
            found = Contributions(rule, Builder(facts, op.location, literal_dtype(op, facts), settings))
            try:
                _evaluate(found, op, bound, upstream, wanted)
                return found
            except Declined as declined:
                found.builder.discard()
                reason = reason or declined.args[0]
            except RuleError as error:
                context = note(f"while differentiating this '{op.name}'", location_of(op))
                raise RuleError(*(replace(d, notes=(*d.notes, context)) for d in error.diagnostics)) from None
        notes.append(note(f"this gradient rule declined: {reason or matcher.mismatch}", rule.span.location))
    raise LoweringError(at_op(op, f"no gradient rule fits this '{op.name}'", notes))


def _evaluate(
    found: Contributions,
    op: TableOp,
    bound: Bindings,
    upstream: Sequence[SSAValue | None],
    wanted: Collection[SSAValue],
) -> None:
    rule, builder, evaluator = found.rule, found.builder, Evaluator(found.builder)
    operands = {name: _values_in(bound[name]) for name in rule.formulas}
    for index, operand in enumerate(op.operands):
        if operand in wanted and not any(operand in values for values in operands.values()):
            raise Declined(f"it has no formula for '{op.row.operand_specs(len(op.operands))[index].name}'")
    filled = [
        zeros_like(builder, y) if dy is None else dy for y, dy in zip(op.results, upstream, strict=True)
    ]
    for names, values in ((rule.results, list(op.results)), (rule.upstream, filled)):
        is_run = len(names) == 1 and not op.row.has_one_result
        if not is_run and len(names) != len(values):
            raise Declined(f"the op has {plural(len(values), 'result')}")
        bound.update(zip(names, [values] if is_run else values, strict=True))
    evaluator.run_clauses(rule.clauses, bound)
    for name, formula in rule.formulas.items():
        if not any(operand in wanted for operand in operands[name]):
            continue
        expected = [without_value(builder.facts[operand]) for operand in operands[name]]
        value, count = evaluator.evaluate(formula, bound, expected), len(expected)
        if isinstance(value, SSAValue) and isinstance(bound[name], list):
            value = [value]
        is_each = isinstance(bound[name], list) and not isinstance(value, Derivation | None)
        if is_each and (not isinstance(value, list) or len(value) != count):
            raise formula.span.error(f"'{name}' needs a list of {plural(count, 'gradient')}")
        for operand, term in zip(operands[name], value if is_each else [value] * count, strict=True):
            if operand not in wanted or term is None:
                continue
            if term is Derivation.FROM_LOWERING:
                found.from_lowering.append(operand)
            elif not is_zero(builder, term := evaluator.tensor(formula, term, builder.facts[operand].dtype)):
                found.terms.append((operand, _fitted(builder, formula, term, operand)))


def _values_in(binding: Any) -> list[SSAValue]:
    return [x for x in (binding if isinstance(binding, list) else [binding]) if isinstance(x, SSAValue)]


def _fitted(builder: Builder, formula: Expr, term: SSAValue, operand: SSAValue) -> SSAValue:
    """`term` in the shape of `operand`, summed over the axes along which the op broadcast that."""
    given, needed = builder.facts[term], builder.facts[operand]
    if given.dtype is not needed.dtype or not _could_broadcast(needed, given):
        raise formula.span.error(f"this gradient is {given}, but its operand is {needed}")
    if needed.holds and not given.holds:  # An op that makes a list does not say what the list holds.
        builder.facts[term] = Tensor(given.dtype, given.shape, holds=needed.holds)
        set_type(term, builder.facts[term].type)
    if not needed.dtype.is_numeric or (given.shape is not None and given.shape == needed.shape):
        return term
    unbroadcast = builtin_function("unbroadcast")
    assert unbroadcast
    arguments = tuple(model.Literal(formula.span, value) for value in (term, operand))
    fitted: SSAValue = Evaluator(builder).evaluate(model.Call(formula.span, unbroadcast, arguments), {})
    return fitted


def _could_broadcast(small: Tensor, large: Tensor) -> bool:
    if small.shape is None or large.shape is None:
        return True
    pairs = zip(small.shape[::-1], large.shape[::-1], strict=False)
    return small.rank <= large.rank and all(
        a in (1, b) for a, b in pairs if isinstance(a, int) and isinstance(b, int)
    )
