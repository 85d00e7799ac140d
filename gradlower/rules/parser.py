"""Reads a .rules file into the rule model."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from lark import Lark, TextSlice, UnexpectedCharacters, UnexpectedToken

from gradlower.dialects import rows_of
from gradlower.dialects.table import Row
from gradlower.errors import Diagnostic, RuleError, Source, plural, suggest
from gradlower.rules.hiding import reject_hidden_rules
from gradlower.rules.model import (
    BindRun,
    Clause,
    Expr,
    Function,
    GradientRule,
    OpPattern,
    Rule,
    RuleFile,
    Span,
)
from gradlower.rules.resolver import Node, Resolver, Vocabulary, names_in

_GRAMMAR = Path(__file__).with_name("grammar.lark")
_TOKEN_NAMES = {
    "NAME": "a name",
    "OP": "an op",
    "MEMBER": "an op",
    "_DECLARE": "'op'",
    "_IMPORT": "'import'",
    "NUMBER": "a number",
    "STRING": "a string",
    "$END": "the end",
}


@cache
def load_grammar(path: Path) -> Lark:
    """A grammar's parser. Its table would double the start-up time, so lark keeps it beside the bytecode."""
    table = path.parent / "__pycache__" / f"{path.name}.{sys.implementation.cache_tag}"
    with suppress(OSError):
        table.parent.mkdir(exist_ok=True)
    return Lark(path.read_text("utf-8"), parser="lalr", propagate_positions=True, cache=str(table))


def parse_tree(grammar: Lark, source: Source, start: int = 0, end: int | None = None) -> Node:
    try:
        return grammar.parse(TextSlice(source.text, start, end or len(source.text)))
    except UnexpectedCharacters as error:
        message, offset = f"unexpected character {error.char!r}", error.pos_in_stream
    except UnexpectedToken as error:
        at_end = error.token.type == "$END"
        message = "the file ends too early" if at_end else f"unexpected '{error.token}'"
        offset = len(source.text[:end].rstrip()) if at_end else error.token.start_pos
        expected = sorted(
            _TOKEN_NAMES.get(x) or f"'{grammar.get_terminal(x).pattern.value}'" for x in error.expected
        )
        if "a number" in expected:
            message += "; expected an expression"
        elif len(expected) <= 7:
            message += f"; expected {' or '.join(expected)}"
    raise RuleError(Diagnostic(message, source.locate(offset or 0)))


class Outline:
    """The definitions in `span`, with their names unresolved. `shared` finds the functions outside it."""

    def __init__(
        self, span: Span, shared: Callable[[str], Function | None], vocabulary: Vocabulary | None = None
    ) -> None:
        self.source, self._items = span.source, parse_tree(load_grammar(_GRAMMAR), *span).children
        self.functions: dict[str, Function] = {}
        self.resolver = Resolver(
            span.source, lambda name: self.functions.get(name) or shared(name), vocabulary
        )
        for item in self.items_of("function"):
            name, parameters = item.children[:2]
            if name in self.functions:
                raise self.resolver.span(name).error(f"there is already a function '{name}'")
            self.functions[name] = Function(
                str(name), names_in(parameters), partial(_definition, self.resolver, item)
            )

    def items_of(self, kind: str) -> list[Node]:
        return [item for item in self._items if item.data == kind]

    def resolved(self) -> RuleFile:
        parsed, resolver, rule_names = RuleFile(self.functions), self.resolver, set()
        for function in self.functions.values():
            _ = function.definition  # A fault shows now, also in a function that nothing calls.
        for item in self._items:
            if item.data == "rule":
                if (name := item.children[0]) in rule_names:
                    raise resolver.span(name).error(f"there is already a rule '{name}'")
                rule_names.add(name)
                parsed.rules += (_rule(scope, item) for scope in _instances(resolver, item.children[1]))
            elif item.data == "pair":
                for scope in _instances(resolver, item.children[0]):
                    parsed.rules += (_half_of_pair(scope.scope(), item, reverse) for reverse in (False, True))
            elif item.data == "gradient":
                parsed.gradients += (_gradient(x, item) for x in _instances(resolver, item.children[0]))
        reject_hidden_rules(parsed.rules)
        return parsed


def parse_rules(span: Span, shared: Callable[[str], Function | None]) -> RuleFile:
    """The definitions in a stretch of a built-in file."""
    return Outline(span, shared).resolved()


