"""Reads a .tflite file: builtins become `tfl` ops, and Flex ops the `tf` ops that they wrap."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, NameLoc, NoneAttr, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from gradlower.backends.tflite.schema import dialect as tfl
from gradlower.backends.tflite.schema import records
from gradlower.backends.tflite.schema.container import appended_files, stored_bytes, unpack_model
from gradlower.backends.tflite.schema.interfaces import INTERFACES, restore_interfaces
from gradlower.backends.tflite.schema.operators import item, options_of, read_options, row_of, text_of
from gradlower.backends.tflite.schema.tensors import PLAIN_DTYPES, declared_type, listed
from gradlower.dialects.dtypes import ABSENT, I32
from gradlower.dialects.functions import EXPORTED_NAMES, INDEX_PATH
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.sizes import IllTyped, Size
from gradlower.dialects.table import Row
from gradlower.dialects.tensor import Tensor, constant_of_bytes
from gradlower.dialects.verbatim import keep_verbatim
from gradlower.errors import Diagnostic, InputError, Location
from gradlower.frontends.tflite.flex import FLEX_PREFIX, flex_op
from gradlower.frontends.tflite.variables import type_the_handles

# These describe the layout of the file that was read, and would mislead a runtime about the new one.
_STALE_METADATA = (
    *("min_runtime_version", "model_control_dependencies", "OfflineMemoryAllocation"),
    *("CONVERSION_METADATA", "buffer_location", "reduced_precision_support", "debug_metadata"),
    records.FOR_MICRO,
)
# A file may leave out a last operand that is optional. In the IR it is always there.
_OPERAND_COUNTS = {
    "tfl.fully_connected": 3,
    "tfl.transpose_conv": 4,
    "tfl.conv_3d": 3,
    "tfl.conv_3d_transpose": 4,
}
_UNLISTED = -1


def read_tflite(content: bytes, file: str, keeps_names: bool = False) -> ModuleOp:
    """With `keeps_names`, each op has the name of its first result's tensor as an attribute."""
    try:
        return _ModelReader(content, file, keeps_names).module()
    except IllTyped as error:
        raise InputError(Diagnostic(f"cannot read this as a .tflite file: {error}", Location(file))) from None


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except IllTyped as error:
        raise IllTyped(f"{subject} {error}") from None


class _ModelReader:
    def __init__(self, content: bytes, file: str, keeps_names: bool) -> None:
        self.content, self.file, self.keeps_names = content, file, keeps_names
        self.model = unpack_model(content)
        self._subgraphs = self.model.subgraphs or []
        if not self._subgraphs:
            raise IllTyped("it has no subgraph")
        self.states_ranks = any(x.hasRank for subgraph in self._subgraphs for x in subgraph.tensors or ())
        self._buffers: dict[int, bytes] = {0: b""}
        self._taken: set[str] = set()
        self._callees: dict[int, str] = {}
        self._pending: list[int] = []

    def module(self) -> ModuleOp:
        functions = [self._entry_point(*entry) for entry in self._entries()]
        with _about("its metadata"):
            entries = ((text_of(entry.name), entry.buffer) for entry in self.model.metadata or ())
            metadata = {name: self.buffer(index) for name, index in entries if name not in _STALE_METADATA}
        restore_interfaces(functions, metadata.pop(INTERFACES, b"{}"))
        for index in self._pending:  # It grows as calls are met.
            functions.append(_SubgraphReader(self, self._subgraphs[index], self._callees[index]).function())
        module = ModuleOp([*functions], self._attributes(metadata))
        module.location = NameLoc(StringAttr(self.file), NoneAttr())
        type_the_handles(module)
        return module

    def _entries(self) -> list[tuple[str, int, Any]]:
        """Each signature with its function's name and position. Subgraph 0 stays first, even with none."""
        entries = list(enumerate(self.model.signatureDefs or ()))
        keys = [signature.signatureKey for _, signature in entries]
        if len(set(keys)) != len(keys):
            raise IllTyped("two of its signatures have one name")
        if all(signature.subgraphIndex for _, signature in entries):
            key = b"subgraph_0" if b"main" in keys else b"main"
            entries.append((_UNLISTED, schema.SignatureDefT(signatureKey=key)))
        entries.sort(key=lambda entry: entry[1].subgraphIndex)
        return [(self._new_name(entry.signatureKey), position, entry) for position, entry in entries]

    def _entry_point(self, name: str, position: int, signature: Any) -> FuncOp:
        with _about(f"the signature '{name}'"):
            subgraph = item(self._subgraphs, signature.subgraphIndex, "subgraph")
        function = _SubgraphReader(self, subgraph, name).function(signature)
        function.attributes[EXPORTED_NAMES] = ArrayAttr([StringAttr(text_of(signature.signatureKey))])
        function.attributes[records.POSITION] = records.to_attribute(position)
        return function

    def callee(self, index: int) -> str:
        if index not in self._callees:
            self._callees[index] = self._new_name(item(self._subgraphs, index, "subgraph").name)
            self._pending.append(index)
        return self._callees[index]

    def _new_name(self, wanted: bytes | None) -> str:
        name = text_of(wanted) or "subgraph"
        while name in self._taken:
            name = f"{name}_{len(self._taken)}"
        self._taken.add(name)
        return name

    def buffer(self, index: int) -> bytes:
        if index not in self._buffers:
            buffer = item(self.model.buffers, index, "buffer")
            self._buffers[index] = stored_bytes(self.content, buffer.data, buffer.offset, buffer.size)
        return self._buffers[index]

    def _attributes(self, metadata: dict[str, bytes]) -> dict[str, Attribute]:
        attributes: dict[str, Attribute] = {records.DESCRIPTION: StringAttr(text_of(self.model.description))}
        folders = {records.METADATA: metadata, records.APPENDED_FILES: appended_files(self.content)}
        for key, files in folders.items():
            if files:
                attributes[key] = DictionaryAttr({name: tfl.ConstBytes(data) for name, data in files.items()})
        return attributes


