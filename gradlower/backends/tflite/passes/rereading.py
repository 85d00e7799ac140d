"""Reads a variable again for a distant use, so that no copy of it waits in memory in between."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.memory import bytes_of
from gradlower.analysis.variables import variable_accessed
from gradlower.dialects.operation import effect_of
from gradlower.dialects.state import placed
from gradlower.dialects.table import Effect
from gradlower.passes.compilation import Compilation

# Another read costs about 100 bytes of bookkeeping, and the time of a copy.
_LEAST_BYTES = 1024
_LEAST_DISTANCE = 8  # In ops.


@dataclass
class _Read:
    op: Operation
    place: int
    newest_copy: SSAValue
    last_use: int


def reread_variables(compilation: Compilation) -> None:
    """Reads a variable again for a distant use."""
    for function in compilation.functions:
        _reread(function)


def _reread(function: FuncOp) -> None:
    """Expects the ops in their final order."""
    reads: dict[SSAValue, _Read] = {}
    last_write: dict[str | None, int] = {}  # None stands for an op that may write any variable.
    for place, op in enumerate(list(function.body.ops)):
        for read in (reads[value] for value in op.operands if value in reads):
            changed_at = max(last_write.get(variable, -1) for variable in (None, variable_accessed(read.op)))
            if changed_at < read.place and place - read.last_use >= _LEAST_DISTANCE:
                read.newest_copy = placed(read.op.clone(), op)
            read.last_use = place
        op.operands = [reads[value].newest_copy if value in reads else value for value in op.operands]
        if effect_of(op) is Effect.WRITE:
            last_write[variable_accessed(op)] = place
        elif variable_accessed(op) and bytes_of(op.results[0]) >= _LEAST_BYTES:
            reads[op.results[0]] = _Read(op, place, op.results[0], place)
    for read in reads.values():
        if read.op.results[0].first_use is None:
            function.body.block.erase_op(read.op)
