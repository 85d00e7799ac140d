"""Rules as data, with every name resolved. Each rule syntax parses into this one model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from gradlower.dialects.table import Row
from gradlower.errors import Diagnostic, Location, RuleError, Source


class Span(NamedTuple):
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return " ".join(self.source.text[self.start : self.end].split())

    @property
    def location(self) -> Location:
        return self.source.locate(self.start)

    def error(self, message: str) -> RuleError:
        return RuleError(Diagnostic(message, self.location))


@dataclass(frozen=True)
class Bind:
    """Matches anything. A name that occurs twice must match the same thing; None is the wildcard `_`."""

    name: str | None


@dataclass(frozen=True)
class BindConstant:
    """`const p`, or with `allows_sizes`, `known p`: a shape whose elements may be tracked unknown sizes."""

    name: str
    allows_sizes: bool = False


@dataclass(frozen=True)
class BindRun:
    """`*xs`: all the operands that the other patterns leave."""

    name: str


@dataclass(frozen=True)
class Equals:
    value: Any


@dataclass(frozen=True)
class OpPattern:
    row: Row
    operands: tuple[Pattern, ...]
    attributes: Mapping[str, Bind | Equals] = field(default_factory=dict)
    rest: str | None = None  # `**rest` binds the attributes that are not mentioned.
    result: int = 0
    name: str | None = None

    @cached_property
    def required_sources(self) -> frozenset[str | None]:
        """The ops that operands must come from, and None if one must be known at compile time."""
        return frozenset(
            operand.row.name if isinstance(operand, OpPattern) else None
            for operand in self.operands
            if not isinstance(operand, Bind | BindRun) and operand != Equals(None)
        )


Pattern: TypeAlias = Bind | BindConstant | BindRun | Equals | OpPattern


@dataclass(frozen=True, eq=False)
class Expr:
    span: Span


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: Any


@dataclass(frozen=True, eq=False)
class Name(Expr):
    name: str


@dataclass(frozen=True, eq=False)
class Star(Expr):
    items: Expr


@dataclass(frozen=True, eq=False)
class ListOf(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Comprehension(Expr):
    item: Expr
    loops: tuple[tuple[tuple[str, ...], Expr], ...]
    condition: Expr | None


@dataclass(frozen=True, eq=False)
class Operator(Expr):
    """Infix and prefix operators, and subscripts: "[]" and "[:]"."""

    symbol: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Field(Expr):
    record: Expr
    name: str


@dataclass(frozen=True, eq=False)
class Conditional(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, eq=False)
class Call(Expr):
    callee: Row | Function | Callable[..., Any]
    arguments: tuple[Expr, ...]
    keywords: Mapping[str, Expr] = field(default_factory=dict)
    rest: Expr | None = None


@dataclass(frozen=True)
class Guard:
    condition: Expr
    reason: str | None = None


@dataclass(frozen=True)
class Let:
    names: tuple[str, ...]
    value: Expr


Clause: TypeAlias = Guard | Let


@dataclass(eq=False)
class Function:
    """A `fn`. Its definition is read on first use: functions call each other, and most never run."""

    name: str
    parameters: tuple[str, ...]
    read_definition: Callable[[], tuple[tuple[Clause, ...], Expr]]

    @cached_property
    def definition(self) -> tuple[tuple[Clause, ...], Expr]:
        """The clauses and the body."""
        return self.read_definition()


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    span: Span
    pattern: OpPattern
    results: tuple[str, ...]  # Names for the root's own results, which give their types and shapes.
    clauses: tuple[Clause, ...]
    replacement: tuple[Expr, ...]
    is_pair: bool = False
    is_reversed: bool = False  # The right-to-left reading of a pair.
    is_formula: bool = False  # The lowering that an `op` declaration gives.


@dataclass(frozen=True, eq=False)
class GradientRule:
    span: Span
    pattern: OpPattern
    results: tuple[str, ...]
    upstream: tuple[str, ...]
    clauses: tuple[Clause, ...]
    formulas: Mapping[str, Expr]  # By operand name. The literal `none` says that there is no gradient.


@dataclass
class RuleFile:
    functions: dict[str, Function] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    gradients: list[GradientRule] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    includes: list[Path] = field(default_factory=list)
    ops: Mapping[str, Row] = field(default_factory=dict)  # Those that no built-in table has.
