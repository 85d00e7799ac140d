"""Back ends. Each folder owns its targets' legal ops, late passes, memory model, writer and runner.

Its `__init__` maps the names in `TARGETS` to modules with a `TARGET`, which is a `backend.Backend`, and
those in `DIALECTS` to modules like `dialects.tf`.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from gradlower.errors import InputError, suggest
from gradlower.registry import provided

if TYPE_CHECKING:
    from gradlower.backends.backend import Backend

DEFAULT_TARGET = "litert"


def target_names() -> list[str]:
    return sorted(provided("TARGETS"))


def target_named(name: str) -> Backend:
    if name not in target_names():
        raise InputError(f"unknown target '{name}'{suggest(name, target_names())}")
    target: Backend = import_module(provided("TARGETS")[name]).TARGET
    return target
