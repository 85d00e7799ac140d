"""Turns the variables that a signature only reads into constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.analysis.facts import Facts
from gradlower.analysis.variables import variable_accessed
from gradlower.backends.tflite.passes.dequantizing import constant_before
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import callees, functions_of, reachable
from gradlower.dialects.operation import TableOp, effect_of, in_family
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.interpreter import Interpreter
from gradlower.rules.builder import Builder
from gradlower.rules.driver import drop_dead_ops
from gradlower.rules.evaluator import infer_by_raising


def initial_values(module: ModuleOp) -> dict[str, Array]:
    interpreter = Interpreter(module)
    for name in _initializers(module):
        interpreter.call(name, [])
    return interpreter.variables


def accessed(module: ModuleOp, entries: Sequence[FuncOp], family: str) -> dict[str, list[Operation]]:
    """The "read" or "assignment" ops that these entries run, by variable. Initial values do not count."""
    found: dict[str, list[Operation]] = {}
    initializers = _initializers(module)
    for function in (x for x in reachable(module, entries) if x.sym_name.data not in initializers):
        for op in function.body.ops:
            if in_family(op, family):
                found.setdefault(variable_accessed(op) or "", []).append(op)
    return found


def fix_variables(module: ModuleOp, entry: FuncOp, given: Mapping[str, Array]) -> list[str]:
    """A variable takes its `given` value, or else its initial one. Names those that `entry` assigns."""
    reads, assigned = (accessed(module, [entry], family) for family in ("read", "assignment"))
    values = {**initial_values(module), **given} if reads else {}
    # A handle that a loop was given may be that of any variable.
    fixed = set() if "" in assigned else reads.keys() & values.keys() - assigned.keys()
    for name, op in ((key, x) for key in fixed for x in reads[key]):
        read = Tensor.of_type(op.results[0].type)
        value = values[name].reshape(tuple(map(int, read.dims))) if read.is_static else values[name]
        op.results[0].replace_all_uses_with(constant_before(op, value.astype(read.dtype.numpy)))
    if fixed == reads.keys() and not assigned:
        for op in [op for op in entry.body.ops if in_family(op, "once")] if fixed else ():
            entry.body.block.erase_op(op)
    for function in reachable(module, [entry]) if fixed else ():
        drop_dead_ops(function.body.block)
    return sorted(reads.keys() - fixed | assigned.keys())


def fold_constants(function: FuncOp) -> None:
    """Works out what builtins make of constants alone, such as a kernel in another layout."""
    facts = Facts()
    for op in [op for op in function.body.ops if isinstance(op, TableOp)]:
        makers = [x.owner for x in op.operands]
        if makers and effect_of(op) is Effect.NONE and all(in_family(x, "constant") for x in makers):
            for maker in (x for x in makers if isinstance(x, TableOp)):
                facts.infer(maker)
            for result, found in zip(
                op.results, infer_by_raising(op, Builder(facts, None)) or (), strict=False
            ):
                if found.constant is not None:
                    result.replace_all_uses_with(constant_before(op, found.constant))
    drop_dead_ops(function.body.block)


def _initializers(module: ModuleOp) -> list[str]:
    ops = (op for function in functions_of(module).values() for op in function.body.ops)
    return list(dict.fromkeys(name for op in ops if in_family(op, "once") for name in callees(op)))
