"""Source positions, diagnostics and the one family of exceptions that gradlower raises."""

from __future__ import annotations

import difflib
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

_EXCERPT_WIDTH = 160  # A line of IR can hold megabytes of weights.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A terminal would act on these.


@dataclass(frozen=True)
class Location:
    """A place in a file. Line 0 stands for the file as a whole."""

    file: str
    line: int = 0
    column: int = 0
    line_text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file

    def excerpt(self) -> list[str]:
        """The source line, and a caret under the column."""
        if not self.line_text.strip():
            return []
        start = max(0, self.column - _EXCERPT_WIDTH + 40)
        shown = self.line_text[start : start + _EXCERPT_WIDTH]
        cut = " ..." if len(self.line_text) > start + _EXCERPT_WIDTH else ""
        return [shown + cut, "".join(map(_blank, shown[: self.column - 1 - start])) + "^"]


def _blank(character: str) -> str:
    """White space as wide as a terminal shows `character`."""
    if character == "\t":
        return character
    if unicodedata.combining(character):
        return ""
    return "  " if unicodedata.east_asian_width(character) in ("W", "F") else " "


@dataclass(frozen=True)
class Diagnostic:
    message: str
    location: Location | None = None
    notes: tuple[Diagnostic, ...] = ()
    severity: str = "error"

    def __str__(self) -> str:
        lines = [f"{self.location or 'gradlower'}: {self.severity}: {self.message}"]
        if self.location and self.severity != "note":
            lines += self.location.excerpt()
        return _CONTROL_CHARACTER.sub("\ufffd", "\n".join([*lines, *map(str, self.notes)]))


def note(message: str, location: Location | None = None) -> Diagnostic:
    return Diagnostic(message, location, severity="note")


class GradlowerError(Exception):
    """Anything that gradlower refuses. `diagnostics` holds one entry for each fault."""

    def __init__(self, *faults: Diagnostic | str) -> None:
        self.diagnostics = tuple(Diagnostic(f) if isinstance(f, str) else f for f in faults)
        super().__init__(*self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class InputError(GradlowerError):
    """A program, an array or a file is malformed, missing or cannot be written."""


class RuleError(GradlowerError):
    """A rule does not load, builds something ill-typed or never stops."""


class LoweringError(GradlowerError):
    """A well-formed program holds ops that no rule can handle."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The tail of a message about a misspelt name."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


class Source:
    """A named text that turns offsets into locations."""

    def __init__(self, text: str, name: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.name = name

    @classmethod
    def decode(cls, content: bytes, name: str) -> Source:
        try:
            return cls(content.decode(), name)
        except UnicodeDecodeError as error:
            message = f"not UTF-8 text (byte {error.start}); if this is a text file, save it as UTF-8"
            before = cls(content[: error.start].decode(), name)
            raise InputError(
                Diagnostic(message, Location(name, *before.position(len(before.text))))
            ) from None

    @classmethod
    def of(cls, given: str | PathLike[str]) -> Source:
        """The file that `given` names, or `given` itself where it is a program or rules."""
        if isinstance(given, str) and is_text(given):
            return cls(given, "<text>")
        return cls.decode(read_bytes(given), str(given))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text)), len(self.text) + 1]

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, min(offset, len(self.text)))
        return line, offset - self._line_starts[line - 1] + 1

    def at(self, line: int, column: int) -> Location:
        start, end = self._line_starts[line - 1 : line + 1]
        return Location(self.name, line, column, self.text[start : end - 1])

    def locate(self, offset: int) -> Location:
        return self.at(*self.position(offset))


def is_text(given: str) -> bool:
    """Tells IR or rules from a path: a function has a brace, a rule an arrow, and an `op` an equals sign."""
    return re.search(r"[\n{]|[=-]>|\)\s*=", given) is not None


def read_bytes(path: str | PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(Diagnostic(f"cannot read: {error.strerror}", Location(str(path)))) from None
