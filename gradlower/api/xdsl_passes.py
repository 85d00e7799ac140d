"""The passes as xDSL `ModulePass`es, for `xdsl-opt` and for other people's pipelines."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gradlower.api.passes import named_passes
from gradlower.autodiff.program import differentiate
from gradlower.backends import DEFAULT_TARGET, target_named
from gradlower.passes import rewriting
from gradlower.passes.compilation import Compilation, Options
from gradlower.passes.target import Target
from gradlower.rules.loading import load_rules


@dataclass(frozen=True)
class _RulePass(ModulePass):
    patterns: tuple[str, ...] = ()  # Paths, texts or loaded rules, which win over the built-in ones.
    fast_math: bool = False

    def _compilation(self, ctx: Context, module: ModuleOp, target: Target | None = None) -> Compilation:
        return Compilation(
            module,
            [],
            Options(
                load_rules(*self.patterns, dialects=list(ctx.loaded_dialects)),
                self.fast_math,
                target or Target(),
            ),
        )


@dataclass(frozen=True)
class LowerGradientsPass(_RulePass):
    """Replaces gradient, loss and optimiser ops with arithmetic."""

    name = "lower-gradients"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewriting.lower_gradients(self._compilation(ctx, op))


@dataclass(frozen=True)
class SimplifyPass(_RulePass):
    """Folds constants, merges equal ops, drops dead ones and applies exact algebra."""

    name = "tf-simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewriting.simplify(self._compilation(ctx, op))


@dataclass(frozen=True)
class LegalizeTflPass(_RulePass):
    """Turns forward ops and arithmetic into the `tfl` ops that a target runs."""

    name = "legalize-tfl"
    target: str = DEFAULT_TARGET

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        named_passes()[self.name].run(self._compilation(ctx, op, target_named(self.target)))


@dataclass(frozen=True)
class GradPass(ModulePass):
    """Replaces a forward program with its backward program."""

    name = "tf-grad"
    wrt: tuple[str | int, ...] = ()  # Names or positions of arguments; by default, every float one.
    signature: str | None = None
    patterns: tuple[str, ...] = ()  # Paths, texts or loaded rules, which win over the built-in ones.
    fast_math: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        options = Options(load_rules(*self.patterns, dialects=list(ctx.loaded_dialects)), self.fast_math)
        differentiate(op, self.signature, self.wrt or None, options)
