"""A .tflite file for `gradlower.Runner`: on LiteRT by signature, or on TFLite Micro by mode."""

from __future__ import annotations

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from gradlower.backends.loaded import Loaded, Signature, TensorSpec
from gradlower.backends.tflite import runner
from gradlower.backends.tflite.modes import SHARED, Mode
from gradlower.backends.tflite.schema.container import FLATBUFFER_FAULTS, unpack_model
from gradlower.backends.tflite.schema.interfaces import INTERFACES
from gradlower.backends.tflite.schema.records import FOR_MICRO
from gradlower.backends.tflite.schema.tensors import PLAIN_DTYPES, listed
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import Interface
from gradlower.dialects.sizes import IllTyped
from gradlower.errors import Diagnostic, InputError, Location, read_bytes
from gradlower.passes.state.weights_io import GET, SET

_ARENA_PER_TENSOR, _ARENA_FIXED = 1 << 10, 1 << 16  # More than Micro's bookkeeping takes.


def load(path: Path) -> Loaded:
    content = read_bytes(path)
    try:
        model = unpack_model(content)
        metadata = {x.name.decode(): model.buffers[x.buffer].data for x in model.metadata or ()}
        if (modes := dispatched_modes(model)) or FOR_MICRO in metadata:
            return _OnMicro(content, model, modes)
        stored = json.loads(bytes(metadata.get(INTERFACES, b"{}")))
        return _OnLiteRt(content, model, {key: Interface(*fields) for key, fields in stored.items()})
    except (IllTyped, KeyError, RuntimeError, *FLATBUFFER_FAULTS) as error:
        raise InputError(Diagnostic(f"cannot load this .tflite file: {error}", Location(str(path)))) from None


class _Signatures(ABC):
    """What both runtimes share: the weights travel through two of the signatures."""

    signatures: dict[str, Signature]

    @property
    def weights(self) -> Mapping[str, TensorSpec] | None:
        return self.signatures[GET].outputs if {GET, SET} <= self.signatures.keys() else None

    def call(self, signature: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        try:
            return self._run(signature, inputs)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"'{signature}' failed a run-time check: {str(error).strip()}") from None

    def get_weights(self) -> dict[str, Array]:
        return self.call(GET, {})

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        self.call(SET, weights)

    @abstractmethod
    def _run(self, signature: str, inputs: Mapping[str, Array]) -> dict[str, Array]: ...


