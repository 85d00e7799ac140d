"""Reads and checks a user's target: a folder with a target.toml, and perhaps more .toml and rule files."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from gradlower.backends.limits import Limits
from gradlower.dialects import DIALECTS, rows_of
from gradlower.dialects.dtypes import DTYPES
from gradlower.dialects.table import Row
from gradlower.errors import Diagnostic, InputError, Location, Source, suggest
from gradlower.rules.loading import load_rules

BUILTINS = "tfl"  # The dialect of a name without a dot.
MICRO_TABLES = ("arena", "quantised")
_SETTINGS = {"static_shapes": bool, "runtime": str, **dict.fromkeys(("ops", "notices", *MICRO_TABLES), dict)}
_KINDS = {bool: "true or false", str: "a string", dict: "a table"}
_RUNTIMES = ("litert", "micro")
_POSITION = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")


class Description:
    def __init__(self, folder: Path) -> None:
        self.name, self.rules = folder.resolve().name, load_rules(folder)
        self.static_shapes, self.runtime = False, ""
        self.ops: dict[str, dict[str, Any]] = {}  # The limits, by full op name.
        self.quantised: dict[str, dict[str, Any]] = {}  # The same, for Micro's quantised kernels.
        self.notices: dict[str, str] = {}
        self.arena: dict[str, Any] = {}
        self.places: dict[str, Location] = {}  # Of the settings.
        others = (x for x in folder.glob("[!.]*.toml") if x.name != "target.toml")
        for path in (folder / "target.toml", *sorted(others)):
            self._read(_File(Source.of(path)))
        if not self.ops:
            message = 'the target has no op; list its ops under [ops], as in "tf.Mul" = { types = "f32" }'
            raise InputError(Diagnostic(message, Location(str(folder / "target.toml"), 1, 1)))

    @property
    def has_only_builtins(self) -> bool:
        return all(name.partition(".")[0] == BUILTINS for name in self.ops)

    def _read(self, file: _File) -> None:
        for key, value in file.tables.items():
            if key not in _SETTINGS:
                advice = suggest(key, _SETTINGS) or "; ops go under [ops]" * isinstance(value, dict)
                raise file.error(f"unknown key '{key}'{advice}", key)
            if type(value) is not _SETTINGS[key]:
                raise file.error(f"'{key}' must be {_KINDS[_SETTINGS[key]]}", key)
            self.places[key] = file.place(key)
        self.static_shapes = file.tables.get("static_shapes", self.static_shapes)
        self.runtime = file.tables.get("runtime", self.runtime)
        if self.runtime not in ("", *_RUNTIMES):
            raise file.error(f"'runtime' must be {' or '.join(_RUNTIMES)}", "runtime")
        self.arena |= file.tables.get("arena", {})
        for names, text in file.tables.get("notices", {}).items():
            if not isinstance(text, str):
                raise file.error("a notice must be a string", "notices", names)
            self.notices |= dict.fromkeys(names.split(), text)
        for table in ("ops", "quantised"):
            for names, entry in file.tables.get(table, {}).items():
                for word in names.split():
                    self._add_op(file, (table, names), word, entry)

    def _add_op(self, file: _File, path: tuple[str, str], word: str, entry: Any) -> None:
        if word in _SETTINGS:
            raise file.error(f"'{word}' is no op; move it above the first line in brackets", *path)
        if not isinstance(entry, dict):
            raise file.error(f"'{word}' needs a table of limits, such as {{}} or {{ rank = 4 }}", *path)
        if "." not in word and any(isinstance(x, dict) for x in entry.values()):
            raise file.error(f'put a key with a dot in quotes: "{word}.{next(iter(entry))}"', *path)
        name = word if "." in word else f"{BUILTINS}.{word}"
        dialect = name.partition(".")[0]
        rows = {**rows_of(dialect), **self.rules.ops}
        # An op of any other dialect passes through as the program has it.
        is_closed = dialect in DIALECTS or any(
            x.formula and x.dialect == dialect for x in self.rules.ops.values()
        )
        if name not in rows and (is_closed or "." not in word):
            if "." in word:
                advice = (
                    suggest(word, rows) or f"; declare it with `op {word}(...) = ...` in a rule file here"
                )
            else:
                known = [*(x.removeprefix(f"{BUILTINS}.") for x in rows), *rows_of("tf")]
                advice = suggest(word, known) or "; a name without a dot is one of LiteRT's builtins"
            raise file.error(f"unknown op '{word}'{advice}", *path, word)
        table = self.ops if path[0] == "ops" else self.quantised
        if name in table:
            raise file.error(f"'{word}' is listed twice", *path, word)
        for key, value in entry.items():
            if fault := _why_bad(key, value, rows.get(name)):
                raise file.error(fault, *path, key)
        table[name] = entry


def _why_bad(key: str, value: Any, row: Row | None) -> str | None:
    """What is wrong with one limit of an op."""
    keys = [x.name for x in fields(Limits)]
    if key not in keys:
        return f"unknown limit '{key}'{suggest(key, keys) or '; there are ' + ', '.join(keys)}"
    if key in ("types", "indices", "results"):
        if not isinstance(value, str) or not value.split():
            return f"'{key}' must be a string of element types, such as \"f32 i32\""
        advice = f"; there are {', '.join(DTYPES)}"
        return next((f"unknown element type '{x}'{advice}" for x in value.split() if x not in DTYPES), None)
    numbers = value if key == "constant" else [value]
    if not isinstance(numbers, list) or not all(type(x) is int and x >= 0 for x in numbers):
        return (
            f"'{key}' must be {'a list of positions' if key == 'constant' else 'a whole number, 0 or more'}"
        )
    if not row:
        return (
            f"'{key}' is only for the ops that gradlower knows" if key in ("axes", "taps", "step") else None
        )
    is_fixed = not any(spec.repeats for spec in row.operands)
    if key in ("data", "constant") and is_fixed and max(numbers, default=-1) >= len(row.operands):
        return f"'{row.name}' has no operand {max(numbers)}; the first is 0"
    fits = {
        "axes": "reduction" in row.families or (not row.is_tf and "keep_dims" in row.attributes),
        "taps": not row.is_tf and "filter_height" in row.attributes,
        "step": not row.is_tf,
    }
    return None if fits.get(key, True) else f"'{key}' does not apply to '{row.name}'"


class _File:
    """A TOML file. Its parser keeps no positions, so a key is found again in the text."""

    def __init__(self, source: Source) -> None:
        self._source = source
        try:
            self.tables: Mapping[str, Any] = tomllib.loads(source.text)
        except tomllib.TOMLDecodeError as error:
            found, message = _POSITION.search(str(error)), _POSITION.sub("", str(error))
            place = source.locate(len(source.text.rstrip()))
            if found and found[1]:
                place = source.at(int(found[1]), int(found[2]))
            raise InputError(Diagnostic(f"not TOML: {message[:1].lower()}{message[1:]}", place)) from None

    def place(self, *path: str) -> Location:
        """Where the last of some nested keys is, each of which follows the one before."""
        text, start = re.sub(r"#[^\n]*", lambda x: " " * len(x[0]), self._source.text), 0
        for key in path:
            if found := re.compile(rf"(?<![\w-]){re.escape(key)}(?![\w-])").search(text, start):
                start = found.start()
        return self._source.locate(start)

    def error(self, message: str, *path: str) -> InputError:
        return InputError(Diagnostic(message, self.place(*path)))
