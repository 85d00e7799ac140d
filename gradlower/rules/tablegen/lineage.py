"""What a name stands for: its definition in the file, or the meaning that gradlower has built in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from gradlower.dialects.table import Row
from gradlower.rules.tablegen import vocabulary
from gradlower.rules.tablegen.records import Definition, Record, Records

_CPP = ("NativeCodeCall", "NativeCodeCallVoid", "CPred")
_TENSORFLOWS_SCALARS = ("GetScalarOfType", "GetScalarOfFloatType")


class Unsupported(Exception):
    """The pattern may be sound, but gradlower cannot run it. The argument says why."""


class Names:
    """The meanings of a file's names. `overruled` collects the definitions that built-in ones replaced."""

    def __init__(self, records: Records, declared: Mapping[str, Row], prefers_builtin: bool) -> None:
        self._records, self._declared, self._prefers_builtin = records, declared, prefers_builtin
        self.overruled: list[Definition] = []

    def row(self, name: str) -> Row | None:
        return vocabulary.row_of(name) or vocabulary.declared_row(name, self._declared)

    def lineage(self, value: Any) -> Iterator[Record]:
        """A record, then what the file defines it as. The caller stops at the first name that it knows."""
        if not isinstance(value, Record):
            raise Unsupported("it has a value where the name of a constraint or an attribute belongs")
        record = value
        for definition in self._records.ancestry(value):
            if _is_as_in_tensorflow(record, definition):
                yield record
            elif self._prefers_builtin:
                self.overruled.append(definition)
                yield record
                self.overruled.pop()  # The caller did not know the name.
            if (record := definition.parents[0]).name in _CPP:
                raise Unsupported(f"'{value.name}' needs C++")
        yield record
        if value.name in _CPP:
            raise Unsupported("it needs C++")
        raise Unsupported(
            f"gradlower does not know '{value.name}'{vocabulary.suggestion(value.name, self._records.names)}"
        )

    def cpp_of(self, value: Any) -> Any:
        """The C++ of a `NativeCodeCall`, or else `value` itself."""
        if not isinstance(value, Record):
            return value
        *_, base = value, *(definition.parents[0] for definition in self._records.ancestry(value))
        return base.arguments[0] if base.name in _CPP and base.arguments else value

    def builtin(self, record: Record) -> Record:
        """Marks a record as read by its name alone, whatever the file says of it."""
        if definition := next(self._records.ancestry(record), None):
            self.overruled.append(definition)
        return record


def _is_as_in_tensorflow(record: Record, definition: Definition) -> bool:
    """Whether a helper that files commonly copy from TensorFlow still has TensorFlow's C++."""
    code: Any = definition.parents[0]
    while isinstance(code, Record) and code.name in ("Constraint", *_CPP) and code.arguments:
        code = code.arguments[0]
    code = "".join(code.split()) if isinstance(code, str) else None
    if record.name in _TENSORFLOWS_SCALARS and len(record.arguments) == 1:
        return code in (f"{x}(getElementTypeOrSelf($0),{record.arguments[0]})" for x in _TENSORFLOWS_SCALARS)
    return (record.name, code) == ("HasOneUse", "$0.hasOneUse()")