class _OnLiteRt(_Signatures):
    def __init__(self, content: bytes, model: Any, interfaces: Mapping[str, Interface]) -> None:
        self._interpreter = runner.litert(content)
        self._is_keyed = bool(model.signatureDefs)
        self.signatures, self._same_rows = {}, {}
        for graph, mode in _entry_points(model):
            self.signatures[mode.key] = _signature(graph, mode)
            same_rows = interfaces.get(mode.key, Interface()).same_rows
            self._same_rows[mode.key] = [name for name, at in mode.inputs.items() if at in same_rows]

    def _run(self, signature: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        # The file refuses these too, but in the words of a kernel.
        rows = {name: len(inputs[name]) for name in self._same_rows[signature]}
        if len(counts := set(rows.values())) > 1 or counts == {0}:
            found = ", ".join(f"'{name}' has {count}" for name, count in rows.items())
            raise InputError(f"the inputs of '{signature}' need equally many rows, and at least one: {found}")
        if self._is_keyed:
            return runner.bound_signature(self._interpreter, signature, inputs)()
        results = runner.invoke(self._interpreter, list(inputs.values()))
        return dict(zip(self.signatures[signature].outputs, results, strict=True))


class _OnMicro(_Signatures):
    def __init__(self, content: bytes, model: Any, dispatched: Sequence[Mode]) -> None:
        if not find_spec("tflite_micro"):
            raise RuntimeError(
                "it is for TFLite Micro; pip install 'tflite-micro>=0.dev0', or compile for litert"
            )
        self._modes = {mode.key: mode for mode in dispatched or [_entry_points(model)[0][1]]}
        self.signatures = {key: _signature(model.subgraphs[0], mode) for key, mode in self._modes.items()}
        specs = [_spec(tensor) for graph in model.subgraphs for tensor in graph.tensors or ()]
        sizes = (math.prod(size or 1 for size in x.shape) * x.dtype.itemsize for x in specs)
        # Twice what no sharing at all would need. Pages that are never touched cost nothing.
        arena = _ARENA_FIXED + sum(2 * size + _ARENA_PER_TENSOR for size in sizes)
        self._interpreter = runner.micro(content, min(arena, np.iinfo(np.int32).max))

    def _run(self, signature: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        for name, array in inputs.items():
            if array.dtype == np.int64 and (lost := array[array.astype(np.int32) != array]).size:
                raise InputError(f"'{name}' holds {lost[0]}, and Micro computes with 32-bit integers")
        mode = self._modes[signature]
        given = {index: inputs[name] for name, index in mode.inputs.items()}
        if len(self._modes) > 1:
            given[0] = np.array([list(self._modes).index(signature)], np.int32)
        results = runner.invoke_micro(self._interpreter, given, list(mode.outputs.values()))
        return dict(zip(mode.outputs, results, strict=True))


def _spec(tensor: Any) -> TensorSpec:
    sizes = listed(tensor.shapeSignature) or listed(tensor.shape)
    dtype = PLAIN_DTYPES[tensor.type].numpy if tensor.type in PLAIN_DTYPES else np.dtype(np.uint8)
    return TensorSpec(tuple(None if size < 0 else size for size in sizes), dtype)


def _signature(graph: Any, mode: Mode) -> Signature:
    return Signature(
        {name: _spec(graph.tensors[graph.inputs[at]]) for name, at in mode.inputs.items()},
        {name: _spec(graph.tensors[graph.outputs[at]]) for name, at in mode.outputs.items()},
    )


def _names(graph: Any, tensors: Any) -> list[str]:
    return [(graph.tensors[index].name or b"").decode() for index in listed(tensors)]


def _entry_points(model: Any) -> list[tuple[Any, Mode]]:
    """Each signature with its subgraph. A file that has none gives subgraph 0, as `main`."""
    found = []
    for signature in model.signatureDefs or ():
        graph = model.subgraphs[signature.subgraphIndex]
        inputs, outputs = (
            {port.name.decode(): listed(tensors).index(port.tensorIndex) for port in ports or ()}
            for ports, tensors in ((signature.inputs, graph.inputs), (signature.outputs, graph.outputs))
        )
        found.append((graph, Mode(signature.signatureKey.decode(), inputs, outputs)))
    main = model.subgraphs[0]
    inputs, outputs = ({x: at for at, x in enumerate(_names(main, y))} for y in (main.inputs, main.outputs))
    return found or [(main, Mode("main", inputs, outputs))]


def dispatched_modes(model: Any) -> list[Mode]:
    """The modes in order of number, read back from the IFs of `dispatch_by_mode`; none for any other file."""
    main, ops = model.subgraphs[0], model.subgraphs[0].operators or ()
    branches = [op for op in ops if isinstance(op.builtinOptions, schema.IfOptionsT)]
    idle = (model.subgraphs[op.builtinOptions.elseSubgraphIndex].name or b"" for op in branches)
    if _names(main, main.inputs)[:1] != ["mode"] or not all(name.startswith(b"skip_") for name in idle):
        return []
    makers = {tensor: op for op in ops for tensor in listed(op.outputs)}
    inputs, outputs, modes = listed(main.inputs), listed(main.outputs), dict[int, Mode]()
    behind: dict[int, dict[str, int]] = {}  # The inputs that each result of the shared branch stands for.
    for op in branches:
        branch = model.subgraphs[op.builtinOptions.thenSubgraphIndex]
        named = zip(_names(branch, branch.inputs), op.inputs[1:], strict=True)
        taken = {name: inputs.index(tensor) for name, tensor in named if tensor in inputs}
        if (key := branch.name.decode()) == SHARED:
            behind = dict.fromkeys(listed(op.outputs), taken)
            continue
        comparison = makers[makers[op.inputs[0]].inputs[0]]
        number = model.buffers[main.tensors[comparison.inputs[1]].buffer].data.view(np.int32).item()
        if (results := _names(main, op.outputs)) and not results[0].startswith(f"{key}/"):
            key = results[0].partition("/")[0]  # The function is not named after its key.
        mode = modes.setdefault(number, Mode(key, {}, {}))  # A mode may take several IFs.
        mode.inputs.update(next((behind[x] for x in op.inputs if x in behind), {}) | taken)
        given = zip(results, listed(op.outputs), strict=True)
        mode.outputs.update({name[len(key) + 1 :]: outputs.index(tensor) for name, tensor in given})
    return [modes[number] for number in range(len(modes))]
