"""`--verify-diagnostics`: every error needs an `expected-error` comment, and every such comment an error."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gradlower.errors import Diagnostic, InputError, Location, Source

_MENTION = re.compile(r"//.*?\b(expected-(?:error|note|warning|remark))")
_EXPECTATION = re.compile(r"expected-(\w+)(-re)?\s*(?:@\s*([-+]\d+|above|below))?\s*\{\{(.*)\}\}")


@dataclass(eq=False)
class _Expectation:
    severity: str
    line: int
    text: str
    pattern: re.Pattern[str]
    comment: Location

    def matches(self, diagnostic: Diagnostic, at: Location | None) -> bool:
        is_here = at is not None and (at.file, at.line) == (self.comment.file, self.line)
        return (
            is_here and diagnostic.severity == self.severity and bool(self.pattern.search(diagnostic.message))
        )


def _expectations(source: Source) -> Iterator[_Expectation]:
    lines = source.text.split("\n")
    mentions = {number: found for number, line in enumerate(lines, 1) if (found := _MENTION.search(line))}
    for number, mention in mentions.items():
        comment = source.at(number, mention.start(1) + 1)
        if not (found := _EXPECTATION.match(mention.string, mention.start(1))):
            raise InputError(Diagnostic("write an expectation as `expected-error @+1 {{message}}`", comment))
        severity, is_regex, offset, text = found.groups()
        step = {"above": -1, "below": 1}.get(offset)
        line = number + (step or int(offset or 0))
        while step and line in mentions:
            line += step
        # With -re, the parts in {{ }} are regular expressions.
        parts = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
        try:
            pattern = re.compile("".join(part if i % 2 else re.escape(part) for i, part in enumerate(parts)))
        except re.error as error:
            raise InputError(Diagnostic(f"bad regular expression: {error}", comment)) from None
        yield _Expectation(severity, line, text, pattern, comment)


def unmet_expectations(source: Source, errors: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Notes need no comment. An `expected-note` names the line of the error that the note belongs to."""
    open_expectations = list(_expectations(source))

    def claim(diagnostic: Diagnostic, places: Sequence[Location | None]) -> bool:
        found = next((x for x in open_expectations for at in places if x.matches(diagnostic, at)), None)
        if found:
            open_expectations.remove(found)
        return found is not None

    faults = []
    for error in errors:
        # An error in a rule file is expected at the op that the rule was applied to.
        places = [error.location, *(note.location for note in error.notes)]
        if not claim(error, places):
            faults.append(replace(error, message=f"unexpected error: {error.message}"))
        for note in error.notes:
            claim(note, places)
    missing = (
        Diagnostic(f'expected {x.severity} "{x.text}" was not produced', x.comment) for x in open_expectations
    )
    return [*faults, *missing]
