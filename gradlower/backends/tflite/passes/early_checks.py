"""Makes a call with bad labels, indices or numbers fail before it changes a variable.

No builtin asserts. The checks are the lookups that fail on an index out of range, and the reshapes that fail
on the wrong number of labels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.variables import may_assign, variable_accessed
from gradlower.backends.tflite.passes.raw_builder import RawBuilder
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import RESOURCE
from gradlower.dialects.functions import callees, functions_of, inputs_of_any_shape, reachable
from gradlower.dialects.operation import create_op, effect_of, in_family
from gradlower.dialects.state import SCRATCH
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.rules.driver import erase, is_dead

_CHECKED = f"{SCRATCH}checked"  # See patterns/targets/lib/checks.rules.


def pin_label_reshapes(compilation: Compilation) -> None:
    """Keeps the reshape that counts the labels. The rules would leave an unknown size to the runtime."""
    row = row_named("tfl.reshape")
    for entry in compilation.entries:
        for op in [use.operation for label in inputs_of_any_shape(entry) for use in label.uses]:
            if op.name == "tf.Reshape":
                pinned = create_op(row, op.operands, row.complete({}), op.result_types, op.location)
                entry.body.block.insert_op_before(pinned, op)
                op.operands[0] = pinned.results[0]


def run_checks_first(compilation: Compilation) -> None:
    """Moves the checks of a signature's inputs ahead of its assignments. Expects the final order of ops."""
    explicit = _explicit_checks(compilation)
    for entry in compilation.entries:
        _size_labels_from_inputs(entry, compilation.facts_of(entry))
        checks = [*_checks(entry), *explicit[entry]]
        if hoisted := _hoist_checks(entry, checks, compilation.module):
            entry.body.block.insert_ops_after(_barrier(entry, checks), hoisted[-1])


def hoist_checks(compilation: Compilation) -> None:
    """Moves the checks ahead of the assignments, for a runtime that keeps the order of ops."""
    explicit = _explicit_checks(compilation)
    for entry in compilation.entries:
        _hoist_checks(entry, [*_checks(entry), *explicit[entry]], compilation.module)


def _explicit_checks(compilation: Compilation) -> dict[FuncOp, list[Operation]]:
    """The lookups that stand for `tf.CheckNumerics`. Drops the assignments that have kept them so far."""
    checks: dict[FuncOp, list[Operation]] = {function: [] for function in compilation.functions}
    for function, found in checks.items():
        for op in [op for op in function.body.ops if variable_accessed(op) == _CHECKED]:
            handle, lookup = (operand.owner for operand in op.operands)
            assert isinstance(handle, Operation) and isinstance(lookup, Operation)
            function.body.block.erase_op(op)
            found.append(lookup)
            if is_dead(handle):
                erase(handle)
    return checks


def _hoist_checks(entry: FuncOp, checks: Sequence[Operation], module: ModuleOp) -> list[Operation]:
    """Gives the ops that now come first."""
    if not checks or not may_assign([entry], functions_of(module)):
        return []
    *ops, _ = entry.body.ops
    needed = _needed_by([*checks, *(op for op in ops if op.name == "tfl.call_once")], ops, module)
    for op in needed:
        op.detach()
    assert entry.body.block.first_op
    entry.body.block.insert_ops_before(needed, entry.body.block.first_op)
    return needed


def _size_labels_from_inputs(entry: FuncOp, facts: Facts) -> None:
    """Labels take the sizes of an output. Where those are an input's too, the check need not wait for it."""
    free = inputs_of_any_shape(entry)
    inputs = {n: (x, axis) for x in entry.args if x not in free for axis, n in enumerate(facts[x].dims)}
    for op in [use.operation for label in free for use in label.uses if use.operation.name == "tfl.reshape"]:
        old, builder = op.operands[1], RawBuilder(entry)
        if (
            isinstance(old, OpResult)
            and facts[old].is_known
            and all(isinstance(n, int) or n in inputs for n in facts[old].sizes)
        ):
            sizes = (
                builder.sizes([n]) if isinstance(n, int) else builder.size(*inputs[n])
                for n in facts[old].sizes
            )
            op.operands[1] = builder.joined(*sizes)
            entry.body.block.insert_ops_before(list(builder.ops.values()), op)
            if is_dead(old.op):
                erase(old.op)


def _checks(entry: FuncOp) -> Iterator[Operation]:
    labels = inputs_of_any_shape(entry)
    given = set[SSAValue](entry.args)  # What depends on the inputs' values, and on no variable.
    fixed = set[SSAValue]()  # What depends on constants and shapes only.
    for op in entry.body.ops:
        is_early = [x in given or x in fixed for x in op.operands]
        if op.name == "tfl.reshape" and op.operands[0] in labels:
            given.update(op.results)
            yield op
        elif effect_of(op) is Effect.NONE and all(is_early):
            is_fixed = op.name == "tfl.shape" or given.isdisjoint(op.operands)
            (fixed if is_fixed else given).update(op.results)
        is_lookup = op.name in ("tfl.gather", "tfl.gather_nd") and op.operands[1] in given
        if is_lookup and (is_early[0] or in_family(op.operands[0].owner, "read")):
            yield op


def _needed_by(goals: Sequence[Operation], ops: Sequence[Operation], module: ModuleOp) -> list[Operation]:
    """The goals, what computes their operands, and each earlier op that uses a variable of those."""
    needed, variables = set[object](goals), set[str | None]()
    for op in reversed(ops):
        own = _variables_used(op, module)
        if op in needed or (own and variables and (own & variables or None in own | variables)):
            needed.update([op], (operand.owner for operand in op.operands))
            variables |= own
    return [op for op in ops if op in needed]


def _variables_used(op: Operation, module: ModuleOp) -> set[str | None]:
    """By an op and the functions that it runs. None stands for an effect that may be on any."""
    inner = reachable(module, [functions_of(module)[name] for name in callees(op)]) if callees(op) else []
    ops = (op, *(x for function in inner for x in list(function.body.ops)[:-1]))
    return {variable_accessed(x) for x in ops if effect_of(x) is not Effect.NONE and not callees(x)}


def _barrier(entry: FuncOp, checks: Sequence[Operation]) -> list[Operation]:
    """XNNPACK keeps the order only of ops on variables. So one of those has to wait for all the checks."""
    builder = RawBuilder(entry)
    shapes = builder.joined(*(builder.shape(check.results[0]) for check in checks))
    handle = builder.op(
        "tfl.var_handle", [], Tensor(RESOURCE, ()), shared_name=f"{SCRATCH}{entry.sym_name.data}"
    )
    row = row_named("tfl.assign_variable")
    return [*builder.ops.values(), create_op(row, [handle, shapes], {}, [], entry.location)]
