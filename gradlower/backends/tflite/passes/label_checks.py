"""Makes a training step with the wrong number of labels fail before it changes a variable.

How many labels there must be is known only after the forward pass, where the program reshapes them.
"""

from __future__ import annotations

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.variables import variable_accessed
from gradlower.dialects import row_named
from gradlower.dialects.functions import SAME_ROWS, callees, functions_of, reachable
from gradlower.dialects.operation import create_op
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation


def _labels(entry: FuncOp) -> list[SSAValue]:
    """The inputs of unknown size whose rows the guard does not compare with the others'."""
    listed = entry.attributes.get(SAME_ROWS)
    if not isinstance(listed, ArrayAttr):
        return []
    compared = {index.value.data for index in listed}
    others = (x for x in entry.args if x.index not in compared and x.first_use)
    return [x for x in others if not Tensor.of_type(x.type).is_static]


def pin_label_reshapes(compilation: Compilation) -> None:
    """Keeps the reshape that checks the number of labels from being simplified."""
    for entry in compilation.entries:
        _pin(entry)


def _pin(entry: FuncOp) -> None:
    """Puts a builtin before each, since the rules would leave an unknown size to the runtime, as -1."""
    row = row_named("tfl.reshape")
    for op in [use.operation for label in _labels(entry) for use in label.uses]:
        if op.name == "tf.Reshape":
            pinned = create_op(row, op.operands, row.complete({}), op.result_types, op.location)
            entry.body.block.insert_op_before(pinned, op)
            op.operands[0] = pinned.results[0]


def delay_early_assignments(compilation: Compilation) -> None:
    """Keeps a call with the wrong number of labels from changing a variable."""
    for entry in compilation.entries:
        _delay(compilation.module, entry)


def _delay(module: ModuleOp, entry: FuncOp) -> None:
    """Moves assignments, such as batch norm's, behind the first that needs all the labels.

    Expects `tfl` ops in their final order. LiteRT keeps it only among those with variables or subgraphs.
    """
    if not (labels := frozenset(_labels(entry))):
        return
    needs: dict[SSAValue, frozenset[SSAValue]] = {label: frozenset([label]) for label in labels}
    early: dict[object, Operation] = {}
    for op in entry.body.ops:
        inner = reachable(module, [functions_of(module)[name] for name in callees(op)]) if callees(op) else []
        for user in (op, *(user for function in inner for user in function.body.ops)):
            early.pop(variable_accessed(user), None)  # It must see what was assigned.
        needed = frozenset[SSAValue]().union(*(needs.get(operand, ()) for operand in op.operands))
        needs.update(dict.fromkeys(op.results, needed))
        is_assignment = op.name == "tfl.assign_variable"
        if needed == labels and (is_assignment or inner):
            break
        if is_assignment and (variable := variable_accessed(op)):
            early[variable] = op
    for assignment in early.values():
        assignment.detach()
    entry.body.block.insert_ops_before(list(early.values()), op.next_op or op)
