"""Writes a module of `tfl` ops as a .tflite flatbuffer."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, OpResult, SSAValue

from gradlower.backends.content import Pieces
from gradlower.backends.tflite.schema import dialect as tfl
from gradlower.backends.tflite.schema import records
from gradlower.backends.tflite.schema.container import (
    FLATBUFFER_FAULTS,
    SCHEMA_VERSION,
    TFLITE_IDENTIFIER,
    with_appended_files,
)
from gradlower.backends.tflite.schema.interfaces import stored_interfaces
from gradlower.backends.tflite.schema.operators import written_options
from gradlower.backends.tflite.schema.tensors import tensor_fields
from gradlower.backends.tflite.schema.versions import version_of
from gradlower.dialects.functions import input_names, output_names, reachable, signature_key
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import IllTyped
from gradlower.errors import LoweringError

_BUFFER_ALIGNMENT = 16
_MAX_DEPRECATED_CODE = 127
_MAX_FILE_BYTES = (1 << 31) - (1 << 24)  # A flatbuffer's offsets are 32-bit; this leaves room for the graph.
_LENGTH_BYTES = 4  # In front of a vector. An offset has as many.
_DATA_FIELD = 0  # Of the table `Buffer`.


def write_tflite(module: ModuleOp, entries: Sequence[FuncOp], for_micro: bool = False) -> Pieces:
    """Each entry becomes a signature, and the first one subgraph 0."""
    try:
        content = _packed(_ModelWriter(reachable(module, entries)).model(module, entries, for_micro))
        files = records.named_bytes(module, records.APPENDED_FILES)
        return Pieces([with_appended_files(bytes(content), files)]) if files else content
    except (IllTyped, KeyError, *FLATBUFFER_FAULTS) as error:  # The text can give `tfl` attributes any value.
        raise LoweringError(at_op(module, f"a .tflite file cannot hold this program: {error}")) from None


def _packed(model: Any) -> Pieces:
    """The weights follow the tables, so the builder never holds them."""
    tail: list[bytes] = []
    size = 0
    for buffer in (x for x in model.buffers if x.content):
        # The schema asks for aligned data, which its generated packer does not give.
        padding = -(size + _LENGTH_BYTES) % _BUFFER_ALIGNMENT
        buffer.position = size + padding
        size = buffer.position + _LENGTH_BYTES + len(buffer.content)
        tail += [bytes(padding), len(buffer.content).to_bytes(_LENGTH_BYTES, "little"), buffer.content]
    if size > _MAX_FILE_BYTES:
        raise LoweringError(f"the constants take {size >> 20} MB, and a .tflite file holds at most 2 GB")
    builder = flatbuffers.Builder()
    builder.Prep(_BUFFER_ALIGNMENT, 0)  # The tables then end on that alignment.
    builder.Finish(model.Pack(builder), file_identifier=TFLITE_IDENTIFIER)
    return Pieces([bytes(builder.Output()), *tail])


@dataclass
class _Buffer:
    content: bytes
    position: int = 0  # Of its vector, from the end of the tables.

    def Pack(self, builder: Any) -> Any:
        schema.BufferStart(builder)
        if self.content:
            # A builder counts from the end, and refuses an offset that points past it.
            builder.Prep(_LENGTH_BYTES, 0)
            builder.PrependUint32Slot(_DATA_FIELD, builder.Offset() + _LENGTH_BYTES + self.position, 0)
        return schema.BufferEnd(builder)


class _Shared:
    """A table that is written once, however many others point to it."""

    def __init__(self, table: Any) -> None:
        self._table, self._offset = table, None

    def Pack(self, builder: Any) -> Any:
        self._offset = self._offset or self._table.Pack(builder)
        return self._offset


def _remark(attributes: Mapping[str, Attribute], name: str, default: Any) -> Any:
    return records.from_attribute(attributes[name]) if name in attributes else default


def _port_remarks(ports: ArrayAttr[DictionaryAttr] | None, name: str, defaults: Sequence[Any]) -> list[Any]:
    return [_remark(ports.data[i].data if ports else {}, name, default) for i, default in enumerate(defaults)]


def _in_order(items: Sequence[Any], positions: Sequence[int]) -> list[Any]:
    """As the source's signatures list them."""
    return [items[i] for i in sorted(range(len(items)), key=positions.__getitem__) if positions[i] >= 0]


def _tensor_maps(names: Sequence[str], tensors: Sequence[int], ports: Any, has_signature: bool) -> list[Any]:
    maps = [schema.TensorMapT(name, tensor) for name, tensor in zip(names, tensors, strict=True)]
    return _in_order(
        maps, _port_remarks(ports if has_signature else None, records.POSITION, range(len(maps)))
    )


def _signatures(entries: Sequence[FuncOp], subgraphs: Sequence[Any]) -> list[Any]:
    positions = [_remark(entry.attributes, records.POSITION, len(entries)) for entry in entries]
    signatures = []
    for index, (entry, subgraph) in enumerate(zip(entries, subgraphs, strict=False)):
        signature, is_listed = schema.SignatureDefT(), positions[index] >= 0
        signature.signatureKey, signature.subgraphIndex = signature_key(entry), index
        signature.inputs = _tensor_maps(input_names(entry), subgraph.inputs, entry.arg_attrs, is_listed)
        signature.outputs = _tensor_maps(output_names(entry), subgraph.outputs, entry.res_attrs, is_listed)
        signatures.append(signature)
    # Beside other signatures, subgraph 0 needs one too.
    return _in_order(signatures, positions if len(entries) == 1 else [max(x, 0) for x in positions])


