"""Ordered collections of rules: a user's files, and the folders of patterns/."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import pairwise
from pathlib import Path, PurePosixPath
from threading import RLock

from gradlower.dialects.table import Row
from gradlower.errors import Diagnostic, InputError, RuleError, Source, note
from gradlower.registry import provided
from gradlower.rules.mentions import text_of
from gradlower.rules.model import Expr, Function, GradientRule, Rule, RuleFile, Span
from gradlower.rules.parser import Outline, parse_function, parse_rules

_DEFINITION = re.compile(r"^(?:rule|pair|gradient|fn|op)\b", re.MULTILINE)
_FUNCTION_HEAD = re.compile(r"fn (\w+)\(([^)]*)\)")
# From the start of a rule to its first parenthesis, which is where its root ops are named.
_RULE_HEAD = re.compile(r"^(?:rule|pair|gradient)\b[^(]*|<=>[^(]*")
_PARSING = RLock()  # Every thread must get the same objects for a rule.


class _Section:
    """A stretch of a rule file, which is parsed when it is first needed."""

    def __init__(self, parse: Callable[[], RuleFile]) -> None:
        self._parse = parse
        self._parsed: RuleFile | None = None

    @property
    def parsed(self) -> RuleFile:
        with _PARSING:
            if self._parsed is None:
                self._parsed = self._parse()
            return self._parsed


class _File:
    """A file of rules. A user's is one section."""

    def __init__(
        self, source: Source, sections: list[_Section], ops: Mapping[str, Row] | None = None
    ) -> None:
        self.source, self._sections, self.ops = source, sections, ops
        self.path = Path(source.name).absolute()  # The working folder may change later.

    @property
    def sections(self) -> list[_Section]:
        return self._sections

    def sections_about(self, row: Row) -> Sequence[_Section]:
        return self.sections


class _Formulas(_File):
    """Stands for every `op` declaration. A row has its own formula, so it serves wherever the op goes."""

    def sections_about(self, row: Row) -> Sequence[_Section]:
        return [_Section(row.formula)] if row.formula else []


class _BuiltinFile(_File):
    """A file of patterns/. Parsing them all would outlast most compilations, so each rule is a section."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, [])
        self._by_head_word: dict[str, list[_Section]] = {}
        self._functions: dict[str, Function] = {}
        self._is_indexed = False

    @property
    def sections(self) -> list[_Section]:
        return self._indexed()._sections

    @property
    def functions(self) -> dict[str, Function]:
        return self._indexed()._functions

    def _indexed(self) -> _BuiltinFile:
        """A command uses few of the files, so each is cut into sections on first use."""
        with _PARSING:
            if not self._is_indexed:
                self._index(self.source)
                self._is_indexed = True
        return self

    def _index(self, source: Source) -> None:
        starts = [found.start() for found in _DEFINITION.finditer(source.text)]
        for span in (Span(source, *ends) for ends in pairwise([*starts, len(source.text)])):
            if head := _FUNCTION_HEAD.match(source.text, span.start):
                read = partial(parse_function, span, self.find_function)
                self._functions[head[1]] = Function(head[1], tuple(re.findall(r"\w+", head[2])), read)
            else:
                self._sections.append(section := _Section(partial(parse_rules, span, self.find_function)))
                heads = _RULE_HEAD.findall(source.text[span.start : span.end])
                for word in re.findall(r"[\w.]+", " ".join(heads)):
                    self._by_head_word.setdefault(word, []).append(section)

    def find_function(self, name: str) -> Function | None:
        """A `fn` of this file, or else of the nearest lib/ in a folder that holds this file."""
        return self.functions.get(name) or self._shared.get(name)

    @cached_property
    def _shared(self) -> dict[str, Function]:
        folders = reversed(PurePosixPath(self.source.name).parents)
        return {name: x for folder in folders for name, x in _functions_under(f"{folder}/lib/").items()}

    def sections_about(self, row: Row) -> Sequence[_Section]:
        words = self._indexed()._by_head_word.keys() & {row.name, *row.families}
        named = {section for word in words for section in self._by_head_word[word]}
        return sorted(named, key=self._sections.index)


class Rules:
    """Rules in order of priority. `first + second` tries `first` first."""

    def __init__(self, parts: Sequence[tuple[_File, Callable[[Rule], bool]]] = ()) -> None:
        self._parts = parts
        self._by_root: dict[Row, list[Rule]] = {}
        self._may_match: dict[Row, bool] = {}

    def __add__(self, other: Rules) -> Rules:
        return Rules([*self._parts, *other._parts])

    def __iter__(self) -> Iterator[Rule]:
        return (rule for parsed, wanted in self._parsed() for rule in parsed.rules if wanted(rule))

    def _parsed(self, row: Row | None = None) -> Iterator[tuple[RuleFile, Callable[[Rule], bool]]]:
        for file, wanted in self._parts:
            for section in file.sections if row is None else file.sections_about(row):
                yield section.parsed, wanted

    def where(self, test: Callable[[Rule], bool]) -> Rules:
        def both(wanted: Callable[[Rule], bool]) -> Callable[[Rule], bool]:
            return lambda rule: wanted(rule) and test(rule)

        return Rules([(file, both(wanted)) for file, wanted in self._parts])

    @property
    def declarations(self) -> Rules:
        """The files' ops, without their rewrite rules."""
        return self.where(lambda rule: False)

    def may_match(self, row: Row) -> bool:
        """Whether `for_op` might find a rule. Unlike that, this parses nothing."""
        if row not in self._may_match:
            self._may_match[row] = any(file.sections_about(row) for file, _ in self._parts)
        return self._may_match[row]

    def for_op(self, row: Row) -> Sequence[Rule]:
        if (found := self._by_root.get(row)) is None:
            candidates = (x for parsed, wanted in self._parsed(row) for x in filter(wanted, parsed.rules))
            found = self._by_root[row] = [rule for rule in candidates if rule.pattern.row.name == row.name]
        return found

    def candidates(self, row: Row, sources: set[str | None]) -> list[Rule]:
        """The rules of an op that could match, given its `operand_sources`. This turns most rules away."""
        return [rule for rule in self.for_op(row) if rule.pattern.required_sources <= sources]

    def gradients(self, row: Row | None = None) -> list[GradientRule]:
        """The gradient rules of one op, or all of them."""
        candidates = (rule for parsed, _ in self._parsed(row) for rule in parsed.gradients)
        return [rule for rule in candidates if row is None or row.name == rule.pattern.row.name]

    @cached_property
    def ops(self) -> dict[str, Row]:
        """The ops that the files add to the built-in tables. Two loads of one file give two equal rows."""
        rows: dict[str, Row] = {}
        for name, row in (item for file, _ in self._parts if file.ops for item in file.ops.items()):
            if (first := rows.setdefault(name, row)) is not row and first.formula and row.formula:
                earlier, later = first.formula().rules[0], row.formula().rules[0]
                if text_of(earlier) != text_of(later):
                    other = note("this is the other one", earlier.span.location)
                    raise RuleError(Diagnostic(f"'{name}' has two formulas", later.span.location, (other,)))
        return rows

    @property
    def files(self) -> list[Path]:
        """The files that the rules were read from."""
        included = [path for parsed, _ in self._parsed() for path in parsed.includes]
        return [file.path for file, _ in self._parts] + included

    @property
    def warnings(self) -> list[Diagnostic]:
        return [warning for parsed, _ in self._parsed() for warning in parsed.warnings]


