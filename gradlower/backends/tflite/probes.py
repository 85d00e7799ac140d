"""Copies of a .tflite file that show its variables. The ops that were there stay as they are."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

GET, SET = "gradlower/get", "gradlower/set"
_OPS = schema.BuiltinOperator


def with_variable_signatures(content: bytes) -> bytes:
    """For LiteRT: the signatures `GET` and `SET`, where there are variables."""
    if not (file := _File(content)).variables:
        return content
    for key in (GET, SET):
        graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=list(file.calls_once))
        ports = [schema.TensorMapT(name, file.access(graph, name, key)) for name in file.variables]
        inputs, outputs = ([], ports) if key == GET else (ports, [])
        signature = schema.SignatureDefT(inputs, outputs, key, len(file.model.subgraphs))
        file.model.signatureDefs = [*(file.model.signatureDefs or ()), signature]
        file.model.subgraphs.append(graph)
    return file.packed()


def with_variable_outputs(content: bytes) -> tuple[bytes, list[str]]:
    """For Micro: subgraph 0 ends by giving every variable. The names are those of the added outputs."""
    file = _File(content)
    for name in file.variables:
        file.access(file.model.subgraphs[0], name, GET)
    return file.packed() if file.variables else content, list(file.variables)


class _File:
    def __init__(self, content: bytes) -> None:
        self.model = schema.ModelT.InitFromPackedBuf(content, 0)
        for buffer in self.model.buffers or ():
            if buffer.offset > 1:  # Data that follows the flatbuffer would not be packed.
                buffer.data, buffer.offset = np.frombuffer(content, np.uint8, buffer.size, buffer.offset), 0
        calls = (op for graph in self.model.subgraphs for op in self._ops(graph, _OPS.CALL_ONCE))
        initializers = {op.builtinOptions.initSubgraphIndex: op for op in calls}
        self.calls_once = initializers.values()
        # For each variable that has an initial value: its VAR_HANDLE, and tensors like its handle and value.
        self.variables: dict[str, tuple[Any, Any, Any]] = {}
        for graph in (self.model.subgraphs[index] for index in initializers):
            handles = {op.outputs[0]: op for op in self._ops(graph, _OPS.VAR_HANDLE)}
            for handle, value in (op.inputs for op in self._ops(graph, _OPS.ASSIGN_VARIABLE)):
                options = handles[handle].builtinOptions
                name = b"/".join(filter(None, (options.container, options.sharedName))).decode()
                self.variables[name] = handles[handle], graph.tensors[handle], graph.tensors[value]

    def _ops(self, graph: Any, builtin: int) -> Iterator[Any]:
        codes = [max(x.builtinCode, x.deprecatedBuiltinCode) for x in self.model.operatorCodes or ()]
        return (op for op in graph.operators or () if codes[op.opcodeIndex] == builtin)

    def access(self, graph: Any, name: str, key: str) -> int:
        """Makes the graph read a variable into a new output, or assign it a new input, and gives that."""
        making, *tensors = map(copy, self.variables[name])
        handle, value = len(graph.tensors), len(graph.tensors) + 1
        making.outputs, tensors[1].buffer = [handle], 0
        if key == GET:
            builtin, inputs, outputs = _OPS.READ_VARIABLE, [handle], [value]
            graph.outputs = [*graph.outputs, value]
        else:
            builtin, inputs, outputs = _OPS.ASSIGN_VARIABLE, [handle, value], []
            graph.inputs = [*graph.inputs, value]
        codes = self.model.operatorCodes
        if codes[-1].builtinCode != builtin:
            codes.append(schema.OperatorCodeT(min(builtin, 127), builtinCode=builtin))
        graph.tensors += tensors
        graph.operators += [making, schema.OperatorT(len(codes) - 1, inputs, outputs)]
        return value

    def packed(self) -> bytes:
        builder = _AligningBuilder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class _AligningBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """The schema asks for data aligned to 16 bytes, and its generated code gives only 4."""

    def CreateNumpyVector(self, x: Any) -> Any:
        self.Prep(16, x.nbytes)
        return super().CreateNumpyVector(x)
