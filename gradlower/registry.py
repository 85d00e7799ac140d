"""Finds what the folders under backends/ provide, without importing more than their `__init__`."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path


@cache
def provided(kind: str) -> dict[str, str]:
    """For "DIALECTS", "TARGETS" or "LOADERS": the module that defines each, by its name."""
    folders = pkgutil.iter_modules([str(Path(__file__).with_name("backends"))], "gradlower.backends.")
    return {
        name: f"{folder.name}.{module}"
        for folder in folders
        if folder.ispkg
        for name, module in getattr(import_module(folder.name), kind, {}).items()
    }
