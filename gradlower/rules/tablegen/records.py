"""Expands TableGen's classes, loops and variables into a flat list of records."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from gradlower.errors import Diagnostic, RuleError, plural
from gradlower.rules.model import Span
from gradlower.rules.resolver import Node

Scope: TypeAlias = Mapping[str, Any]
_MAX_RANGE = 4096


@dataclass(frozen=True)
class Record:
    """`Name` or `Name<arguments>`. What gradlower does not evaluate, such as `!if`, is an unknown name."""

    name: str
    arguments: tuple[Any, ...]
    span: Span


@dataclass(frozen=True)
class Argument:
    """`value`, `$name` or `value:$name`."""

    value: Any
    name: str | None
    span: Span


@dataclass(frozen=True)
class Dag:
    operator: Any
    name: str | None
    arguments: tuple[Argument, ...]
    span: Span


@dataclass(frozen=True)
class Definition:
    name: str
    span: Span
    parents: tuple[Record, ...]
    sets_fields: bool = False


@dataclass
class Records:
    definitions: list[Definition] = field(default_factory=list)
    faults: list[Diagnostic] = field(default_factory=list)  # Of the definitions that were left out.
    _templates: dict[str, tuple[Node, Scope]] = field(default_factory=dict)
    _named: dict[str, Definition] = field(default_factory=dict)

    def read(self, statements: Sequence[Node], outer: Scope, prefix: str = "") -> None:
        scope = dict(outer)
        for statement in statements:
            match statement.data, statement.children:
                case "record", [label, parents, body]:
                    span = self._span(label or statement)
                    name = prefix + self._label(label, scope, span)
                    sets_fields = bool(body.children or scope.get("let"))
                    self._named[name] = Definition(name, span, self._all(parents, scope), sets_fields)
                    self.definitions.append(self._named[name])
                case "template" | "multiclass", [name, *_]:
                    self._templates[name] = statement, scope
                case "defm", [label, parents]:
                    name = prefix + (self._label(label, scope, self._span(label)) if label else "")
                    try:
                        self._instantiate(self._all(parents, scope), name)
                    except RuleError as error:
                        self.faults += error.diagnostics
                case "defvar", [name, value]:
                    scope[name] = self._value(value, scope)
                case "foreach", [name, items, block]:
                    if isinstance(elements := self._value(items, scope), list):
                        for item in elements:
                            self.read(block.children, {**scope, name: item}, prefix)
                    else:
                        self._give_up(statement, elements)
                case "branch", [condition, then, otherwise]:
                    if not isinstance(holds := self._value(condition, scope), int):
                        self._give_up(statement, holds)
                    elif block := then if holds else otherwise:
                        self.read(block.children, scope, prefix)
                case "let" | "defset", [*_, block]:
                    self.read(block.children, {**scope, "let": statement.data == "let"}, prefix)

    @property
    def names(self) -> list[str]:
        return [*self._named, *self._templates]

    def ancestry(self, record: Record) -> Iterator[Definition]:
        """What the file says that `record` is, and what that is in turn, along first parents."""
        seen = set()
        while record.name not in seen:
            seen.add(record.name)
            if record.name in self._named:
                definition = self._named[record.name]
            elif record.name in self._templates and self._templates[record.name][0].data == "template":
                (*_, parents, body), scope = self._applied(record)
                span = self._span(self._templates[record.name][0])
                definition = Definition(record.name, span, self._all(parents, scope), bool(body.children))
            else:
                return
            if not definition.parents:
                return
            yield definition
            record = definition.parents[0]

    def _give_up(self, statement: Node, obstacle: Any) -> None:
        """Leaves a pattern that cannot be read in place of the statement, so that it gets its warning."""
        span = self._span(statement)
        pattern = Record("Pat", (obstacle, obstacle), span)
        self.definitions.append(Definition(self._label(None, {}, span), span, (pattern,)))

    def _instantiate(self, multiclasses: Sequence[Record], name: str) -> None:
        for record in multiclasses:
            if record.name in self._templates and self._templates[record.name][0].data == "multiclass":
                (*_, parents, block), scope = self._applied(record)
                self._instantiate(self._all(parents, scope), name)
                self.read(block.children, {**scope, "NAME": ""}, name)
            else:
                self.definitions.append(Definition(name or record.name, record.span, (record,)))

    def _applied(self, record: Record) -> tuple[list[Node], Scope]:
        """The parts of a template, and the scope in which its parameters have the record's arguments."""
        template, outer = self._templates[record.name]
        parameters, scope = template.children[1].children, dict(outer)
        required = sum(parameter.children[2] is None for parameter in parameters)
        if not required <= len(record.arguments) <= len(parameters):
            wanted = plural(len(parameters), "argument")
            raise record.span.error(f"'{record.name}' takes {wanted}, not {len(record.arguments)}")
        for at, (_, name, default) in enumerate(parameter.children for parameter in parameters):
            is_given = at < len(record.arguments)
            scope[name] = record.arguments[at] if is_given else default and self._value(default, scope)
        return template.children, scope

    def _span(self, node: Node) -> Span:
        return Span(node.meta.source, node.meta.start_pos, node.meta.end_pos)

    def _label(self, label: Node | None, scope: Scope, span: Span) -> str:
        return _text(self._value(label, scope)) if label else f"anonymous_{span.location.line}"

    def _all(self, node: Node, scope: Scope) -> tuple[Any, ...]:
        return tuple(self._value(child, scope) for child in node.children if child.data != "type")

    def _value(self, node: Node, scope: Scope) -> Any:
        span = self._span(node)
        match node.data, node.children:
            case "number", [digits]:
                return _integer(digits)
            case "span", [first, last] if abs(_integer(last)) - _integer(first) < _MAX_RANGE:
                return list(range(_integer(first), abs(_integer(last)) + 1))  # `0-3` reads as 0 and -3.
            case "string", parts:
                return "".join(re.sub(r"\\(.)", r"\1", part[1:-1]) for part in parts)
            case "code", [code]:
                return code[2:-2]
            case "list", _:
                return list(self._all(node, scope))
            case "reference", [name]:
                return {"true": 1, "false": 0, **scope}.get(name, Record(str(name), (), span))
            case "reference", [name, arguments]:
                return Record(str(name), self._all(arguments, scope), span)
            case "paste", _:
                left, right = self._all(node, scope)
                return left + right if type(left) is type(right) is list else _text(left) + _text(right)
            case "item", _:
                items, at = self._all(node, scope)
                if isinstance(items, list) and isinstance(at, int) and 0 <= at < len(items):
                    return items[at]
            case "dag", _:
                head, *arguments = self._all(node, scope)
                return Dag(head.value, head.name, tuple(arguments), span)
            case "head" | "argument", [value, name]:
                return Argument(self._value(value, scope), name and name[1:], span)
            case "variable", [name]:
                return Argument(None, name[1:], span)
            case "unset", _:
                return None
            case "bang", ["!cast", kind, operand] if kind.data == "type":
                value = self._value(operand, scope)
                if kind.children[0] == "string":
                    return _text(value)
                return Record(value, (), span) if isinstance(value, str) else value
            case "bang", ["!strconcat" | "!listconcat" as name, *parts]:
                operands = [self._value(x, scope) for x in parts if x.data != "type"]
                if name == "!strconcat":
                    return "".join(map(_text, operands))
                if all(isinstance(x, list) for x in operands):
                    return [x for items in operands for x in items]
        return Record(span.text, (), span)


def _integer(digits: str) -> int:
    return int(digits, 0 if "x" in digits or "b" in digits else 10)


def _text(value: Any) -> str:
    return value.name if isinstance(value, Record) else str(value)