def _operator_code(builtin: int, version: int, custom_code: str | None) -> Any:
    code = schema.OperatorCodeT()
    code.builtinCode, code.deprecatedBuiltinCode = builtin, min(builtin, _MAX_DEPRECATED_CODE)
    code.version, code.customCode = version, custom_code
    return code


class _ModelWriter:
    """The tables that all subgraphs share. Each maps an entry to its index."""

    def __init__(self, functions: Sequence[FuncOp]) -> None:
        self._functions = functions
        self._subgraphs = {function.sym_name.data: index for index, function in enumerate(functions)}
        self._buffers = {b"": 0}
        self._codes: dict[tuple[int, int, str | None], int] = {}
        self._tables: dict[Hashable, _Shared] = {}

    def model(self, module: ModuleOp, entries: Sequence[FuncOp], for_micro: bool) -> Any:
        model = schema.ModelT(version=SCHEMA_VERSION)
        model.description = _remark(module.attributes, records.DESCRIPTION, "gradlower")
        model.subgraphs = [_SubgraphWriter(self, function).subgraph for function in self._functions]
        model.signatureDefs = _signatures(entries, model.subgraphs)
        metadata = records.named_bytes(module, records.METADATA) | stored_interfaces(entries)
        metadata |= {records.FOR_MICRO: b"1"} if for_micro else {}
        model.metadata = [schema.MetadataT(name, self.buffer(content)) for name, content in metadata.items()]
        model.operatorCodes = [_operator_code(*code) for code in self._codes]
        model.buffers = list(map(_Buffer, self._buffers))
        return model

    def buffer(self, content: bytes) -> int:
        return self._buffers.setdefault(content, len(self._buffers))

    def shared(self, table: Any) -> _Shared:
        """Most tensors and options are like an earlier one."""
        fields = tuple(tuple(x) if isinstance(x, list | np.ndarray) else x for x in vars(table).values())
        return self._tables.setdefault((type(table).__name__, fields), _Shared(table))

    def operator(self, op: TableOp) -> Any:
        builtin, operator = tfl.BUILTINS[op.row], schema.OperatorT()
        version = _remark(op.attributes, records.VERSION, None) or version_of(op)
        code = builtin.code, version, op.attrs.get("custom_code")
        operator.opcodeIndex = self._codes.setdefault(code, len(self._codes))
        operator.mutatingVariableInputs = _remark(op.attributes, records.MUTATED, None)
        if (custom_options := _remark(op.properties, "custom_option", None)) is not None:
            operator.customOptions = np.frombuffer(custom_options, np.uint8)
        if builtin.table is None:
            return operator
        if hasattr(schema.BuiltinOptions, builtin.table):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, builtin.table)
            operator.builtinOptions = self.shared(written_options(op, self._subgraphs))
        else:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, builtin.table)
            operator.builtinOptions2 = self.shared(written_options(op, self._subgraphs))
        return operator


class _SubgraphWriter:
    def __init__(self, model: _ModelWriter, function: FuncOp) -> None:
        self._model = model
        self._indices: dict[SSAValue, int] = {}
        self.subgraph = subgraph = schema.SubGraphT()
        subgraph.name, subgraph.tensors, subgraph.operators = signature_key(function), [], []
        subgraph.inputs = list(map(self._define, function.args))
        for op in function.body.ops:
            if isinstance(op, ReturnOp):
                subgraph.outputs = list(map(self._index, op.operands))
            else:
                assert isinstance(op, TableOp)
                self._add_op(op)
        self._name(subgraph.inputs, input_names(function), function.arg_attrs)
        self._name(subgraph.outputs, output_names(function), function.res_attrs)
        subgraph.tensors = list(map(model.shared, subgraph.tensors))

    def _name(self, indices: Sequence[int], names: Sequence[str], ports: Any) -> None:
        for index, name in zip(indices, _port_remarks(ports, records.TENSOR_NAME, names), strict=True):
            self.subgraph.tensors[index].name = self.subgraph.tensors[index].name or name

    def _add_op(self, op: TableOp) -> None:
        if op.row is tfl.NO_VALUE:
            self._indices[op.results[0]] = -1
        elif op.row not in (tfl.CONSTANT, tfl.STORED):
            operator = self._model.operator(op)
            operator.inputs = list(map(self._index, op.operands))
            operator.outputs = list(map(self._define, op.results))
            if isinstance(intermediates := op.attributes.get(records.INTERMEDIATES), ArrayAttr):
                operator.intermediates = list(map(self._add_tensor, intermediates.data))
            self.subgraph.operators.append(operator)

    def _index(self, value: SSAValue) -> int:
        """A constant waits for its first use, so that its place among the ops does not show in the file."""
        if value not in self._indices:
            op = value.owner
            assert isinstance(op, TableOp)
            held: Any = op.properties["value"]
            content = held.data if op.row is tfl.STORED else held.data.data
            self.subgraph.tensors[self._define(value)].buffer = self._model.buffer(content)
        return self._indices[value]

    def _define(self, value: SSAValue) -> int:
        self._indices[value] = self._add_tensor(value.type)
        if isinstance(value, OpResult) and value.index == 0:
            self.subgraph.tensors[-1].name = _remark(value.op.attributes, records.TENSOR_NAME, None)
        return self._indices[value]

    def _add_tensor(self, type: Attribute) -> int:
        self.subgraph.tensors.append(schema.TensorT(**tensor_fields(type)))
        return len(self.subgraph.tensors) - 1
