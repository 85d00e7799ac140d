"""A .tflite file does not declare a variable's type, so it is gathered from the reads and assignments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gradlower.analysis.variables import variable_of
from gradlower.dialects.dtypes import RESOURCE
from gradlower.dialects.functions import functions_of
from gradlower.dialects.operation import in_family, set_type
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor


def type_the_handles(module: ModuleOp) -> None:
    variables: dict[str | None, list[Operation]] = defaultdict(list)
    functions = functions_of(module).values()
    for op in (op for function in functions for op in function.body.ops):
        if in_family(op, "handle") and len(op.results) == 1:
            variables[variable_of(op.results[0])].append(op)
    for handles in variables.values():
        if held := _held(handles):
            for handle in handles:
                set_type(handle.results[0], Tensor(RESOURCE, (), holds=held).type)
    for function in functions:
        function.update_function_type()


def _held(handles: Sequence[Operation]) -> Tensor | None:
    users = [use.operation for handle in handles for use in handle.results[0].uses]
    read = [Tensor.of_type(type) for op in users if in_family(op, "read") for type in op.result_types]
    assigned = [
        Tensor.of_type(type) for op in users if in_family(op, "assignment") for type in op.operand_types[1:]
    ]
    # The shape of an update is often unknown where the variable's is not. A read states the variable's own.
    read = [x for x in read if x.shape is not None]
    return _widest([*read, *(x for x in assigned if x.is_static)] or assigned)


def _widest(tensors: Sequence[Tensor]) -> Tensor | None:
    if len({tensor.dtype for tensor in tensors}) != 1:
        return None
    shapes = [tensor.shape for tensor in tensors if tensor.shape is not None]
    if len(set(map(len, shapes))) != 1:
        return Tensor(tensors[0].dtype)
    axes = zip(*shapes, strict=True)
    return Tensor(
        tensors[0].dtype, tuple(sizes[0] if len(set(sizes)) == 1 else Size.fresh() for sizes in axes)
    )
