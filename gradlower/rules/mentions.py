"""What a rule's text holds: its ops and its literals, also those of the functions that it calls."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, TypeAlias

from gradlower.dialects.table import Row
from gradlower.rules import model

AnyRule: TypeAlias = model.Rule | model.GradientRule


def _parts(node: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(node, Mapping):
        node = list(node.values())
    if type(node) in (list, tuple):
        for item in node:
            yield from _parts(item, seen)
    elif type(node).__module__ != model.__name__:
        yield node
    elif dataclasses.is_dataclass(node) and id(node) not in seen:
        seen.add(id(node))
        yield node
        fields = [getattr(node, field.name) for field in dataclasses.fields(node)]
        yield from _parts(node.definition if isinstance(node, model.Function) else fields, seen)


@cache
def calls_in(rule: AnyRule) -> list[model.Call]:
    """The ops that a rule builds by name."""
    return [x for x in _parts(rule, set()) if isinstance(x, model.Call) and isinstance(x.callee, Row)]


def builds(rule: AnyRule, row: Row) -> bool:
    return any(call.callee is row for call in calls_in(rule))


@cache
def matched_rows(rule: AnyRule) -> list[Row]:
    return [x.row for x in _parts(rule.pattern, set()) if isinstance(x, model.OpPattern)]


def text_of(rule: AnyRule) -> list[str]:
    """Its head and each of its expressions, which are equal for rules that are written alike."""
    return [rule.span.text, *(x.span.text for x in _parts(rule, set()) if isinstance(x, model.Expr))]


def words_in(rule: AnyRule) -> set[str]:
    """The names of its ops, functions, helpers and element types."""
    callees = [x.callee for x in _parts(rule, set()) if isinstance(x, model.Call)]
    named = (getattr(x, "function", x) for x in (*matched_rows(rule), *callees, *literals_in(rule)))
    return {getattr(x, "name", None) or getattr(x, "__name__", "") for x in named}


def literals_in(*nodes: AnyRule | model.Clause) -> list[Any]:
    return [literal for node in nodes for literal in _literals_in(node)]


@cache
def _literals_in(node: AnyRule | model.Clause) -> list[Any]:
    values = [x.value for x in _parts(node, set()) if isinstance(x, model.Literal | model.Equals)]
    return list(_parts(values, set()))
