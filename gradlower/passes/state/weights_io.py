"""`--weights-io`: weights travel as tensors, through `get_weights` and `set_weights`, in place of files."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.dialects.functions import reachable, signature_key
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import op_name
from gradlower.errors import LoweringError, note
from gradlower.passes.compilation import Compilation

GET, SET = "get_weights", "set_weights"
_FILE_OPS = {"Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "RestoreSlice", "MergeV2Checkpoints"}


def drop_file_signatures(compilation: Compilation) -> None:
    """Fails on a signature that saves or restores a checkpoint, or drops it if tensors take its place."""
    options = compilation.options
    compilation.entries, compilation.dropped = without_file_signatures(
        compilation.module, compilation.entries, options.weights_io or options.parameters_io
    )


def without_file_signatures(
    module: ModuleOp, entries: Sequence[FuncOp], weights_io: bool
) -> tuple[list[FuncOp], list[str]]:
    """The entries that use no checkpoint file, and the keys of the others, for the user to be told."""
    culprits = file_users(module, entries)
    kept = [entry for entry in entries if entry not in culprits]
    if culprits and not (weights_io and kept):
        advice = (
            "save and restore in signatures of their own, which --weights-io can then drop"
            if weights_io
            else f"with --weights-io this signature is dropped, and {GET} and {SET} take its place"
        )
        message = "the signature '{}' uses '{}', and a compiled model cannot reach a file"
        raise LoweringError(
            *(
                at_op(
                    op, message.format(signature_key(entry), op_name(op).removeprefix("tf.")), [note(advice)]
                )
                for entry, op in culprits.items()
            )
        )
    return kept, list(map(signature_key, culprits))


def file_users(module: ModuleOp, entries: Sequence[FuncOp]) -> dict[FuncOp, Operation]:
    """The entries that save or restore a checkpoint, each with an op that does."""
    return {
        entry: op
        for entry in entries
        for function in reachable(module, [entry])
        for op in function.walk()
        if op_name(op).removeprefix("tf.") in _FILE_OPS
    }
