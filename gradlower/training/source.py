"""An inference file, read for its layers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.dialects.functions import entry_point, entry_points, reachable, signature_key
from gradlower.errors import Diagnostic, InputError, Location, read_bytes
from gradlower.frontends.programs import is_tflite
from gradlower.frontends.tflite.reader import read_tflite
from gradlower.passes.verify import verify
from gradlower.rules.driver import drop_dead_ops
from gradlower.training.constants import accessed, fix_variables, fold_constants
from gradlower.training.layers import Layer, layers_among
from gradlower.training.loops import Loops

_USUAL_SIGNATURES = ("serving_default", "infer")


def read_model(model: object, command: str) -> tuple[ModuleOp, bytes]:
    """The module, with the names of its tensors, and the file's bytes."""
    if not isinstance(model, str | PathLike | bytes):
        raise InputError(f"{command} takes a .tflite file's path or bytes, not {type(model).__name__}")
    content, name = (model, "<bytes>") if isinstance(model, bytes) else (read_bytes(model), str(model))
    if not is_tflite(content, name):
        message = f"{command} takes a .tflite file; for any other source, use `gradlower compile`"
        raise InputError(Diagnostic(message, Location(name)))
    verify(module := read_tflite(content, name, keeps_names=True))
    return module, content


@dataclass
class Source:
    module: ModuleOp
    entry: FuncOp
    loops: Loops
    layers: list[Layer]

    @staticmethod
    def of(module: ModuleOp, signature: str | None) -> Source:
        """Changes `module`: weights that an export left in variables become constants."""
        keys = list(map(signature_key, entry_points(module)))
        entry = entry_point(module, signature or next((x for x in _USUAL_SIGNATURES if x in keys), None))
        if accessed(module, [entry], "read"):
            fix_variables(module, entry, {})
            fold_constants(entry)
        return Source(module, entry, loops := Loops(module, entry), layers_among(loops.ops))

    def drop_dead_ops(self) -> None:
        for function in reachable(self.module, [self.entry]):
            drop_dead_ops(function.body.block)
        self.entry.update_function_type()


def ops_behind(values: Iterable[SSAValue]) -> set[Operation]:
    """The ops on whose results these values depend."""
    found, pending = set[Operation](), list(values)
    while pending:
        if isinstance(op := pending.pop().owner, Operation) and op not in found:
            found.add(op)
            pending += op.operands if op.name != "tfl.shape" else ()
    return found
