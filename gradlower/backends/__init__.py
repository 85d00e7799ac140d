"""Back ends. Each folder owns its targets' legal ops, late passes, memory model, writer and runner.

Its `__init__` maps the names in `TARGETS` to modules with a `TARGET`, which is a `backend.Backend`, and
those in `DIALECTS` to modules like `dialects.tf`.
"""

from __future__ import annotations

import os
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, cast

from gradlower.errors import Diagnostic, InputError, Location, suggest
from gradlower.registry import provided

if TYPE_CHECKING:
    from gradlower.backends.backend import Backend

DEFAULT_TARGET = "litert"


def target_names() -> list[str]:
    return sorted(provided("TARGETS"))


def target_named(name: str | PathLike[str]) -> Backend:
    """A built-in target, or else the one that a folder describes."""
    if not isinstance(name, str | PathLike):
        raise InputError(f"a target is a name or a folder, not {type(name).__name__}")
    if name in target_names():
        return cast("Backend", import_module(provided("TARGETS")[str(name)]).TARGET)
    folder = Path(name).parent if Path(name).name == "target.toml" else Path(name)
    if not os.path.isfile(folder / "target.toml"):
        if os.path.isdir(folder):
            raise InputError(Diagnostic("a target's folder needs a target.toml", Location(str(folder))))
        is_path = os.path.dirname(name) or os.path.exists(name)
        advice = "; there is no such folder" if is_path else suggest(str(name), target_names())
        raise InputError(f"unknown target '{name}'{advice}")
    # Imported by name, because they need the compiler, which needs this package to find its dialects.
    description = import_module(f"{__name__}.description").Description(folder)
    if description.has_only_builtins:
        return cast("Backend", import_module(f"{__name__}.tflite.described").described_target(description))
    return cast("Backend", import_module(f"{__name__}.mlir.target").MlirTarget(description))
