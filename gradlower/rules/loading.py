"""Reads a user's rule files, in either syntax, with the files that they import."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect, Operation

from gradlower.dialects import DIALECTS, rows_of
from gradlower.dialects.table import Row
from gradlower.errors import Diagnostic, InputError, Location, RuleError, Source, is_text, note
from gradlower.rules.calls import CallersHelper
from gradlower.rules.declarations import check_formulas, declared_row
from gradlower.rules.irdl import row_of_class
from gradlower.rules.library import Rules, builtin_function, rules_of
from gradlower.rules.model import Function, RuleFile, Span
from gradlower.rules.parser import Outline
from gradlower.rules.resolver import Node, Vocabulary


def load_rules(
    *sources: str | PathLike[str] | Rules,
    dialects: Sequence[Dialect] = (),
    helpers: Mapping[str, Callable[..., Any]] | None = None,
) -> Rules:
    """Reads rules from files, folders or text. Earlier sources win over later ones, and all share their ops.

    The rules can match and build the ops of the xDSL `dialects`, and call the Python functions in `helpers`.
    """
    if not isinstance(dialects, Sequence) or not all(isinstance(x, Dialect) for x in dialects):
        raise InputError("`dialects` is a list of xDSL Dialect objects")
    if helpers and not (isinstance(helpers, Mapping) and all(map(callable, helpers.values()))):
        raise InputError("`helpers` is a dictionary from names to functions")
    loader = _Loader(dialects, helpers or {})
    opened = [loader.open(x) for source in sources for x in _files(source)]
    return sum((finish() for finish in opened), Rules()) + loader.imported()


def rule_files(folder: Path) -> list[Path]:
    """The rule files in a folder, in order of name."""
    return sorted(x for x in folder.iterdir() if x.suffix.lower() in (".rules", ".td") and x.name[0] != ".")


def _files(source: object) -> Sequence[Source | Rules]:
    if isinstance(source, Rules):
        return [source]
    if not isinstance(source, str | PathLike):
        raise InputError(f"rules come from a path or from text, not from {type(source).__name__}")
    if (isinstance(source, str) and is_text(source)) or not Path(source).is_dir():
        return [Source.of(source)]
    if not (files := rule_files(Path(source))) and not Path(source, "target.toml").exists():
        raise InputError(Diagnostic("this folder has no .rules file", Location(str(source))))
    return list(map(Source.of, files))


class _Loader(Vocabulary):
    """Reads in two rounds, so that files may use each other: first what each declares, then the rest."""

    def __init__(self, dialects: Sequence[Dialect], helpers: Mapping[str, Callable[..., Any]]) -> None:
        self.helpers = {**Vocabulary.helpers, **{name: CallersHelper(name, x) for name, x in helpers.items()}}
        self._dialects = {dialect.name: dialect for dialect in dialects}
        self._ops: dict[str, Row] = {}
        self._declarations: dict[str, Span] = {}
        self._outlines: dict[object, Outline] = {}
        self._imports: dict[Source, list[Outline]] = {}
        self._unfinished: dict[Outline, None] = {}

    def row(self, name: str) -> Row | None:
        if row := super().row(name) or self._ops.get(name):
            return row
        if native := self._classes(name).get(name):
            return self._ops.setdefault(name, row_of_class(native))
        return None

    def op_names(self, like: str) -> list[str]:
        return [*super().op_names(like), *self._ops, *self._classes(like)]

    def _classes(self, op_name: str) -> dict[str, type[Operation]]:
        """The op classes in the dialect of that op, if the caller or xDSL has it."""
        name = op_name.partition(".")[0]
        if name not in (*self._dialects, *DIALECTS) and (load := get_all_dialects().get(name)):
            self._dialects[name] = load()
        return {x.name: x for dialect in self._dialects.values() for x in dialect.operations}

    def open(self, source: Source | Rules) -> Callable[[], Rules]:
        """The first round for a source. What it gives is the second."""
        if isinstance(source, Rules):
            self._ops.update({name: row for name, row in source.ops.items() if name not in self._ops})
            return lambda: source
        if source.name.lower().endswith(".td"):
            return partial(self._tablegen, source)
        outline = self._outline(source)
        return lambda: rules_of(source, self._finished(outline))

    def _tablegen(self, source: Source) -> Rules:
        from gradlower.rules.tablegen import parse_tablegen  # Most runs need not pay for this import.

        with _shallow(source):
            return rules_of(source, parse_tablegen(source, self._ops))

    def imported(self) -> Rules:
        """What the files that were only imported add: the gradients of the ops that they declare."""
        rules = Rules()
        for outline in list(self._unfinished):
            parsed = self._finished(outline)
            own = {name for name, span in self._declarations.items() if span.source is outline.source}
            gradients = [rule for rule in parsed.gradients if rule.pattern.row.name in own]
            rules += rules_of(outline.source, replace(parsed, rules=[], gradients=gradients))
        return rules

    def _finished(self, outline: Outline) -> RuleFile:
        self._unfinished.pop(outline, None)
        with _shallow(outline.source):
            check_formulas(list(self._ops.values()))
            return replace(outline.resolved(), ops=self._ops)

    def _outline(self, source: Source) -> Outline:
        key = Path(source.name).resolve() if Path(source.name).is_file() else source
        if key not in self._outlines:
            with _shallow(source):
                outline = Outline(Span(source, 0, len(source.text)), partial(self._function, source), self)
                self._outlines[key], self._unfinished[outline] = outline, None
                for item in outline.items_of("operation"):
                    self._declare(outline, item)
            self._imports[source] = [self._import(outline, x.children[0]) for x in outline.items_of("import")]
        return self._outlines[key]

    def _import(self, importer: Outline, quoted: Node) -> Outline:
        path = Path(importer.source.name).parent / quoted[1:-1]
        try:
            source = Source.of(path)
        except InputError as error:
            message = f"cannot import '{path}': {error.diagnostics[0].message.removeprefix('cannot read: ')}"
            raise importer.resolver.span(quoted).error(message) from None
        return self._outline(source)

    def _function(self, source: Source, name: str) -> Function | None:
        """A `fn` that a file imports, or else a built-in one."""
        homes = [x for x in dict.fromkeys(self._imports[source]) if name in x.functions]
        if len(homes) > 1:
            raise LookupError(
                f"both {homes[0].source.name} and {homes[1].source.name} have a function '{name}'"
            )
        if homes:
            return homes[0].functions[name]
        return None if isinstance(self.helpers.get(name), CallersHelper) else builtin_function(name)

    def _declare(self, outline: Outline, item: Node) -> None:
        token = item.children[0].children[0]
        name, span = str(token), outline.resolver.span(token)
        if name in rows_of(dialect := name.partition(".")[0]):
            raise span.error(
                f"'{name}' is built in; a `rule` or a `gradient` rule can change what becomes of it"
            )
        if dialect in DIALECTS and dialect != "tf":
            raise span.error(
                f"the dialect '{dialect}' is built in, and takes no more ops; name one of your own"
            )
        if earlier := self._declarations.get(name):
            first = note("it is first declared here", earlier.location)
            raise RuleError(Diagnostic(f"there is already an op '{name}'", span.location, (first,)))
        self._declarations[name] = span
        self._ops[name] = declared_row(outline.resolver, item, self._classes(name).get(name))


@contextmanager
def _shallow(source: Source) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise Span(source, 0, 0).error("an expression is nested too deeply") from None