def parse_function(span: Span, shared: Callable[[str], Function | None]) -> tuple[tuple[Clause, ...], Expr]:
    """The clauses and the body of the one `fn` in `span`."""
    (item,) = parse_tree(load_grammar(_GRAMMAR), *span).children
    return _definition(Resolver(span.source, shared), item)


def _definition(resolver: Resolver, item: Node) -> tuple[tuple[Clause, ...], Expr]:
    _, parameters, clauses, body = item.children
    scope = resolver.scope()
    scope.bind_all(parameters)
    return scope.clauses(clauses), scope.one_or_list(body)


def family_members(family: str) -> list[Row]:
    return [row for row in rows_of("tf").values() if family in row.families]


def _instances(resolver: Resolver, family: Node | None) -> Iterator[Resolver]:
    """One scope for each op of `for Op in ...`, in which `Op` names that op."""
    if family is None:
        yield resolver.scope()
        return
    names = names_in(family.children[0])
    for member in family.children[1:]:
        if (first := member.children[0]).type == "NAME":
            instances = [[row] for row in family_members(first)]
            if not instances:
                families = {name for row in rows_of("tf").values() for name in row.families}
                raise resolver.span(first).error(f"unknown family of ops '{first}'{suggest(first, families)}")
        else:
            instances = [[resolver.row(token) for token in member.children]]
        for rows in instances:
            if len(rows) != len(names):
                raise resolver.span(member).error(f"expected {plural(len(names), 'op')} here")
            yield resolver.scope(dict(zip(names, rows, strict=True)))


def _check_result_count(scope: Resolver, node: Node, row: Row, count: int) -> None:
    if not any(spec.repeats for spec in row.results) and count != len(row.results):
        raise scope.span(node).error(f"'{row.name}' has {plural(len(row.results), 'result')}, not {count}")


def _result_names(scope: Resolver, pattern: OpPattern, names: Node | None) -> tuple[str, ...]:
    if names is not None:
        _check_result_count(scope, names, pattern.row, len(names.children))
    return scope.bind_all(names)


def _rule(scope: Resolver, item: Node) -> Rule:
    name, _, root, result_names, clause_nodes, replacement = item.children
    pattern = scope.root_pattern(root)
    results = _result_names(scope, pattern, result_names)
    clauses = scope.clauses(clause_nodes)
    # One expression may stand for several results, and ops that have no result may follow each other.
    if len(replacement.children) > 1 and pattern.row.results:
        _check_result_count(scope, replacement, pattern.row, len(replacement.children))
    values = tuple(map(scope.expression, replacement.children))
    return Rule(str(name), scope.span(name), pattern, results, clauses, values)


def _half_of_pair(scope: Resolver, item: Node, reverse: bool) -> Rule:
    _, left, right, clause_nodes = item.children
    source, result = (right, left) if reverse else (left, right)
    pattern = scope.root_pattern(source)
    clauses = scope.clauses(clause_nodes)
    scope.in_pair = True
    name = f"{pattern.row.name} => {scope.scope().root_pattern(result).row.name}"
    return Rule(name, scope.span(item), pattern, (), clauses, (scope.expression(result),), True, reverse)


def _gradient(scope: Resolver, item: Node) -> GradientRule:
    _, root, result_names, upstream_names, clause_nodes, *formula_nodes = item.children
    pattern = scope.root_pattern(root)
    results = _result_names(scope, pattern, result_names)
    upstream = _result_names(scope, pattern, upstream_names)
    clauses = scope.clauses(clause_nodes)
    operands: dict[Any, bool] = {}  # By name: whether it can have a gradient.
    has_run = any(isinstance(operand, BindRun) for operand in pattern.operands)
    specs = pattern.row.operands if has_run else pattern.row.operand_specs(len(pattern.operands))
    for operand, spec in zip(pattern.operands, specs, strict=False):
        operands[getattr(operand, "name", None)] = spec.element in ("T", "U", "any")
    formulas = {}
    for name, formula in (node.children for node in formula_nodes):
        if name not in operands or name in formulas:
            raise scope.span(name).error(f"'{name}' is no operand of the pattern, or has a formula already")
        formulas[str(name)] = scope.expression(formula)
    for name in (name for name, is_data in operands.items() if is_data and name not in formulas):
        raise scope.span(root).error(
            f"the operand '{name or '_'}' needs a formula; write `none` if it has no gradient"
        )
    return GradientRule(scope.span(root), pattern, results, upstream, clauses, formulas)
