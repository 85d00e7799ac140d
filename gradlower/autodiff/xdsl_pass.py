"""Differentiation as an xDSL `ModulePass`."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gradlower.autodiff.program import differentiate
from gradlower.passes.options import Options
from gradlower.rules.library import load_rules


@dataclass(frozen=True)
class GradPass(ModulePass):
    """Replaces a forward program with its backward program."""

    name = "tf-grad"
    wrt: tuple[str | int, ...] = ()  # Names or positions of arguments; by default, every float one.
    signature: str | None = None
    patterns: tuple[str, ...] = ()  # Paths or texts of rules, which win over the built-in ones.
    fast_math: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        options = Options(load_rules(*self.patterns), self.fast_math)
        differentiate(op, self.signature, self.wrt or None, options)
