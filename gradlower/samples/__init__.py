"""One generator of valid calls for each op. Whatever tests an op draws its cases from here."""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module

from gradlower.samples.draw import Generator


@cache
def generators() -> dict[str, Generator]:
    """By full op name. Each module here has a `SAMPLES` table whose keys list op names."""
    modules = (import_module(f"{__name__}.{info.name}") for info in pkgutil.iter_modules(__path__))
    tables = (getattr(module, "SAMPLES", {}) for module in modules)
    return {
        f"tf.{name}": generator
        for table in tables
        for names, generator in table.items()
        for name in names.split()
    }
