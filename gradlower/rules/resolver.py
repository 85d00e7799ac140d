"""Turns the parse trees of patterns and expressions into the model, checking names and arities."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from lark import Token

from gradlower.dialects import rows_of
from gradlower.dialects.attributes import REQUIRED
from gradlower.dialects.dtypes import DTYPES
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Row
from gradlower.errors import Source, plural, suggest
from gradlower.rules import model
from gradlower.rules.builder import TENSOR_OPERATORS
from gradlower.rules.calls import CallersHelper, Helper
from gradlower.rules.helpers import HELPERS
from gradlower.rules.model import Expr, Function, OpPattern, Pattern, Span

Node: TypeAlias = Any  # A lark Tree or Token, whose children the grammar fixes.

CONSTANTS = {
    "true": True,
    "false": False,
    "none": None,
    "inf": math.inf,
    "nan": math.nan,
    "pi": math.pi,
    **DTYPES,
}
_NOT_LITERAL = object()


def names_in(node: Node | None) -> tuple[str, ...]:
    return tuple(map(str, node.children)) if node else ()


class Vocabulary:
    """The ops and the helpers that rules can name. This base class has the built-in ones."""

    helpers: Mapping[str, Helper | CallersHelper] = HELPERS

    def row(self, name: str) -> Row | None:
        """Raises IllTyped for an op that exists, but that no rule can use."""
        return rows_of(name.partition(".")[0]).get(name)

    def op_names(self, like: str) -> list[str]:
        """The names that a misspelt one may stand for."""
        return list(rows_of(like.partition(".")[0]))


class Resolver:
    """One scope: the names bound so far in a rule or a function."""

    def __init__(
        self,
        source: Source,
        find_function: Callable[[str], Function | None],  # Raises LookupError for an ambiguous name.
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self._vocabulary = vocabulary or Vocabulary()
        self._source = source
        self._find_function = find_function
        self._op_variables: Mapping[str, Row] = {}
        self._bound: set[str] = set()
        self.in_pair = False

    def scope(self, op_variables: Mapping[str, Row] | None = None) -> Resolver:
        fresh = Resolver(self._source, self._find_function, self._vocabulary)
        fresh._op_variables = op_variables or self._op_variables
        return fresh

    def span(self, node: Node) -> Span:
        position: Any = node if isinstance(node, Token) else node.meta
        return Span(self._source, position.start_pos, position.end_pos)

    def row(self, token: Node) -> Row:
        try:
            if row := self._vocabulary.row(str(token)):
                return row
        except IllTyped as error:
            raise self.span(token).error(f"'{token}' {error}") from None
        advice = (
            suggest(token, self._vocabulary.op_names(token))
            or f"; declare it with `op {token}(...) = ...`, or give load_rules its dialect"
        )
        raise self.span(token).error(f"unknown op '{token}'{advice}")

    def bind(self, token: Node) -> str:
        if token in CONSTANTS:
            raise self.span(token).error(f"'{token}' is a constant and cannot be bound")
        self._bound.add(str(token))
        return str(token)

    def bind_all(self, names: Node | None) -> tuple[str, ...]:
        return tuple(map(self.bind, names.children)) if names else ()

    def clauses(self, node: Node) -> tuple[model.Clause, ...]:
        return tuple(map(self._clause, node.children))

    def _clause(self, node: Node) -> model.Clause:
        first, second = node.children
        if node.data == "guard":
            return model.Guard(self.expression(first), second and second[1:-1])
        value = self.expression(second)
        return model.Let(self.bind_all(first), value)

    # Patterns

    def root_pattern(self, node: Node) -> OpPattern:
        pattern = self._pattern(node)
        if not isinstance(pattern, OpPattern):
            raise self.span(node).error("a pattern starts with an op, such as tf.Tanh(x)")
        return pattern

    def _pattern(self, node: Node) -> Pattern:
        if (value := self.literal(node)) is not _NOT_LITERAL:
            return model.Equals(value)
        match node.data, node.children:
            case "name", [name]:
                return model.Bind(None if name == "_" else self.bind(name))
            case "const" | "known", [name]:
                return model.BindConstant(self.bind(name), node.data == "known")
            case "star", [inner] if inner.data == "name":
                return model.BindRun(self.bind(inner.children[0]))
            case "group", [inner]:
                return self._pattern(inner)
            case "named", [inner, name]:
                return replace(self.root_pattern(inner), name=self.bind(name))
            case "index", [inner, index] if isinstance(result := self.literal(index), int):
                return replace(self.root_pattern(inner), result=result)
            case "infix", [left, symbol, right] if (symbol, 2) in TENSOR_OPERATORS:
                return OpPattern(TENSOR_OPERATORS[symbol, 2], (self._pattern(left), self._pattern(right)))
            case "prefix", [symbol, operand]:
                return OpPattern(TENSOR_OPERATORS[symbol, 1], (self._pattern(operand),))
            case "call", [callee, *_] if callee.type == "OP" or callee in self._op_variables:
                return self._op_pattern(node)
        raise self.span(node).error(
            "a pattern holds only ops, names and literals; put other tests in a guard"
        )

    def _op_pattern(self, node: Node) -> OpPattern:
        row = self._op_variables.get(node.children[0]) or self.row(node.children[0])
        operands, keywords, rest = self._arguments(node)
        self._check_op(node, row, operands, keywords)
        if sum(operand.data == "star" for operand in operands) > 1:
            raise self.span(node).error("a pattern can hold one `*` run of operands")
        if rest and rest.data != "name":
            raise self.span(rest).error("expected a name after `**`")
        attributes = {name: self._attribute_pattern(row, name, value) for name, value in keywords.items()}
        for name, spec in row.attributes.items():
            if spec.default is REQUIRED and not (spec.derived or rest or name in attributes):
                raise self.span(node).error(f"'{name}' has no default, so the pattern must mention it")
        return OpPattern(
            row, tuple(map(self._pattern, operands)), attributes, rest and self.bind(rest.children[0])
        )

    def _attribute_pattern(self, row: Row, name: str, node: Node) -> model.Bind | model.Equals:
        match self._pattern(node):
            case model.Bind() as bind:
                return bind
            case model.Equals(value):
                return model.Equals(row.attributes[name].normalized(value))
        raise self.span(node).error("an attribute's pattern is a name or a literal")

    def literal(self, node: Node) -> Any:
        match node.data, node.children:
            case "number", [digits]:
                return int(digits) if digits.isdigit() and len(digits) < 100 else float(digits)
            case "string", [quoted]:
                return quoted[1:-1]
            case "name", [name]:
                return CONSTANTS.get(name, _NOT_LITERAL)
            case "prefix", ["-", operand] if isinstance(number := self.literal(operand), int | float):
                return -number
            case "list", items if _NOT_LITERAL not in (values := [self.literal(item) for item in items]):
                return values
        return _NOT_LITERAL

    # Expressions

    def one_or_list(self, exprs: Node) -> Expr:
        items = tuple(map(self.expression, exprs.children))
        return items[0] if len(items) == 1 else model.ListOf(self.span(exprs), items)

    def expression(self, node: Node | None) -> Expr:
        if node is None:  # An open end of a slice.
            return model.Literal(Span(self._source, 0, 0), None)
        span = self.span(node)
        if (value := self.literal(node)) is not _NOT_LITERAL:
            return model.Literal(span, value)
        read = self.expression
        match node.data, node.children:
            case kind, [name] if kind == "name" or (self.in_pair and kind in ("const", "known")):
                if name not in self._bound or name == "_":
                    raise span.error(f"'{name}' is not bound{suggest(name, self._bound)}")
                return model.Name(span, str(name))
            case "group", [inner]:
                return read(inner)
            case "star", [items]:
                return model.Star(span, read(items))
            case "list", items:
                return model.ListOf(span, tuple(map(read, items)))
            case "infix", [left, *words, right]:
                return model.Operator(span, " ".join(words), (read(left), read(right)))
            case "prefix", [symbol, operand]:
                return model.Operator(span, str(symbol), (read(operand),))
            case "index" | "slice", parts:
                return model.Operator(span, "[]" if node.data == "index" else "[:]", tuple(map(read, parts)))
            case "field", [record, name]:
                return model.Field(span, read(record), str(name))
            case "conditional", parts:
                return model.Conditional(span, *map(read, parts))
            case "comprehension", [item, *loops, condition]:
                outer = set(self._bound)
                steps = []
                for names, items in (loop.children for loop in loops):
                    iterable = read(items)
                    steps.append((self.bind_all(names), iterable))
                comprehension = model.Comprehension(
                    span, read(item), tuple(steps), condition and read(condition)
                )
                self._bound = outer
                return comprehension
            case "call", _:
                return self._call(node)
        raise span.error("`const`, `known` and `as` belong in a pattern")

    def _call(self, node: Node) -> Expr:
        name = node.children[0]
        arguments, keywords, rest = self._arguments(node)
        callee: Row | Function | Helper | CallersHelper
        if name.type == "OP" or name in self._op_variables:
            callee = self._op_variables.get(name) or self.row(name)
            own = {key: x for key, x in keywords.items() if not callee.is_typed_by(key)}
            self._check_op(node, callee, arguments, own)
        else:
            callee = self._function(name)
            if keywords or rest:
                raise self.span(node).error(f"'{name}' takes its arguments by position")
            if isinstance(callee, Function):
                self._check_count(node, arguments, len(callee.parameters), len(callee.parameters))
            else:
                self._check_count(node, arguments, callee.fewest, callee.most)
        values = {keyword: self.expression(value) for keyword, value in keywords.items()}
        operands = tuple(map(self.expression, arguments))
        return model.Call(self.span(node), callee, operands, values, rest and self.expression(rest))

    def _function(self, name: Node) -> Function | Helper | CallersHelper:
        helpers = self._vocabulary.helpers
        try:
            if found := self._find_function(name) or helpers.get(name):
                return found
        except LookupError as error:
            raise self.span(name).error(error.args[0]) from None
        raise self.span(name).error(f"unknown helper '{name}'{suggest(name, helpers)}")

    def _arguments(self, call: Node) -> tuple[list[Node], dict[str, Node], Node | None]:
        positional, keywords, rest = [], {}, None
        for argument in call.children[1:]:
            if argument.data == "keyword" and argument.children[0] not in keywords:
                keywords[str(argument.children[0])] = argument.children[1]
            elif argument.data == "rest" and rest is None:
                rest = argument.children[0]
            elif argument.data in ("keyword", "rest"):
                raise self.span(argument).error("this is given twice")
            else:
                positional.append(argument)
        return positional, keywords, rest

    def _check_count(self, call: Node, arguments: Collection[Node], fewest: int, most: float) -> None:
        if not any(x.data == "star" for x in arguments) and not fewest <= len(arguments) <= most:
            wanted = plural(fewest if len(arguments) < fewest else int(most), "argument")
            raise self.span(call).error(f"'{call.children[0]}' takes {wanted}, not {len(arguments)}")

    def _check_op(self, call: Node, row: Row, operands: Sequence[Node], keywords: Mapping[str, Node]) -> None:
        try:
            if not any(operand.data == "star" for operand in operands):
                row.operand_specs(len(operands))
        except IllTyped as error:
            raise self.span(call).error(f"'{row.name}' {error}") from None
        for name, node in keywords.items():
            if name not in row.attributes:
                raise self.span(call).error(
                    f"'{row.name}' has no attribute '{name}'{suggest(name, row.attributes)}"
                )
            try:
                if (value := self.literal(node)) is not _NOT_LITERAL:
                    row.attributes[name].normalized(value)
            except (IllTyped, TypeError, ValueError):
                raise self.span(node).error(f"'{name}' must be {row.attributes[name].expectation}") from None
