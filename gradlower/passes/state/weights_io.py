"""`--weights-io`: weights travel as tensors, through `get_weights` and `set_weights`, in place of files."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, SSAValue

from gradlower.analysis.variables import variables_of
from gradlower.dialects.functions import (
    EXPORTED_NAMES,
    functions_of,
    name_attributes,
    reachable,
    signature_key,
)
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import op_name
from gradlower.dialects.state import SCRATCH, assign_op, distinct, read_op
from gradlower.errors import LoweringError, note
from gradlower.passes.compilation import Compilation

GET, SET = "get_weights", "set_weights"
_FILE_OPS = {"Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "RestoreSlice", "MergeV2Checkpoints"}


def drop_file_signatures(compilation: Compilation) -> None:
    """Fails on a signature that saves or restores a checkpoint or, with `weights_io`, drops it."""
    compilation.entries, compilation.dropped = without_file_signatures(
        compilation.module, compilation.entries, compilation.options.weights_io
    )


def without_file_signatures(
    module: ModuleOp, entries: Sequence[FuncOp], weights_io: bool
) -> tuple[list[FuncOp], list[str]]:
    """The entries that use no checkpoint file, and the keys of the others, for the user to be told."""
    culprits = {
        entry: op
        for entry in entries
        for function in reachable(module, [entry])
        for op in function.walk()
        if op_name(op).removeprefix("tf.") in _FILE_OPS
    }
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


def add_weights_io(module: ModuleOp, entries: Sequence[FuncOp]) -> list[FuncOp]:
    """Both functions list the variables by name, so their order does not depend on the program's."""
    for entry in entries:
        if (key := signature_key(entry)) in (GET, SET):
            raise LoweringError(at_op(entry, f"there is a signature '{key}' already; leave out --weights-io"))
    variables = {
        name: x
        for name, x in sorted(variables_of(reachable(module, entries)).items())
        if not name.startswith(SCRATCH)
    }
    if not variables:
        raise LoweringError(at_op(entries[0], "the program has no variables; leave out --weights-io"))
    types = [variable.held.type for variable in variables.values()]
    getter, setter = _signature(module, GET, [], types), _signature(module, SET, types, [])
    getter.res_attrs = setter.arg_attrs = name_attributes(list(variables))
    values: list[SSAValue] = []
    for variable, argument in zip(variables.values(), setter.args, strict=True):
        source, destination = variable.new_handle(), variable.new_handle()
        getter.body.block.add_ops([source, read := read_op(source.results[0], variable.held)])
        setter.body.block.add_ops([destination, assign_op(destination.results[0], argument)])
        values += read.results
    getter.body.block.add_op(ReturnOp(*values))
    setter.body.block.add_op(ReturnOp())
    return [getter, setter]


def _signature(module: ModuleOp, key: str, inputs: list[Attribute], outputs: list[Attribute]) -> FuncOp:
    function = FuncOp(distinct([*functions_of(module), key])[-1], (inputs, outputs))
    function.attributes[EXPORTED_NAMES] = ArrayAttr([StringAttr(key)])
    module.body.block.add_op(function)
    return function
