"""Leaves reads and assignments as the only ops on variables."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp

from gradlower.analysis.variables import variable_of
from gradlower.dialects.functions import reachable
from gradlower.dialects.operation import in_family
from gradlower.passes.compilation import Compilation
from gradlower.rules.driver import Stage, drop_dead_ops, rewrite
from gradlower.rules.library import builtin_rules


def lower_accesses(compilation: Compilation) -> None:
    rules = compilation.options.own_rules + builtin_rules("lower")
    to_reads_and_assignments = Stage(rules.where(lambda rule: "variable" in rule.pattern.row.families))
    for function in reachable(compilation.module, compilation.entries):
        _use_handles_directly(function)
        if any(in_family(op, "variable") for op in function.body.ops):
            rewrite(function, to_reads_and_assignments, compilation.options.settings)
        drop_dead_ops(function.body.block)


def _use_handles_directly(function: FuncOp) -> None:
    for op in function.body.ops:
        if op.name == "tf.Identity" and variable_of(op.operands[0]) is not None:
            op.results[0].replace_all_uses_with(op.operands[0])
