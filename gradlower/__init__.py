"""Compiles training steps, gradient ops included, for stock LiteRT, TFLite Micro and plain C.

The names in `__all__` are the public API. Everything else, every submodule included, may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gradlower.errors import GradlowerError, InputError, LoweringError, RuleError

if TYPE_CHECKING:
    from gradlower.api.checks import check_rules
    from gradlower.api.freezing import freeze
    from gradlower.api.gradients import check_gradients, grad
    from gradlower.api.keras_weights import load_weights
    from gradlower.api.programs import compile, load, lower, run, to_text
    from gradlower.api.runner import Runner
    from gradlower.api.training import trainable
    from gradlower.api.xdsl_passes import GradPass, LegalizeTflPass, LowerGradientsPass, SimplifyPass
    from gradlower.autodiff.check import GradientReport
    from gradlower.checker.report import CheckReport
    from gradlower.rules.library import Rules
    from gradlower.rules.loading import load_rules

__all__ = [
    "CheckReport",
    "GradPass",
    "GradientReport",
    "GradlowerError",
    "InputError",
    "LegalizeTflPass",
    "LowerGradientsPass",
    "LoweringError",
    "RuleError",
    "Rules",
    "Runner",
    "SimplifyPass",
    "check_gradients",
    "check_rules",
    "compile",
    "freeze",
    "grad",
    "load",
    "load_rules",
    "load_weights",
    "lower",
    "run",
    "to_text",
    "trainable",
]
_HOMES = {
    "api.checks": ("CheckReport", "check_rules"),
    "api.freezing": ("freeze",),
    "api.gradients": ("GradientReport", "check_gradients", "grad"),
    "api.keras_weights": ("load_weights",),
    "api.programs": ("compile", "load", "lower", "run", "to_text"),
    "api.runner": ("Runner",),
    "api.training": ("trainable",),
    "api.xdsl_passes": ("GradPass", "LegalizeTflPass", "LowerGradientsPass", "SimplifyPass"),
    "rules.loading": ("Rules", "load_rules"),
}


def __getattr__(name: str) -> Any:
    # Every `xdsl-opt` on this machine imports the package, so the compiler loads on first use.
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gradlower.{home}"), name)
    raise AttributeError(f"module 'gradlower' has no attribute '{name}'")