def given_rules(rules: Rules | None) -> Rules:
    """The rules that a caller passed as `rules=`, checked."""
    if not isinstance(rules, Rules | None):
        raise InputError(f"rules come from load_rules, and are not {type(rules).__name__}")
    return rules or Rules()


def _every(rule: Rule) -> bool:
    return True


def rules_of(source: Source, parsed: RuleFile) -> Rules:
    """The rules of a user's file."""
    return Rules([(_File(source, [_Section(lambda: parsed)], parsed.ops), _every)])


def _files_under(folder: Traversable, path: str) -> Iterator[_BuiltinFile]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _files_under(entry, f"{path}/{entry.name}")
        elif entry.name.endswith(".rules"):
            yield _BuiltinFile(Source.decode(entry.read_bytes(), f"{path}/{entry.name}"))


@cache
def _builtin_files() -> list[_BuiltinFile]:
    return list(_files_under(files("gradlower.patterns"), "patterns"))


@cache
def builtin_rules(folder: str = "") -> Rules:
    """The rules under patterns/`folder`, file by file in alphabetical order.

    The formula of a declared op counts as its last rule in lower/, and gives its last one in gradients/.
    """
    prefix = f"patterns/{folder}".rstrip("/") + "/"
    files: list[_File] = [file for file in _builtin_files() if file.source.name.startswith(prefix)]
    files += [_Formulas(Source("", prefix), [])] * (folder in ("lower", "gradients"))
    return Rules([(file, _every) for file in files])


@cache
def builtin_outline(path: str) -> Outline:
    (file,) = (file for file in _builtin_files() if file.source.name == f"patterns/{path}")
    return Outline(Span(file.source, 0, len(file.source.text)), file.find_function)


def is_builtin(definition: Rule | Expr) -> bool:
    return definition.span.source in _builtin_sources()


def is_simplification(rule: Rule) -> bool:
    return rule.span.source.name.startswith("patterns/simplify/") and is_builtin(rule)


@cache
def _builtin_sources() -> frozenset[Source]:
    return frozenset(file.source for file in _builtin_files())


@cache
def _functions_under(prefix: str) -> dict[str, Function]:
    inside = (file for file in _builtin_files() if file.source.name.startswith(prefix))
    return {name: function for file in inside for name, function in file.functions.items()}


def builtin_function(name: str) -> Function | None:
    """A `fn` of patterns/lib/, or else of any built-in file, because users' stored rules call those too."""
    return _functions_under("patterns/lib/").get(name) or _functions_under("patterns/").get(name)


def _dialect_rules() -> Rules:
    """The rules between the `tf` ops and the ops of each back end's dialect, in patterns/DIALECT/."""
    return sum(map(builtin_rules, provided("DIALECTS")), Rules())


@cache
def raising_rules() -> Rules:
    """The rules from a back end's ops to `tf` ops."""
    return _dialect_rules().where(lambda rule: not rule.pattern.row.is_tf)


@cache
def conversion_rules() -> Rules:
    """The rules from `tf` ops to a back end's ops."""
    return _dialect_rules().where(lambda rule: rule.pattern.row.is_tf)
