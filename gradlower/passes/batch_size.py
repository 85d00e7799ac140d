"""`--batch-size`: a fixed size in place of the inputs' unknown leading one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.dialects.functions import entry_points, signature_key
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import set_type
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError

_MAX_SIZE = (1 << 31) - 1


class BatchSizes:
    """One size, or sizes by signature, where the key None stands for all the others."""

    def __init__(self, given: int | Mapping[str, int] | Mapping[str | None, int] | None = None) -> None:
        sizes = {} if given is None else given if isinstance(given, Mapping) else {None: given}
        self.by_key: dict[str | None, int] = dict(sizes.items())
        for key, size in self.by_key.items():
            if not isinstance(key, str | None):
                raise InputError(f"a batch size goes under a signature's name or None, not under {key!r}")
            if not (type(size) is int and 0 < size <= _MAX_SIZE):
                raise InputError(f"the batch size must be a whole number from 1 to {_MAX_SIZE}, not {size!r}")

    def of(self, key: str) -> int | None:
        """`evaluate` takes the batches of `train`, unless something says otherwise."""
        fallback = self.by_key.get(None) or (self.by_key.get("train") if key == "evaluate" else None)
        return self.by_key.get(key, fallback)


def fix_batch_sizes(module: ModuleOp, signature: str | None, sizes: BatchSizes) -> None:
    """Inference carries the size from the inputs to everything else."""
    if not sizes.by_key:
        return
    named = {entry_points(module, key)[0]: size for key, size in sizes.by_key.items() if key is not None}
    for entry, size in named.items():
        _check_open([entry], size, f"no input of '{signature_key(entry)}'")
    others = [entry for entry in entry_points(module, signature) if entry not in named]
    if (default := sizes.by_key.get(None)) and others and not named:
        _check_open(others, default, "no input")
    for entry in (*named, *others):
        if (rows := named.get(entry) or sizes.of(signature_key(entry))) is None:
            continue
        for argument in entry.args:
            if (tensor := Tensor.of_type(argument.type)).shape and isinstance(tensor.dims[0], Size):
                set_type(argument, replace(tensor, shape=(rows, *tensor.dims[1:])).type)
        entry.update_function_type()


def _check_open(entries: Sequence[FuncOp], size: int, subject: str) -> None:
    inputs = (Tensor.of_type(x.type) for entry in entries for x in entry.args)
    if not any(isinstance(x.dims[0], Size) or x.dims[0] == size for x in inputs if x.shape):
        message = (
            f"{subject} has an unknown leading size to set to {size}; "
            "export the model with None as its batch size, or leave out --batch-size"
        )
        raise InputError(at_op(entries[0], message))