class _SubgraphReader:
    def __init__(self, model: _ModelReader, subgraph: Any, name: str) -> None:
        self._model, self._subgraph, self._name = model, subgraph, name
        self._tensors = subgraph.tensors or []
        self._inputs = listed(subgraph.inputs)
        self._values: dict[int, SSAValue] = {}
        self._block = Block()
        # Some tools mark only the inputs' unknown sizes, and leave the stand-in 1 on all that follows.
        resizable = {i for i, tensor in enumerate(self._tensors) if -1 in listed(tensor.shapeSignature)}
        self._ones_may_be_unknown = bool(resizable) and resizable <= set(self._inputs)

    def function(self, signature: Any = None) -> FuncOp:
        with _about(f"an input of '{self._name}'"):
            for index in self._inputs:
                is_ranked = signature is not None and not self._model.states_ranks
                type = declared_type(self._tensor(index), is_ranked).type
                self._values[index] = self._block.insert_arg(type, len(self._block.args))
        for position, operator in enumerate(self._subgraph.operators or ()):
            with _about(f"op {position} of '{self._name}'"):
                self._add_operator(operator, position)
        outputs = listed(self._subgraph.outputs)
        if signature:
            outputs += _unclaimed(signature.outputs, outputs)
        here = self._location("")
        with _about(f"an output of '{self._name}'"):
            returned = ReturnOp(*(self._value(index, here) for index in outputs))
        self._block.add_op(returned)
        types = (self._block.arg_types, returned.operand_types)
        function = FuncOp(self._name, types, Region(self._block), None if signature else "private")
        function.location = returned.location = here
        if signature:
            if _unclaimed(signature.inputs, self._inputs):
                raise IllTyped(
                    f"the signature '{self._name}' takes a tensor that is no input of its subgraph"
                )
            function.arg_attrs = self._port_attributes(self._inputs, signature.inputs)
            function.res_attrs = self._port_attributes(outputs, signature.outputs)
        return function

    def _port_attributes(self, tensors: Sequence[int], maps: Any) -> ArrayAttr[DictionaryAttr] | None:
        """A subgraph and its signature each have their own names and their own order."""
        named: dict[int, list[tuple[int, bytes]]] = {}
        for position, entry in enumerate(maps or ()):
            named.setdefault(entry.tensorIndex, []).append((position, entry.name))
        ports = []
        for index in tensors:
            own = self._tensors[index].name
            position, name = named[index].pop(0) if named.get(index) else (_UNLISTED, own)
            attributes = {
                INDEX_PATH: ArrayAttr([StringAttr(text_of(name))]),
                records.TENSOR_NAME: StringAttr(text_of(own)),
                records.POSITION: records.to_attribute(position),
            }
            ports.append(DictionaryAttr(attributes))
        return ArrayAttr(ports) if ports else None

    def _location(self, detail: str) -> NameLoc:
        return NameLoc(StringAttr(f"{self._model.file}:{self._name}{detail}"), NoneAttr())

    def _tensor(self, index: int) -> Any:
        return item(self._tensors, index, "tensor")

    def _value(self, index: int, location: NameLoc) -> SSAValue:
        if index not in self._values:
            with _about(f"uses tensor {index}, which"):
                self._values[index] = self._add(*self._constant(self._tensor(index)), location)
            self._keep_name(index)
        return self._values[index]

    def _keep_name(self, index: int) -> None:
        if self._model.keeps_names and isinstance(op := self._values[index].owner, Operation):
            op.attributes[records.TENSOR_NAME] = StringAttr(text_of(self._tensors[index].name))

    def _operand(self, index: int, location: NameLoc) -> SSAValue:
        if index == -1:
            return self._add(tfl.NO_VALUE, UnitAttr(), Tensor(ABSENT), location)
        return self._value(index, location)

    def _add(self, row: Row, value: Any, tensor: Tensor, location: NameLoc) -> SSAValue:
        op = create_op(row, (), {"value": value}, [tensor.type], location)
        self._block.add_op(op)
        return op.results[0]

    def _constant(self, tensor: Any) -> tuple[Row, Any, Tensor]:
        if tensor.externalBuffer:
            raise IllTyped("keeps its data in another file; export the model as one file")
        content, shape = self._model.buffer(tensor.buffer), tuple(listed(tensor.shape))
        declared = declared_type(tensor, is_ranked=True)
        if not content and math.prod(shape) and not tensor.isVariable:
            raise IllTyped("has no data and is not computed before")
        if (plain := PLAIN_DTYPES.get(tensor.type)) and plain.is_numeric and content and not tensor.sparsity:
            if len(content) < (needed := math.prod(shape) * plain.numpy.itemsize):
                raise IllTyped(f"needs {needed} bytes and has {len(content)}")
            content = content[:needed]
        if not declared.dtype.is_numeric:
            return tfl.STORED, tfl.ConstBytes(content), declared
        constant = constant_of_bytes(declared.dtype, shape, content)
        return tfl.CONSTANT, constant, constant

    def _result_type(self, index: int) -> Attribute:
        declared = declared_type(self._tensor(index))
        if self._ones_may_be_unknown and declared.shape and declared.dtype.kind != "handle":
            return replace(declared, shape=tuple(Size.fresh() if n == 1 else n for n in declared.shape)).type
        return declared.type

    def _add_operator(self, operator: Any, position: int) -> None:
        code = item(self._model.model.operatorCodes, operator.opcodeIndex, "operator code")
        row, inputs, outputs = row_of(code), listed(operator.inputs), listed(operator.outputs)
        types = list(map(self._result_type, outputs))
        # The converter joins the names of the ops that it has fused with semicolons.
        name = text_of(self._tensors[outputs[0]].name).partition(";")[0] if outputs else ""
        location = self._location(f":op {position}" + (f" ({name})" if name else ""))
        inputs += [-1] * (_OPERAND_COUNTS.get(row.name, 0) - len(inputs))
        operands = [self._operand(index, location) for index in inputs]
        op: Operation
        if row.name != "tfl.custom":
            op = self._builtin(row, operator, operands, types, location)
        elif (custom_code := text_of(code.customCode)).startswith(FLEX_PREFIX):
            op = flex_op(custom_code, self._custom_options(operator), operands, types, location)
        else:
            options = tfl.ConstBytes(self._custom_options(operator))
            attributes = {"custom_code": custom_code, "custom_option": options}
            op = create_op(row, operands, attributes, types, location)
        if op.name.startswith("tfl."):
            op.attributes.update(self._remarks(code, operator))
        self._block.add_op(op)
        self._values.update(zip(outputs, op.results, strict=True))
        for index in outputs[:1]:
            self._keep_name(index)

    def _custom_options(self, operator: Any) -> bytes:
        place = operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize
        return stored_bytes(self._model.content, operator.customOptions, *place)

    def _builtin(
        self, row: Row, operator: Any, operands: list[SSAValue], types: list[Attribute], at: NameLoc
    ) -> TableOp:
        options = options_of(row, operator)
        if row.name == "tfl.reshape" and options.newShape is not None and not _has_shape_operand(operands):
            sizes = listed(options.newShape)
            shape = Tensor.of(np.array([] if sizes == [0] else sizes, np.int32))  # [0] is an old scalar.
            operands = [*operands[:1], self._add(tfl.CONSTANT, shape, shape, at)]
        op = create_op(row, operands, read_options(row, options, self._model.callee), types, at)
        if any(map(_is_stored, (*op.operand_types, *types))):
            keep_verbatim(op)
            given = records.fields_of(options) if options else {}
            op.properties.update({name: value for name, value in given.items() if name in row.hints})
        return op

    def _remarks(self, code: Any, operator: Any) -> Iterator[tuple[str, Attribute]]:
        if code.version > 1:
            yield records.VERSION, records.to_attribute(code.version)
        if intermediates := listed(operator.intermediates):
            types = [declared_type(self._tensor(index)).type for index in intermediates]
            yield records.INTERMEDIATES, ArrayAttr(types)
        if listed(operator.mutatingVariableInputs):
            yield records.MUTATED, records.to_attribute(operator.mutatingVariableInputs)


def _unclaimed(maps: Any, tensors: Sequence[int]) -> list[int]:
    """The tensors that a signature names more often than its subgraph lists them."""
    return list((Counter(entry.tensorIndex for entry in maps or ()) - Counter(tensors)).elements())


def _has_shape_operand(operands: Sequence[SSAValue]) -> bool:
    """Without one, RESHAPE takes the shape from its options."""
    if len(operands) != 2:
        return False
    shape = Tensor.of_type(operands[1].type)
    return shape.dtype is I32 and (shape.shape is None or shape.rank == 1)


def _is_stored(type: Attribute) -> bool:
    return isinstance(getattr(type, "element_type", None), tfl.StoredType)
