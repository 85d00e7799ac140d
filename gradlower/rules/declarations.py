"""`op` declarations: from a formula to a row, with its types, its lowering and its gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from xdsl.ir import Block, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.attributes import AttributeSpec
from gradlower.dialects.dtypes import DTYPES
from gradlower.dialects.operation import create_op
from gradlower.dialects.sizes import IllTyped, Unknown
from gradlower.dialects.table import TF_HINTS, Attributes, Effect, Row, ValueSpec, families_of
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf import formulas
from gradlower.errors import RuleError
from gradlower.rules import model
from gradlower.rules.builder import Builder
from gradlower.rules.evaluator import Declined, Evaluator, formula_dtype
from gradlower.rules.helpers.gradients import Derivation
from gradlower.rules.irdl import with_native_class
from gradlower.rules.library import builtin_outline
from gradlower.rules.matcher import Matcher
from gradlower.rules.mentions import calls_in
from gradlower.rules.model import GradientRule, Rule, RuleFile
from gradlower.rules.resolver import CONSTANTS, Node, Resolver

# Passes that run before any op is lowered must see the ops of these families.
_LOWERED_EARLY = frozenset({"aggregate", "call", "control", "handle", "stream", "variant"})
_ELEMENTS = ("float", "int", "complex", *(name for name, dtype in DTYPES.items() if dtype.is_numeric))


@cache
def builtin_row(name: str) -> Row:
    """The full declaration of an op in patterns/, of which the `tf` table has only the head."""
    outline = builtin_outline(formulas.FILE)
    (item,) = (x for x in outline.items_of("operation") if x.children[0].children[0] == name)
    return declared_row(outline.resolver, item)


def declared_row(resolver: Resolver, item: Node, native: Any = None) -> Row:
    """The row of an `op` item. Its formula is read on first use, as it may name ops that come later."""
    head, _, body = item.children
    name = head.children[0]
    if name.type != "OP":
        raise resolver.span(name).error(f"an op's name starts with its dialect, as in 'my.{name}'")
    operands, attributes = _parameters(resolver, head)
    is_list = len(body.children) == 1 and body.children[0].data == "list"
    results = (ValueSpec("", "any"),) * len((body.children[0] if is_list else body).children)

    @cache
    def formula() -> RuleFile:
        return _definitions(resolver.scope(), item, row)

    def shape(*tensors: Any, **given: Any) -> list[Tensor]:
        flat = [x for group in tensors for x in (group if isinstance(group, list) else [group])]
        return _results(formula().rules[0], flat, given)

    families = families_of(name)
    row = Row(
        str(name),
        operands,
        results,
        attributes,
        shape=shape,
        families=families,
        hints=TF_HINTS,
        formula=formula,
    )
    try:
        row = with_native_class(row, native) if native else row
    except IllTyped as error:
        raise resolver.span(head).error(f"'{name}' {error}") from None
    return row


def _parameters(resolver: Resolver, head: Node) -> tuple[tuple[ValueSpec, ...], dict[str, AttributeSpec]]:
    operands: list[ValueSpec] = []
    attributes: dict[str, AttributeSpec] = {}
    for node in head.children[1:]:
        star, name, _, element = (
            node.children if node.data == "operand" else (None, node.children[0], None, None)
        )
        if name in (*CONSTANTS, "_"):
            raise resolver.span(name).error(f"'{name}' cannot name a parameter")
        if name in attributes or any(name == spec.name for spec in operands):
            raise resolver.span(name).error(f"there is already a parameter '{name}'")
        if star and any(spec.repeats for spec in operands):
            raise resolver.span(name).error("an op can have one `*` run of operands")
        if element and element not in _ELEMENTS:
            raise resolver.span(element).error(f"an operand's elements are one of {', '.join(_ELEMENTS)}")
        if node.data == "keyword":
            attributes[str(name)] = _attribute(resolver, node.children[1])
        else:
            operands.append(ValueSpec(str(name), str(element or "any"), bool(star)))
    return tuple(operands), attributes


def _attribute(resolver: Resolver, node: Node) -> AttributeSpec:
    default = resolver.literal(node)
    if isinstance(default, list) and all(type(item) is int for item in default):
        default = tuple(default)
    try:
        return AttributeSpec.of(default)
    except IllTyped as error:
        raise resolver.span(node).error(f"an attribute {error}") from None
    except KeyError:
        raise resolver.span(node).error(
            "an attribute's default is a number, true, false, a string, an element type or a list of integers"
        ) from None


def _definitions(scope: Resolver, item: Node, row: Row) -> RuleFile:
    """The rule that lowers the op to its formula, and the `gradient` rule that defers to that."""
    head, clause_nodes, body = item.children
    span = scope.span(head)
    operands = tuple((model.BindRun if x.repeats else model.Bind)(scope.bind(x.name)) for x in row.operands)
    pattern = model.OpPattern(row, operands, {name: model.Bind(scope.bind(name)) for name in row.attributes})
    clauses, values = scope.clauses(clause_nodes), tuple(map(scope.expression, body.children))
    if not row.results:
        raise scope.span(body).error("an op needs a result")
    if isinstance(values[0], model.ListOf) and len(values) == 1:
        values = values[0].items
    deferred = {spec.name: model.Literal(span, Derivation.FROM_LOWERING) for spec in row.operands}
    return RuleFile(
        rules=[Rule(row.name, span, pattern, (), clauses, values, is_formula=True)],
        gradients=[GradientRule(span, pattern, ("_",), ("_",), (), deferred)],
    )


def check_formulas(rows: Iterable[Row]) -> None:
    """Refuses a formula that leads back to its own op, or that does more than compute."""
    sound: set[Row] = set()

    def visit(row: Row, formula: Callable[[], RuleFile], path: tuple[Row, ...]) -> None:
        for call in calls_in(formula().rules[0]):
            used = call.callee
            assert isinstance(used, Row)
            if used in path:
                cycle = " -> ".join(x.name for x in (*path[path.index(used) :], used))
                raise call.span.error(f"'{used.name}' is defined by itself: {cycle}; only a `fn` may recurse")
            if used.effect is not Effect.NONE or not _LOWERED_EARLY.isdisjoint(used.families):
                raise call.span.error(
                    f"the formula of '{row.name}' cannot use '{used.name}', which does more than compute on "
                    "tensors; give the op its result as an operand"
                )
            if used.formula and used not in sound:
                visit(used, used.formula, (*path, used))
        sound.add(row)

    for row in rows:
        if row.formula:
            visit(row, row.formula, (row,))


def _results(rule: Rule, operands: Sequence[Tensor], attributes: Attributes) -> list[Tensor]:
    """What is known of the formula's values. Raises Unknown where it declines."""
    facts, row = Facts(), rule.pattern.row
    arguments = Block(arg_types=[tensor.type for tensor in operands]).args
    for argument, tensor in zip(arguments, operands, strict=True):
        facts[argument] = tensor
    facts.passed(arguments)
    (bound,) = Matcher(facts).matches(rule.pattern, create_op(row, arguments, attributes, []), {})
    evaluator = Evaluator(Builder(facts, None, dtype := formula_dtype(operands)), is_formula=True)
    try:
        evaluator.run_clauses(rule.clauses, bound)
        return [facts[_one(evaluator, part, bound, dtype)] for part in rule.replacement]
    except Declined as declined:
        raise Unknown(declined.args[0]) from None
    except RuleError as error:
        fault = error.diagnostics[0]
        raise IllTyped(f"does not fit its formula at {fault.location}: {fault.message}") from None


def _one(evaluator: Evaluator, part: model.Expr, bound: Mapping[str, Any], dtype: Any) -> Any:
    value = evaluator.evaluate(part, dict(bound))
    if isinstance(value, list) and any(isinstance(item, SSAValue) for item in value):
        raise part.span.error("this is a list of tensors; name them with `let`, and give one for each result")
    return evaluator.tensor(part, value, dtype)
