"""Lowers the ops on variables to as few reads and assignments as possible."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp

from gradlower.analysis.variables import takes_a_variable, variable_of, variables_of
from gradlower.dialects.functions import reachable
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import in_family
from gradlower.errors import LoweringError
from gradlower.passes.compilation import Compilation
from gradlower.passes.inlining import is_call
from gradlower.passes.state.constants import turn_into_constants
from gradlower.passes.state.forwarding import forward_values
from gradlower.passes.state.initializers import call_initializers_first, give_zeros
from gradlower.passes.state.weights_io import add_weights_io
from gradlower.rules.driver import Stage, drop_dead_ops, rewrite
from gradlower.rules.library import builtin_rules


def lower_state(compilation: Compilation) -> None:
    """Leaves each variable one read and one assignment in a function, or makes it a constant.

    Expects every function to make its own handles. With `weights_io`, there are two more entries afterwards.
    """
    module, entries, options = compilation.module, compilation.entries, compilation.options
    for op in (op for function in reachable(module, entries) for op in function.body.ops):
        if is_call(op) and takes_a_variable(op):
            raise LoweringError(at_op(op, "cannot follow a variable into a call; run --inline first"))
    if not variables_of(reachable(module, entries)) and not options.weights_io:
        return
    rules = options.own_rules + builtin_rules("lower")
    to_reads_and_assignments = Stage(rules.where(lambda rule: "variable" in rule.pattern.row.families))
    for function in reachable(module, entries):
        _use_handles_directly(function)
        if any(in_family(op, "variable") for op in function.body.ops):
            rewrite(function, to_reads_and_assignments, options.settings)
        drop_dead_ops(function.body.block)
    if options.weights_io:
        entries += add_weights_io(module, entries)
    forward_values(module, entries)
    give_zeros(module, entries)
    compilation.constants = turn_into_constants(module, entries)
    call_initializers_first(module, entries)
    compilation.drop_unreachable_functions()


def _use_handles_directly(function: FuncOp) -> None:
    for op in function.body.ops:
        if op.name == "tf.Identity" and variable_of(op.operands[0]) is not None:
            op.results[0].replace_all_uses_with(op.operands[0])
