"""Keeps the `evaluate` that gradlower writes from changing any variable."""

from __future__ import annotations

from gradlower.analysis.variables import variables_of
from gradlower.dialects.functions import Interface, reachable, signature_key, terminator
from gradlower.dialects.state import CALL_ONCE, assign_op, placed, read_op
from gradlower.passes.compilation import Compilation
from gradlower.passes.state.initializers import initializers_of


def restore_after_evaluation(compilation: Compilation) -> None:
    """Puts back what the model's code assigned, such as the state of a random op."""
    module, initializers = compilation.module, initializers_of(compilation.module, compilation.entries)
    for entry in compilation.entries:
        if signature_key(entry) != "evaluate" or not Interface.of(entry).is_last:
            continue
        first = next(op for op in entry.body.ops if op.name != CALL_ONCE)
        for variable in variables_of(x for x in reachable(module, [entry]) if x not in initializers).values():
            if variable.assignments:
                handle = placed(variable.new_handle(), first)
                before = placed(read_op(handle, variable.held), first)
                entry.body.block.insert_op_before(assign_op(handle, before), terminator(entry))
