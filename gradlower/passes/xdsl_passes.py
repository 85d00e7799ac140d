"""The passes as xDSL `ModulePass`es, for `xdsl-opt` and for other people's pipelines."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gradlower.passes import rewriting
from gradlower.passes.options import Options
from gradlower.rules.library import load_rules
from gradlower.targets import DEFAULT_TARGET


@dataclass(frozen=True)
class _RulePass(ModulePass):
    patterns: tuple[str, ...] = ()  # Paths or texts of rules, which win over the built-in ones.
    fast_math: bool = False

    def _options(self, target: str = DEFAULT_TARGET) -> Options:
        return Options(load_rules(*self.patterns), self.fast_math, target)


@dataclass(frozen=True)
class LowerGradientsPass(_RulePass):
    """Replaces gradient, loss and optimiser ops with arithmetic."""

    name = "lower-gradients"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewriting.lower_gradients(op, self._options())


@dataclass(frozen=True)
class SimplifyPass(_RulePass):
    """Folds constants, merges equal ops, drops dead ones and applies exact algebra."""

    name = "tf-simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewriting.simplify(op, self._options())


@dataclass(frozen=True)
class LegalizeTflPass(_RulePass):
    """Turns forward ops and arithmetic into the `tfl` ops that a target runs."""

    name = "legalize-tfl"
    target: str = DEFAULT_TARGET

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewriting.legalize_tfl(op, self._options(self.target))
