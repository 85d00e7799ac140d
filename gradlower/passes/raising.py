"""Turns a back end's ops into the `tf` ops that they stand for, so that every other pass understands them."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from gradlower.dialects.functions import functions_of
from gradlower.dialects.operation import TableOp
from gradlower.passes.compilation import Compilation, Options
from gradlower.rules.driver import Stage, rewrite
from gradlower.rules.library import raising_rules


def raise_to_tf(compilation: Compilation) -> None:
    """Turns builtins into `tf` ops. Quantised ones, and those that no rule explains, stay."""
    if target_ops(compilation.module) or (compilation.options.rules + compilation.target.own_rules).ops:
        raise_ops(compilation.module, compilation.options)


def raise_ops(module: ModuleOp, options: Options) -> None:
    own = options.rules.where(lambda rule: not rule.pattern.row.is_tf)
    own += options.target.own_rules.declarations
    stage = Stage(own + raising_rules(), refines_signature=True)
    for function in functions_of(module).values():
        rewrite(function, stage, options.settings)


def target_ops(module: ModuleOp) -> list[TableOp]:
    return [op for op in module.walk() if isinstance(op, TableOp) and not op.row.is_tf]
