"""TableGen's `#define`, `#ifdef`, `#ifndef`, `#else`, `#endif` and `include`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from gradlower.errors import Diagnostic, Source, read_bytes
from gradlower.rules.model import RuleFile, Span
from gradlower.rules.resolver import Node
from gradlower.rules.tablegen.recovery import parse_statements

_COMMENT = r"(?>//[^\n]*|/\*.*?\*/)"
_DIRECTIVE = rf"^(?:[ \t]|{_COMMENT})*(?P<line>#(?P<word>define|ifn?def|else|endif)\b[ \t]*(?P<macro>\w*))"
_INCLUDE = rf'(?<![\w$])include(?:\s|{_COMMENT})*"(?P<file>[^"\n]*)"'
# Comments, strings and code are matched so that nothing inside them is. Disabled text need not be TableGen.
_IN_ENABLED_TEXT = re.compile(
    rf'{_DIRECTIVE}|{_INCLUDE}|{_COMMENT}|"(?:\\.|[^"\\\n])*"|\[\{{.*?\}}\]', re.MULTILINE | re.DOTALL
)
_IN_DISABLED_TEXT = re.compile(rf"{_DIRECTIVE}|^[ \t]*{_COMMENT}", re.MULTILINE | re.DOTALL)
_END_OF_LINE = re.compile(rf"(?:[ \t]|{_COMMENT})*$", re.MULTILINE | re.DOTALL)
# The files that declare ops, types and helpers. What gradlower knows of them is in its vocabulary.
_UPSTREAM_HEADER = re.compile(
    r"(mlir|llvm)/[A-Z]\w*/.*"
    r"|(third_party/)?(tensorflow|tflite|xla|mhlo|stablehlo)/(.*/)?((ir|IR|dialect)/.*|\w*(utils?|ops|base)\.td)"
)
_UPSTREAM_LICENCE = re.compile(rb"The (TensorFlow|OpenXLA|StableHLO) Authors|LLVM Project|Google (LLC|Inc)")
_PATTERN = re.compile(rb"^\s*def\b[^;{:]*:\s*\w*Pat\w*\s*<", re.MULTILINE)


def _is_upstream(path: Path) -> bool:
    """Whether a file with a header's name is that header, as in a checkout, and not the user's own."""
    content = read_bytes(path)
    return bool(_UPSTREAM_LICENCE.search(content)) and not _PATTERN.search(content)


@dataclass
class _Conditional:
    opening: Span
    holds: bool
    has_else: bool = False


class Preprocessor:
    """Reads a file and those that it includes. A macro stays defined from one file to the next."""

    def __init__(self, parsed: RuleFile, faults: list[Diagnostic]) -> None:
        self._parsed, self._faults = parsed, faults
        self._macros: set[str] = set()
        self._reading: list[tuple[Path, int]] = []  # Each open file, and how many macros it began with.

    def statements(self, source: Source) -> list[Node]:
        """The enabled statements, included ones in their place. A node's `meta.source` is its own file."""
        self._reading.append((Path(source.name).resolve(), len(self._macros)))
        enabled, included = self._scan(source)
        self._reading.pop()
        tree = parse_statements(enabled, self._faults)
        for node in list(tree.iter_subtrees()):
            node.meta.source = enabled
            if node.data in ("start", "block"):
                node.children = [
                    statement
                    for child in node.children
                    for statement in (included[child.meta.end_pos] if child.data == "include" else [child])
                ]
        return list(tree.children)

    def _scan(self, source: Source) -> tuple[Source, dict[int, list[Node]]]:
        """The text with directives and disabled lines blanked, and what each `include` brings, by its end."""
        text, position = source.text, 0
        kept: list[str] = []
        included: dict[int, list[Node]] = {}
        conditionals: list[_Conditional] = []
        is_enabled = True
        while found := (_IN_ENABLED_TEXT if is_enabled else _IN_DISABLED_TEXT).search(text, position):
            kept_until = found.start("line") if found["line"] else found.end()
            split = kept_until if is_enabled else position
            kept += text[position:split], re.sub(r"[^\n]", " ", text[split : found.end()])
            position = found.end()
            if found["line"]:
                self._obey(found, Span(source, *found.span("line")), conditionals, is_enabled)
                is_enabled = all(conditional.holds for conditional in conditionals)
            elif is_enabled and found["file"] is not None:
                included[position] = self._include(found["file"], Span(source, *found.span()))
        if conditionals:
            raise conditionals[-1].opening.error(f"'{conditionals[-1].opening.text}' has no #endif")
        return Source("".join(kept) + text[position:], source.name), included

    def _obey(
        self, directive: re.Match[str], span: Span, conditionals: list[_Conditional], is_enabled: bool
    ) -> None:
        word, macro = directive["word"], directive["macro"]
        takes_macro = word not in ("else", "endif")
        if takes_macro != bool(macro) or not _END_OF_LINE.match(span.source.text, span.end):
            raise span.error(f"#{word} takes {'one name' if takes_macro else 'nothing'} on its line")
        if word == "define":
            if is_enabled:
                self._macros.add(macro)
        elif takes_macro:
            conditionals.append(_Conditional(span, (macro in self._macros) == (word == "ifdef")))
        elif not conditionals:
            raise span.error(f"#{word} has no #ifdef or #ifndef before it in this file")
        elif word == "endif":
            conditionals.pop()
        elif (last := conditionals[-1]).has_else:
            raise span.error(f"'{last.opening.text}' already has an #else")
        else:
            last.holds, last.has_else = not last.holds, True

    def _include(self, name: str, span: Span) -> list[Node]:
        folders = Path(span.source.name).parent, self._reading[0][0].parent, Path()
        path = next(filter(os.path.isfile, (folder / name for folder in folders)), None)
        if _UPSTREAM_HEADER.fullmatch(name) and (path is None or _is_upstream(path)):
            return []
        if path is None:
            message = (
                f"cannot find '{name}' beside this file or in the working folder, so its patterns are missing"
            )
            self._parsed.warnings.append(Diagnostic(message, span.location, severity="warning"))
            return []
        if (path.resolve(), len(self._macros)) in self._reading:
            raise span.error(f"'{name}' includes itself without end; guard it with #ifndef and #define")
        self._parsed.includes.append(path.absolute())
        return self.statements(Source.decode(read_bytes(path), str(path)))
