"""What `inspect` reports: signatures, variables, memory, and the ops that keep a program from a target."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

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
from gradlower.passes.compilation import Compilation, Options
from gradlower.passes.memory_model import Plan
from gradlower.passes.recomputation import unlimited_plan
from gradlower.passes.recomputation.report import flops_in, has_open_loops, peak_in
from gradlower.passes.state.weights_io import without_file_signatures

_Result = TypeVar("_Result")


def computing_ops(functions: Sequence[FuncOp]) -> list[Operation]:
    """The ops that a runtime would execute."""
    ops = (op for function in functions for block in function.body.blocks for op in block.ops)
    return [op for op in ops if op.name != "func.return" and not in_family(op, "literal")]


def is_flex(op: Operation) -> bool:
    """Whether an op that was read from a .tflite file needs the Flex delegate."""
    return op_name(op).startswith("tf.")


class Inspection(NamedTuple):
    report: dict[str, Any]  # JSON data.
    plan: Plan | None  # Of its memory. If there is none, the report says why.


def inspect(loaded: Loaded, target: Backend, signature: str | None, options: Options) -> Inspection:
    """It takes a compilation to find out which ops can be lowered, and how much memory they need."""
    module = loaded.module
    entries = entry_points(module, signature)
    ops = computing_ops(reachable(module, entries))
    _, file_faults = _attempt(lambda: without_file_signatures(module, entries, weights_io=False))
    options = replace(options, weights_io=bool(file_faults))
    compiled, faults = _attempt(lambda: target.compile(module.clone(), signature, options))
    if faults and options.memory:  # The figures then show what the budget is up against.
        options = replace(options, memory=None)
        compiled, _ = _attempt(lambda: target.compile(module.clone(), signature, options))
    plan, memory = _memory(compiled) if compiled else (None, {"unknown": "it does not compile"})
    trips = compiled.trips if compiled else {}
    obstacles: dict[str, list[Operation]] = {}
    for op in ops:
        if name := _obstacle(op, target, from_tflite=loaded.tflite is not None, faults=faults):
            obstacles.setdefault(name, []).append(op)
    report = {
        "target": target.name,
        "signatures": [_signature(x) | _needs(plan, signature_key(x), trips) for x in entries],
        "memory": memory,
        "variables": list({variable["name"]: variable for variable in _variables(ops)}.values()),
        "layers": _layers(loaded.tflite, signature) if loaded.tflite and len(entries) == 1 else [],
        "op_count": len(ops),
        "unsupported_ops": [_verdict(*item, [*file_faults, *faults]) for item in sorted(obstacles.items())],
        "needs_weights_io": bool(file_faults),
        "compiles": not faults,
        "errors": list(map(str, faults)),
    }
    return Inspection(report, plan)


def _memory(compilation: Compilation) -> tuple[Plan | None, dict[str, Any]]:
    try:
        plan = compilation.memory or unlimited_plan(compilation)
    except GradlowerError as error:
        return None, {"unknown": error.diagnostics[0].message}
    return plan, {
        "counts": plan.model.total_is,
        "bytes": plan.usage.total,
        "fixed_bytes": plan.usage.fixed,
        "bytes_without_budget": (plan.unlimited or plan.usage).total,
    }


def _needs(plan: Plan | None, key: str, trips: Mapping[str, int | None]) -> dict[str, Any]:
    """A signature that uses files is not compiled, and so has no figures."""
    if not plan or not (routine := plan.model.signatures.get(key)):
        return {"peak_bytes": None, "flops": None, "has_open_loops": None, "largest_tensors": []}
    peak = peak_in(routine, plan.orders)
    return {
        "peak_bytes": plan.usage.fixed + peak.bytes,
        "flops": flops_in(routine, plan.orders, trips),
        "has_open_loops": has_open_loops(routine, trips),
        "largest_tensors": [holder._asdict() for holder in peak.holders],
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


def _attempt(action: Callable[[], _Result]) -> tuple[_Result | None, Sequence[Diagnostic]]:
    try:
        return action(), ()
    except LoweringError as error:
        return None, error.diagnostics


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
    # A size that is declared unknown mostly follows from the inputs'. Where it does not, compiling says so.
    for result in op.results:
        if (tensor := facts[result]).shape:
            facts[result] = replace(
                tensor, shape=tuple(1 if isinstance(n, Size) else n for n in tensor.shape)
            )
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
