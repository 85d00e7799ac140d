"""The form in which a .tflite file keeps each variable."""

from __future__ import annotations

from gradlower.analysis.variables import Variable, variables_of
from gradlower.dialects.dtypes import RESOURCE
from gradlower.dialects.operation import set_type
from gradlower.dialects.state import placed, read_op
from gradlower.dialects.table import FOLD_LIMIT
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.passes.state.constants import constant_in, replace_result
from gradlower.rules.builder import inserted
from gradlower.rules.helpers.tensors import is_splat


def store_statically(compilation: Compilation) -> None:
    """Stores a scalar with the shape [1], since its read would be a dynamic tensor otherwise."""
    for variable in variables_of(compilation.functions).values():
        if not variable.escapes:
            _store(variable, variable.held)


def _store(variable: Variable, held: Tensor) -> None:
    stored = Tensor(held.dtype, held.dims or (1,))
    for handle in variable.handles:
        if handle.results[0].type != (type := Tensor(RESOURCE, (), holds=stored).type):
            # A new op, since what was inferred about the old one is still on record.
            retyped = placed(handle.clone(), handle)
            set_type(retyped, type)
            replace_result(handle, retyped)
    for assignment in variable.assignments:
        constant = constant_in(assignment)
        if not held.dims:
            assignment.operands[1] = inserted(assignment, "tf.Reshape", assignment.operands[1], [1])
        elif constant and (value := constant.attrs["value"]).array.size > FOLD_LIMIT and is_splat(value):
            # An optimiser's slots start as zeros, which would otherwise be most of the file.
            element = inserted(assignment, "tf.Const", value=Tensor.of(value.array.flat[:1].reshape(())))
            assignment.operands[1] = inserted(assignment, "tf.BroadcastTo", element, list(held.dims))
    for read in [] if held.dims else variable.reads:
        replace_result(
            read, inserted(read, "tf.Reshape", placed(read_op(read.operands[0], stored), read), [])
        )
