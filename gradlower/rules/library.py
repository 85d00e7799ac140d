"""Ordered collections of rules: a user's files, and the folders of patterns/."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from importlib.resources import files
from importlib.resources.abc import Traversable
from os import PathLike

from gradlower.dialects.table import Row
from gradlower.errors import Diagnostic, RuleError, Source
from gradlower.rules.model import Function, GradientRule, Rule, RuleFile
from gradlower.rules.parser import parse_rules

# From the start of a rule to its first parenthesis, which is where its root ops are named.
_RULE_HEAD = re.compile(r"^(?:rule|pair|gradient)\b[^(]*|<=>[^(]*", re.MULTILINE)
_FUNCTION_NAME = re.compile(r"^fn (\w+)", re.MULTILINE)


class _File:
    """A rule file. Parsing every built-in one would slow start-up, so each waits for its ops."""

    def __init__(self, source: Source, is_builtin: bool) -> None:
        self.source = source
        self._is_builtin = is_builtin
        self._parsed: RuleFile | None = None

    @property
    def parsed(self) -> RuleFile:
        if self._parsed is None:
            self._parsed = RuleFile()
            try:
                if self.source.name.endswith(".td"):
                    from gradlower.rules.tablegen import parse_tablegen  # It needs the built-in rules.

                    parse_tablegen(self.source, self._parsed)
                else:
                    parse_rules(self.source, self._parsed, builtin_function)
            except RecursionError:
                raise RuleError(
                    Diagnostic("an expression is nested too deeply", self.source.locate(0))
                ) from None
        return self._parsed

    @cached_property
    def _head_words(self) -> frozenset[str]:
        return frozenset(re.findall(r"[\w.]+", " ".join(_RULE_HEAD.findall(self.source.text))))

    def may_match(self, row: Row) -> bool:
        return not self._is_builtin or not self._head_words.isdisjoint((row.name, *row.families))


class Rules:
    """Rules in order of priority. `first + second` tries `first` first."""

    def __init__(self, parts: Sequence[tuple[_File, Callable[[Rule], bool]]] = ()) -> None:
        self._parts = parts
        self._by_root: dict[Row, list[Rule]] = {}

    def __add__(self, other: Rules) -> Rules:
        return Rules([*self._parts, *other._parts])

    def __iter__(self) -> Iterator[Rule]:
        return (rule for file, wanted in self._parts for rule in file.parsed.rules if wanted(rule))

    def where(self, test: Callable[[Rule], bool]) -> Rules:
        def both(wanted: Callable[[Rule], bool]) -> Callable[[Rule], bool]:
            return lambda rule: wanted(rule) and test(rule)

        return Rules([(file, both(wanted)) for file, wanted in self._parts])

    def for_op(self, row: Row) -> Sequence[Rule]:
        if (found := self._by_root.get(row)) is None:
            candidates = Rules([part for part in self._parts if part[0].may_match(row)])
            found = self._by_root[row] = [rule for rule in candidates if rule.pattern.row is row]
        return found

    def gradients(self, row: Row | None = None) -> list[GradientRule]:
        """The gradient rules of one op, or all of them."""
        parsed = (file.parsed for file, _ in self._parts if row is None or file.may_match(row))
        return [rule for file in parsed for rule in file.gradients if row in (None, rule.pattern.row)]

    @property
    def warnings(self) -> list[Diagnostic]:
        return [warning for file, _ in self._parts for warning in file.parsed.warnings]


def _every(rule: Rule) -> bool:
    return True


def load_rules(*sources: str | PathLike[str]) -> Rules:
    """Reads rules from files or from text. Earlier sources win over later ones."""
    loaded = [_File(Source.of(source), is_builtin=False) for source in sources]
    for file in loaded:
        file.parsed  # noqa: B018 (a fault shows now, not when the rule is first needed)
    return Rules([(file, _every) for file in loaded])


def _files_under(folder: Traversable, path: str) -> Iterator[_File]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _files_under(entry, f"{path}/{entry.name}")
        elif entry.name.endswith(".rules"):
            yield _File(Source.decode(entry.read_bytes(), f"{path}/{entry.name}"), is_builtin=True)


@cache
def _builtin_files() -> list[_File]:
    return list(_files_under(files("gradlower.patterns"), "patterns"))


@cache
def builtin_rules(folder: str = "") -> Rules:
    """The rules under patterns/`folder`, file by file in alphabetical order."""
    prefix = f"patterns/{folder}".rstrip("/") + "/"
    return Rules([(file, _every) for file in _builtin_files() if file.source.name.startswith(prefix)])


@cache
def _builtin_functions() -> dict[str, _File]:
    return {name: file for file in _builtin_files() for name in _FUNCTION_NAME.findall(file.source.text)}


def builtin_function(name: str) -> Function | None:
    """A `fn` of any built-in file. Every rule can call these."""
    file = _builtin_functions().get(name)
    return file.parsed.functions[name] if file else None


def _is_rooted_in_tfl(rule: Rule) -> bool:
    return rule.pattern.row.name.startswith("tfl.")


@cache
def raising_rules() -> Rules:
    """From `tfl` ops to `tf` ops."""
    return builtin_rules("tfl").where(_is_rooted_in_tfl)


@cache
def legalizing_rules() -> Rules:
    """From `tf` ops to `tfl` ops."""
    return builtin_rules("tfl").where(lambda rule: not _is_rooted_in_tfl(rule))
