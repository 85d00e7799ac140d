"""Compiles TensorFlow training steps, gradient ops included, for the stock LiteRT runtime.

The names in `__all__` are the public API. Everything else, every submodule included, may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gradlower.errors import GradlowerError, InputError, LoweringError, RuleError

if TYPE_CHECKING:
    from gradlower.api import compile, load, lower, run, to_text
    from gradlower.passes.xdsl_passes import LegalizeTflPass, LowerGradientsPass, SimplifyPass
    from gradlower.rules.library import Rules, load_rules

__all__ = [
    "GradlowerError",
    "InputError",
    "LegalizeTflPass",
    "LowerGradientsPass",
    "LoweringError",
    "RuleError",
    "Rules",
    "SimplifyPass",
    "compile",
    "load",
    "load_rules",
    "lower",
    "run",
    "to_text",
]


def __getattr__(name: str) -> Any:
    # Every `xdsl-opt` on this machine imports the package, so the compiler loads on first use.
    if name not in __all__:
        raise AttributeError(f"module 'gradlower' has no attribute '{name}'")
    homes = map(import_module, ("gradlower.api", "gradlower.rules.library", "gradlower.passes.xdsl_passes"))
    return next(getattr(home, name) for home in homes if hasattr(home, name))
