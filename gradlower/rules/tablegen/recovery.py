"""Parses TableGen so that a syntax error costs only the definition that it is in."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from gradlower.errors import Diagnostic, RuleError, Source
from gradlower.rules.parser import load_grammar, parse_tree
from gradlower.rules.resolver import Node

_GRAMMAR = Path(__file__).with_name("grammar.lark")
# Comments, strings and code are matched so that nothing inside them is.
_LANDMARK = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\[\{.*?\}\]'
    r"|(?<![\w$])(?:(?P<definition>defm?|defvar|deftype|class)|(?P<group>multiclass|foreach)"
    r'|(?P<include>include(?:\s*"[^"\n]*")?))(?!\w)|(?P<mark>[;{}])',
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
            start, end = _statement_around(text, offset)
            filler = _NOTHING if end - start >= len(_NOTHING) else ""
            repaired = text[:start] + filler.ljust(end - start) + text[end:]
            if repaired == text or text.startswith("/*", offset):  # What follows may be meant as a comment.
                raise RuleError(*faults) from None
            text = repaired


def _statement_around(text: str, offset: int) -> tuple[int, int]:
    """The definition with a fault. One in the head of a `foreach`, an `if` or the like costs all under it."""
    landmarks = [x for x in _LANDMARK.finditer(text) if x.lastgroup]
    if heads := [x for x in landmarks if (x["definition"] or x["group"]) and x.start() < offset]:
        start = heads[-1].start()
        end = _end(text, [x for x in landmarks if x.start() > start], bool(heads[-1]["group"]))
        if offset < end or (offset == end and text[end - 1] not in ";}"):
            return start, end
    start = max((x.end() for x in landmarks if (x["mark"] or x["include"]) and x.end() <= offset), default=0)
    end = _end(text, [x for x in landmarks if x.start() >= start], is_group=True)
    return (start, max(end, offset + 1)) if text[offset:].strip() else (offset, offset)


def _end(text: str, landmarks: Sequence[re.Match[str]], is_group: bool) -> int:
    """A statement ends at its semicolon or its body's brace, or where those are missing, at the next one."""
    depth = 0
    for found in landmarks:
        depth += {"{": 1, "}": -1}.get(found[0], 0)
        if depth < 0 or not (found["mark"] or is_group):
            return found.start()
        if found[0] in ";}" and depth == 0:
            return found.end()
    return len(text)
