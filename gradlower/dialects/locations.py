"""From the location that an op carries to a diagnostic that points at the source."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import cast

from xdsl.dialects.builtin import CallSiteLoc, FileLineColLoc, FusedLoc, IntAttr, NameLoc, StringAttr
from xdsl.ir import Attribute, Operation

from gradlower.errors import Diagnostic, Location, Source, note


class GeneratedSource(Source):
    """A text that was printed from something which its reader knows better."""

    def origin(self, line: int) -> str | None:
        """What the op on that line stands for."""
        raise NotImplementedError


class Locator:
    """Makes the locations of one text. Their file name keeps the text alive, for errors to quote."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._name = StringAttr(source.name)
        object.__setattr__(self._name, "source", source)

    def at(self, offset: int) -> FileLineColLoc:
        line, column = self.source.position(offset)
        return FileLineColLoc(self._name, IntAttr(line), IntAttr(column))


def _places(location: Attribute) -> Iterator[Location]:
    match location:
        case FileLineColLoc() if source := getattr(location.filename, "source", None):
            yield source.at(location.line.data, location.column.data)
        case FileLineColLoc():
            yield Location(location.filename.data, location.line.data, location.column.data)
        case NameLoc():
            yield from list(_places(location.location)) or [Location(location.desc.data)]
        case CallSiteLoc():
            yield from _places(location.callee)
            yield from _places(location.caller)
        case FusedLoc():
            for part in cast("Iterable[Attribute]", location.locations):
                yield from _places(part)


def location_of(op: Operation) -> Location | None:
    return next(_places(op.location), None)


def label_of(op: Operation) -> str:
    """The layer, node, tensor or line that an op comes from. It names no file, whose path may vary."""
    location = op.location
    source = getattr(location.filename, "source", None) if isinstance(location, FileLineColLoc) else None
    if (place := location_of(op)) is None:
        return ""
    if isinstance(source, GeneratedSource):
        return source.origin(place.line) or ""
    if place.line:
        return f"line {place.line}"
    tensor = re.search(r":op \d+ \((.*)\)$", place.file, re.DOTALL)
    return tensor[1] if tensor else place.file.rpartition(":")[2]


def at_op(op: Operation, message: str, notes: Iterable[Diagnostic] = ()) -> Diagnostic:
    """An error at `op`, with the line of the user's own Python where debug locations name one."""
    places = _places(op.location)
    first = next(places, None)
    # TensorFlow lists a call stack from the outermost frame in.
    origin = next((x for x in reversed(list(places)) if x.line and "-packages" not in x.file), None)
    origins = [note("the op comes from here", origin)] if origin else []
    source = (
        getattr(op.location.filename, "source", None) if isinstance(op.location, FileLineColLoc) else None
    )
    if first and isinstance(source, GeneratedSource) and (made := source.origin(first.line)):
        origins.append(note(f"the op comes from {made}"))
    return Diagnostic(message, first, (*origins, *notes))
