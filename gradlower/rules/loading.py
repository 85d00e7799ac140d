"""Reads a user's rule files, in either syntax."""

from __future__ import annotations

from os import PathLike

from gradlower.errors import Source
from gradlower.rules.library import Rules, builtin_function, rules_of
from gradlower.rules.model import RuleFile, Span
from gradlower.rules.parser import parse_rules


def load_rules(*sources: str | PathLike[str]) -> Rules:
    """Reads rules from files or from text. Earlier sources win over later ones."""
    return sum((rules_of(source, _parsed(source)) for source in map(Source.of, sources)), Rules())


def _parsed(source: Source) -> RuleFile:
    whole = Span(source, 0, len(source.text))
    try:
        if source.name.lower().endswith(".td"):
            from gradlower.rules.tablegen import parse_tablegen  # Most runs need not pay for this import.

            return parse_tablegen(source)
        return parse_rules(whole, builtin_function)
    except RecursionError:
        raise whole.error("an expression is nested too deeply") from None
