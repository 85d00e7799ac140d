"""From legal `tf` ops to builtins."""

from __future__ import annotations

from dataclasses import replace

from xdsl.dialects.func import FuncOp

from gradlower.dialects.functions import callees
from gradlower.dialects.operation import TableOp
from gradlower.passes.compilation import Compilation
from gradlower.passes.legality import check_legality
from gradlower.passes.rewriting import all_functions, is_for_training_op, lowering_stage, rewrite_all
from gradlower.rules.driver import Stage, rewrite
from gradlower.rules.library import Rules, builtin_rules


def add_in_blocks(compilation: Compilation) -> None:
    """Splits the long sums that the kernels would add in sequence. Tuning must have decided their length."""
    rewrite_all(compilation, _block_stage(compilation))


def convert_to_tfl(compilation: Compilation) -> None:
    """Turns legal `tf` ops into `tfl` ops, and fuses those."""
    rewrite_all(compilation, _conversion_stage(compilation))


def check_tf_ops_gone(compilation: Compilation) -> None:
    """Fails on each op that is no builtin. One from a source file ran there, whatever the limits say."""
    check_legality(compilation, is_exempt=lambda op: not op.row.is_tf)


def legalize_tfl(compilation: Compilation) -> None:
    """Turns forward ops and arithmetic into `tfl` ops. Whatever has no rule stays, gradient ops included."""
    module = compilation.module
    called = {name for op in module.walk() if not isinstance(op, TableOp) for name in callees(op)}
    for function in all_functions(module):
        legalize_function(compilation, function, keeps_signature=function.sym_name.data in called)


def legalize_function(compilation: Compilation, function: FuncOp, keeps_signature: bool = False) -> None:
    for stage in (lowering_stage(compilation), _block_stage(compilation), _conversion_stage(compilation)):
        fallback = stage.fallback.where(lambda rule: not is_for_training_op(rule))
        forward_only = replace(stage, fallback=fallback, refines_signature=not keeps_signature)
        rewrite(function, forward_only, compilation.settings, compilation.facts_of(function))


def _block_stage(compilation: Compilation) -> Stage:
    stage = lowering_stage(compilation)
    return replace(stage, rules=stage.rules + builtin_rules("targets/tflite"))


def _conversion_stage(compilation: Compilation) -> Stage:
    stage, fusions = (
        lowering_stage(compilation),
        compilation.target.tuning.where(lambda x: not x.pattern.row.is_tf),
    )
    return replace(stage, rules=stage.conversions + fusions, conversions=Rules(), constant="tfl.pseudo_const")
