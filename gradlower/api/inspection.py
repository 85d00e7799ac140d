"""What `inspect` reports: signatures, variables, and the ops that keep a program from a target."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from gradlower.analysis.facts import Facts
from gradlower.analysis.variables import variable_of
from gradlower.backends.backend import Backend
from gradlower.dialects.functions import entry_points, input_names, output_names, reachable, signature_key
from gradlower.dialects.locations import location_of
from gradlower.dialects.operation import TableOp, in_family, op_name
from gradlower.dialects.sizes import Size
from gradlower.dialects.state import SCRATCH
from gradlower.dialects.tensor import Tensor
from gradlower.errors import Diagnostic, GradlowerError, LoweringError
from gradlower.frontends.loading import Loaded
from gradlower.passes.compilation import Options
from gradlower.passes.state.weights_io import without_file_signatures


def computing_ops(functions: Sequence[FuncOp]) -> list[Operation]:
    """The ops that a runtime would execute."""
    ops = (op for function in functions for block in function.body.blocks for op in block.ops)
    return [op for op in ops if op.name != "func.return" and not in_family(op, "literal")]


def is_flex(op: Operation) -> bool:
    """Whether an op that was read from a .tflite file needs the Flex delegate."""
    return op_name(op).startswith("tf.")


def inspect(loaded: Loaded, target: Backend, signature: str | None, options: Options) -> dict[str, Any]:
    """The report, as JSON data. It takes a compilation to find out which ops can be lowered."""
    module = loaded.module
    entries = entry_points(module, signature)
    ops = computing_ops(reachable(module, entries))
    file_faults = _faults(lambda: without_file_signatures(module, entries, weights_io=False))
    options = replace(options, weights_io=bool(file_faults))
    faults = _faults(lambda: target.compile(module.clone(), signature, options))
    obstacles: dict[str, list[Operation]] = {}
    for op in ops:
        if name := _obstacle(op, target, from_tflite=loaded.tflite is not None, faults=faults):
            obstacles.setdefault(name, []).append(op)
    return {
        "target": target.name,
        "signatures": list(map(_signature, entries)),
        "variables": list({variable["name"]: variable for variable in _variables(ops)}.values()),
        "layers": _layers(loaded.tflite, signature) if loaded.tflite and len(entries) == 1 else [],
        "op_count": len(ops),
        "unsupported_ops": [_verdict(*item, [*file_faults, *faults]) for item in sorted(obstacles.items())],
        "needs_weights_io": bool(file_faults),
        "compiles": not faults,
        "errors": list(map(str, faults)),
    }


def _layers(content: bytes, signature: str | None) -> list[dict[str, Any]]:
    """Those that `trainable` can choose."""
    from gradlower.training.source import Source, read_model  # It loads LiteRT's schema.

    try:
        layers = Source.of(read_model(content, "inspect")[0], signature).layers
    except GradlowerError:  # Its variables have no values. The rest of the report says why.
        return []
    return [
        {
            "name": layer.name,
            "kind": layer.kind,
            "size": sum(weight.stored.size for weight in layer.weights),
            "weights": [{"name": x.name, "shape": list(x.value.shape)} for x in layer.weights],
        }
        for layer in layers
    ]


def _faults(attempt: Callable[[], object]) -> Sequence[Diagnostic]:
    try:
        attempt()
    except LoweringError as error:
        return error.diagnostics
    return ()


def _obstacle(op: Operation, target: Backend, from_tflite: bool, faults: Sequence[Diagnostic]) -> str | None:
    """The name under which to list an op that the target does not run as it is."""
    name = op_name(op)
    if from_tflite and is_flex(op):
        return "Flex" + name.removeprefix("tf.")
    if not isinstance(op, TableOp):
        return None if name == "func.call" else name
    if "custom" in op.row.families:
        return str(op.attrs["custom_code"])
    runs = (
        target.conversions.for_op(op.row)
        or (target.runs_unlisted_ops and not op.row.is_tf)
        or _runs(op, target)
    )
    return None if runs and not _fault_at(op, faults) else name


def _runs(op: TableOp, target: Backend) -> bool:
    """Whether an op is legal as it is. Some limits ask for constants, which only inference shows."""
    facts = Facts()
    for producer in (operand.owner for operand in op.operands):
        if in_family(producer, "literal"):
            facts.infer(producer)
    return not target.why_illegal(op, facts)


def _fault_at(op: Operation, faults: Sequence[Diagnostic]) -> Diagnostic | None:
    place = location_of(op) if faults else None
    return next((fault for fault in faults if fault.location == place), None)


def _verdict(name: str, ops: Sequence[Operation], faults: Sequence[Diagnostic]) -> dict[str, Any]:
    reason = None
    if fault := next(filter(None, (_fault_at(op, faults) for op in ops)), None):
        reason = "; ".join(part.message for part in (fault, *fault.notes))
    elif in_family(ops[0], "custom"):
        reason = "a custom op, which stays; the application must register its kernel"
    elif not isinstance(ops[0], TableOp) and faults:
        reason = "gradlower does not know this op"
    return {"name": name, "count": len(ops), "lowerable": reason is None, "reason": reason}


def _signature(entry: FuncOp) -> dict[str, Any]:
    return {
        "name": signature_key(entry),
        "inputs": list(map(_tensor, input_names(entry), entry.function_type.inputs)),
        "outputs": list(map(_tensor, output_names(entry), entry.function_type.outputs)),
    }


def _variables(ops: Sequence[Operation]) -> Iterator[dict[str, Any]]:
    for op in ops:
        if in_family(op, "handle") and not (name := variable_of(op.results[0]) or "").startswith(SCRATCH):
            handle = Tensor.of_type(op.result_types[0])
            yield _tensor(name, (handle.holds or Tensor(handle.dtype)).type)


def _tensor(name: str, type: Attribute) -> dict[str, Any]:
    """A tensor in the report, where None stands for an unknown size or rank."""
    tensor = Tensor.of_type(type)
    shape = None if tensor.shape is None else [None if isinstance(n, Size) else n for n in tensor.shape]
    if stored := getattr(tensor.dtype.attribute, "element", None):
        return {"name": name, "dtype": stored.data.lower(), "shape": shape}
    dtype = tensor.dtype.numpy_name if tensor.dtype.is_numeric else tensor.dtype.name
    return {"name": name, "dtype": dtype, "shape": shape}
