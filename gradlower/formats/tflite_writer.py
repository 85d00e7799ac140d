"""Writes a module of `tfl` ops as a .tflite flatbuffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue

from gradlower.dialects import tfl
from gradlower.dialects.attributes import Kind
from gradlower.dialects.functions import input_names, output_names, reachable, signature_key
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.errors import LoweringError
from gradlower.formats.tflite_types import TENSOR_TYPES
from gradlower.targets import Limits, Target

_SCHEMA_VERSION = 3
_BUFFER_ALIGNMENT = 16
_MAX_DEPRECATED_CODE = 127
_MAX_FILE_BYTES = (1 << 31) - (1 << 24)  # A flatbuffer's offsets are 32-bit; this leaves room for the graph.


def write_tflite(module: ModuleOp, entries: Sequence[FuncOp], target: Target) -> bytes:
    """Each entry becomes a signature, and the first one subgraph 0."""
    functions = reachable(module, entries)
    writer = _ModelWriter(functions, target)
    model = schema.ModelT()
    model.version, model.description = _SCHEMA_VERSION, "gradlower"
    model.subgraphs = [_SubgraphWriter(writer, function).subgraph for function in functions]
    model.signatureDefs = [_signature(entry, i, model.subgraphs[i]) for i, entry in enumerate(entries)]
    model.operatorCodes = [_operator_code(*code) for code in writer.codes]
    model.buffers = [_AlignedBuffer(content) for content in writer.buffers]
    weight_bytes = sum(map(len, writer.buffers))
    if weight_bytes > _MAX_FILE_BYTES:
        raise LoweringError(
            f"the constants take {weight_bytes >> 20} MB, and a .tflite file holds at most 2 GB"
        )
    builder = flatbuffers.Builder(weight_bytes + 1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class _AlignedBuffer:
    """The schema asks for 16-byte alignment, which its generated packer does not give."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def Pack(self, builder: Any) -> Any:
        data = None
        if self._content:
            builder.Prep(_BUFFER_ALIGNMENT, len(self._content))
            data = builder.CreateByteVector(self._content)
        schema.BufferStart(builder)
        if data is not None:
            schema.BufferAddData(builder, data)
        return schema.BufferEnd(builder)


def _operator_code(builtin: int, version: int) -> Any:
    code = schema.OperatorCodeT()
    code.builtinCode, code.deprecatedBuiltinCode = builtin, min(builtin, _MAX_DEPRECATED_CODE)
    code.version = version
    return code


def _signature(function: FuncOp, index: int, subgraph: Any) -> Any:
    def tensor_maps(names: Sequence[str], tensors: Sequence[int]) -> list[Any]:
        return [schema.TensorMapT(name, tensor) for name, tensor in zip(names, tensors, strict=True)]

    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = signature_key(function), index
    signature.inputs = tensor_maps(input_names(function), subgraph.inputs)
    signature.outputs = tensor_maps(output_names(function), subgraph.outputs)
    return signature


class _ModelWriter:
    """The tables that all subgraphs share. Each maps an entry to its index."""

    def __init__(self, functions: Sequence[FuncOp], target: Target) -> None:
        self.target = target
        self.subgraphs = {function.sym_name.data: index for index, function in enumerate(functions)}
        self.buffers = {b"": 0}
        self.codes: dict[tuple[int, int], int] = {}

    def operator(self, op: TableOp) -> Any:
        builtin, operator = tfl.BUILTINS[op.row], schema.OperatorT()
        code = builtin.code, self.target.limits.get(op.name, Limits()).version
        operator.opcodeIndex = self.codes.setdefault(code, len(self.codes))
        if builtin.table is None:
            return operator
        options = getattr(schema, f"{builtin.table}T")()
        for name, option in builtin.options.items():
            setattr(options, option.field, self._stored(op.attrs[name], op.row.attributes[name].kind, option))
        if hasattr(schema.BuiltinOptions, builtin.table):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, builtin.table)
            operator.builtinOptions = options
        else:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, builtin.table)
            operator.builtinOptions2 = options
        return operator

    def _stored(self, value: Any, kind: Kind, option: tfl.Option) -> Any:
        if option.enum:
            return getattr(option.enum, value)
        if kind is Kind.FUNCTION:
            return self.subgraphs[value]
        return TENSOR_TYPES[value] if kind is Kind.DTYPE else value


class _SubgraphWriter:
    def __init__(self, model: _ModelWriter, function: FuncOp) -> None:
        self._model, self._function = model, function
        self._indices: dict[SSAValue, int] = {}
        self.subgraph = subgraph = schema.SubGraphT()
        subgraph.name, subgraph.tensors, subgraph.operators = signature_key(function), [], []
        subgraph.inputs = list(map(self._add_tensor, function.args, input_names(function)))
        for op in function.body.ops:
            if isinstance(op, ReturnOp):
                subgraph.outputs = [self._indices[value] for value in op.operands]
                for name, index in zip(output_names(function), subgraph.outputs, strict=True):
                    subgraph.tensors[index].name = subgraph.tensors[index].name or name
            else:
                assert isinstance(op, TableOp)
                self._add_op(op)

    def _add_op(self, op: TableOp) -> None:
        if op.row is tfl.NO_VALUE:
            self._indices[op.results[0]] = -1
        elif op.row is tfl.CONSTANT:
            buffers, content = self._model.buffers, op.properties["value"].data.data  # type: ignore[attr-defined]
            self.subgraph.tensors[self._add_tensor(op.results[0])].buffer = buffers.setdefault(
                content, len(buffers)
            )
        else:
            operator = self._model.operator(op)
            operator.inputs = [self._indices[operand] for operand in op.operands]
            operator.outputs = [self._add_tensor(result) for result in op.results]
            self.subgraph.operators.append(operator)

    def _add_tensor(self, value: SSAValue, name: str | None = None) -> int:
        declared, tensor = Tensor.of_type(value.type), schema.TensorT()
        if declared.dtype not in TENSOR_TYPES:
            raise LoweringError(at_op(self._function, f"a .tflite file cannot hold a {value.type}"))
        tensor.name, tensor.type, tensor.hasRank = (
            name,
            TENSOR_TYPES[declared.dtype],
            declared.shape is not None,
        )
        sizes = declared.shape or ()
        tensor.shape = [1 if isinstance(size, Size) else size for size in sizes]
        if declared.shape and not declared.is_static:
            tensor.shapeSignature = [-1 if isinstance(size, Size) else size for size in sizes]
        self._indices[value] = len(self.subgraph.tensors)
        self.subgraph.tensors.append(tensor)
        return self._indices[value]
