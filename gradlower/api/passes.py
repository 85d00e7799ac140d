"""Every pass that can run alone, by name."""

from __future__ import annotations

from gradlower.backends import target_named, target_names
from gradlower.passes import rewriting
from gradlower.passes.compilation import Compilation, Pass
from gradlower.passes.pipeline import PIPELINE


def _lower_gradients(compilation: Compilation) -> None:
    """Replaces gradient, loss and optimiser ops with arithmetic."""
    rewriting.lower_gradients(compilation.module, compilation.options)


def _simplify(compilation: Compilation) -> None:
    """Folds constants, merges equal ops, drops dead ones and applies exact algebra."""
    rewriting.simplify(compilation.module, compilation.options)


def named_passes() -> dict[str, Pass]:
    targets = map(target_named, target_names())
    of_targets = (x for target in targets for x in (*target.other_passes, *target.pipeline))
    general = Pass("lower-gradients", _lower_gradients), Pass("simplify", _simplify)
    return {x.name: x for x in (*general, *PIPELINE, *of_targets)}
