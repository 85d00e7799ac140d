"""Values that are the same in every step of a loop.

A gradient has the loop keep its weights once for each step. WHILE would copy that buffer in each step too,
so such a list holds the one value, from before the loop.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, OpResult, SSAValue

from gradlower.dialects.dtypes import RESOURCE
from gradlower.dialects.functions import callees
from gradlower.dialects.operation import effect_of
from gradlower.dialects.state import READ, variable_of
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.passes.control.emitter import Emitter, block_of
from gradlower.passes.control.values import Known

_MAX_DEPTH = 4  # Enough for a slice or a cast of the weights.


def may_assign(loop: Sequence[FuncOp], functions: Mapping[str, FuncOp]) -> bool:
    """Whether these functions, or those that they run, can change a variable."""
    ops = [op for function in loop for op in function.body.ops if not isinstance(op, ReturnOp)]
    inner = [functions[name] for op in ops for name in callees(op)]
    if inner and may_assign(inner, functions):
        return True
    return any(effect_of(op) is Effect.WRITE and not callees(op) and _takes_a_variable(op) for op in ops)


def _takes_a_variable(op: Operation) -> bool:
    return any(Tensor.of_type(operand.type).dtype is RESOURCE for operand in op.operands)


def as_invariant(emitter: Emitter, value: SSAValue) -> Known | None:
    """The value as an enclosing block has it, or can compute it."""
    is_float = emitter.facts[value].dtype.kind == "float"  # A branch's condition must stay the value it is.
    if not _is_invariant(emitter, value, _MAX_DEPTH if is_float else 0):
        return None
    outer = _moved_out(emitter, value)
    return Known.from_outside(outer, emitter.facts[outer])


def _is_invariant(emitter: Emitter, value: SSAValue, depth: int) -> bool:
    if block_of(value) is not emitter.scope.block:
        return True
    if emitter.scope.early_reads is None or not isinstance(value, OpResult) or not depth:
        return False
    op, facts = value.op, emitter.facts
    if op.name == READ:
        return variable_of(op.operands[0]) is not None and facts[value].is_static
    # The loop may take no step, so the op must not be able to fail, as on an index or a size.
    return effect_of(op) is Effect.NONE and all(
        facts[x].is_static
        and (facts[x].dtype.kind == "float" or facts[x].constant is not None)
        and _is_invariant(emitter, x, depth - 1)
        for x in op.operands
    )


def _moved_out(emitter: Emitter, value: SSAValue) -> SSAValue:
    """Each trace of the loop gets the same answer."""
    if block_of(value) is not emitter.scope.block:
        return value
    assert isinstance(value, OpResult)
    op, reads = value.op, emitter.scope.early_reads
    assert reads is not None
    variable = variable_of(op.operands[0]) if op.name == READ else None
    if variable in reads:
        return reads[variable]
    operands = [_moved_out(emitter, operand) for operand in op.operands]
    with emitter.outside():
        if emitter.facts[value].constant is not None:
            return emitter.constant(emitter.facts[value])
        outer = emitter.copy(op, operands, [emitter.facts[x] for x in op.results]).results[value.index]
    if variable is not None:
        reads[variable] = outer
    return outer
