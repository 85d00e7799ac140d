"""Which ops may run a second time, as they do when a gradient recomputes a branch or an iteration."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation

from gradlower.analysis.variables import may_assign, takes_a_variable
from gradlower.dialects.functions import callees
from gradlower.dialects.operation import effect_of
from gradlower.dialects.state import CALL_ONCE
from gradlower.dialects.table import Effect

CHECKS = ("tf.Assert", "tf.CheckNumerics", "tf.CheckNumericsV2")


class Effects:
    def __init__(self, functions: Mapping[str, FuncOp], entry: FuncOp) -> None:
        self._functions = functions
        self._has_writes = may_assign([entry], functions)

    def is_repeatable(self, op: Operation) -> bool:
        """Whether `op` changes nothing, and gives the same results each time."""
        if op.name == CALL_ONCE:
            return False
        if inner := [x for name in callees(op) for x in self._functions[name].body.ops]:
            return all(isinstance(x, ReturnOp) or self.is_repeatable(x) for x in inner)
        if takes_a_variable(op) and effect_of(op) is Effect.READ:
            return not self._has_writes
        return effect_of(op) is Effect.NONE or op.name in CHECKS

    def drop_unused(self, block: Block, keeps_checks: bool) -> None:
        for op in list(block.ops)[-2::-1]:
            is_unused = all(result.first_use is None for result in op.results)
            if is_unused and self.is_repeatable(op) and not (keeps_checks and op.name in CHECKS):
                block.erase_op(op)
