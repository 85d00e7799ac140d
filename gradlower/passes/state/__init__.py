"""Lowers the ops on variables to as few reads and assignments as possible."""

from __future__ import annotations

from gradlower.analysis.variables import takes_a_variable, variables_of
from gradlower.dialects.functions import reachable
from gradlower.dialects.locations import at_op
from gradlower.errors import LoweringError
from gradlower.passes.compilation import Compilation
from gradlower.passes.inlining import is_call
from gradlower.passes.state.accesses import lower_accesses
from gradlower.passes.state.constants import turn_into_constants
from gradlower.passes.state.evaluation import restore_after_evaluation
from gradlower.passes.state.forwarding import forward_values
from gradlower.passes.state.initializers import call_initializers_first, give_zeros
from gradlower.passes.state.signatures import add_signatures


def lower_state(compilation: Compilation) -> None:
    """Leaves each variable one read and one assignment in a function, or makes it a constant.

    Expects every function to make its own handles. Adds the entries that the options ask for.
    """
    module, entries = compilation.module, compilation.entries
    for op in (op for function in reachable(module, entries) for op in function.body.ops):
        if is_call(op) and takes_a_variable(op):
            raise LoweringError(at_op(op, "cannot follow a variable into a call; run --inline first"))
    if has_variables := bool(variables_of(reachable(module, entries))):
        lower_accesses(compilation)
        restore_after_evaluation(compilation)
    add_signatures(compilation)
    if has_variables:
        forward_values(module, entries)
        give_zeros(module, entries)
        compilation.constants = turn_into_constants(module, entries)
        call_initializers_first(module, entries)
        compilation.drop_unreachable_functions()
