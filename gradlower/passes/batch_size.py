"""`--batch-size`: one fixed size in place of the inputs' unknown leading one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.func import FuncOp

from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import set_type
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError

_MAX_SIZE = (1 << 31) - 1


def check_batch_size(size: object) -> None:
    if size is not None and not (type(size) is int and 0 < size <= _MAX_SIZE):
        raise InputError(f"the batch size must be a whole number from 1 to {_MAX_SIZE}, not {size!r}")


def fix_batch_size(entries: Sequence[FuncOp], size: int) -> None:
    """Inference carries the size from the inputs to everything else."""
    inputs = {x: tensor for entry in entries for x in entry.args if (tensor := Tensor.of_type(x.type)).shape}
    if not any(isinstance(tensor.dims[0], Size) or tensor.dims[0] == size for tensor in inputs.values()):
        message = (
            f"no input has an unknown leading size to set to {size}; "
            "export the model with None as its batch size, or leave out --batch-size"
        )
        raise InputError(at_op(entries[0], message))
    for argument, tensor in inputs.items():
        if isinstance(tensor.dims[0], Size):
            set_type(argument, replace(tensor, shape=(size, *tensor.dims[1:])).type)
    for entry in entries:
        entry.update_function_type()
