"""Parses TableGen so that a syntax error costs only the definition that it is in."""

from __future__ import annotations

import re
from pathlib import Path

from gradlower.errors import Diagnostic, RuleError, Source
from gradlower.rules.parser import load_grammar, parse_tree
from gradlower.rules.resolver import Node

_GRAMMAR = Path(__file__).with_name("grammar.lark")
# Comments, strings and code are matched so that nothing inside them is.
_LANDMARK = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\[\{.*?\}\]'
    r"|(?<![\w$])(?:(?P<definition>defm?|defvar|deftype|class)|(?P<group>multiclass|foreach)"
    r"|(?P<other>include))\b|(?P<mark>[;{}])",
    re.DOTALL,
)
_NOTHING = "def;"  # A statement, since a `foreach` without braces would otherwise take the next one.


def parse_statements(source: Source, faults: list[Diagnostic]) -> Node:
    """The tree without the definitions that do not parse, each of which adds to `faults`."""
    text = source.text
    while True:
        try:
            return parse_tree(load_grammar(_GRAMMAR), Source(text, source.name))
        except RuleError as error:
            (fault,) = error.diagnostics
            assert fault.location
            lines = text.split("\n")[: fault.location.line - 1]
            offset = sum(map(len, lines)) + len(lines) + fault.location.column - 1
            faults.append(Diagnostic(fault.message, source.locate(offset)))
            start, end = _definition_around(text, offset)
            if end - start <= len(_NOTHING) or text[start:end].rstrip() == _NOTHING:
                raise RuleError(*faults) from None
            text = text[:start] + _NOTHING.ljust(end - start) + text[end:]


def _definition_around(text: str, offset: int) -> tuple[int, int]:
    """It ends at its semicolon or its body's brace, or where those are missing, at the next statement.

    A fault in the head of a `foreach` or a `multiclass` costs the definitions in it.
    """
    landmarks = [x for x in _LANDMARK.finditer(text) if x.lastgroup]
    heads = [x for x in landmarks if (x["definition"] or x["group"]) and x.start() < offset]
    if not heads:
        return offset, offset
    start, end, depth = heads[-1].start(), len(text), 0
    for found in (x for x in landmarks if x.start() > start):
        depth += {"{": 1, "}": -1}.get(found[0], 0)
        if depth < 0 or not (found["mark"] or heads[-1]["group"]):
            end = found.start()
            break
        if found[0] in ";}" and depth == 0:
            end = found.end()
            break
    return (start, end) if offset <= end else (offset, offset)
