"""The part of TensorFlow's NodeDef message that Flex ops use, declared to protobuf without TensorFlow."""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from gradlower.dialects.dtypes import DTYPES

# TensorFlow's DataType enum.
DATA_TYPES = {
    number: DTYPES[name]
    for name, number in {
        **{"f32": 1, "f64": 2, "i32": 3, "u8": 4, "i16": 5, "i8": 6, "string": 7, "c64": 8, "i64": 9},
        **{"bool": 10, "bf16": 14, "u16": 17, "c128": 18, "f16": 19, "resource": 20, "variant": 21},
        **{"u32": 22, "u64": 23},
    }.items()
}

# Each field is "number type name". A star marks a repeated one.
_MESSAGES = {
    "NodeDef": "2 string op, 5 *NodeDef.AttrEntry attr",
    "NodeDef.AttrEntry": "1 string key, 2 AttrValue value",
    "AttrValue": "1 ListValue list, 2 bytes s, 3 int64 i, 4 float f, 5 bool b, 6 int32 type, 7 Shape shape, "
    "8 Tensor tensor, 10 Function func",
    "ListValue": "2 *bytes s, 3 *int64 i, 4 *float f, 5 *bool b, 6 *int32 type, 7 *Shape shape, "
    "8 *Tensor tensor, 9 *Function func",
    "Function": "1 string name",
    "Shape": "2 *Dim dim, 3 bool unknown_rank",
    "Dim": "1 int64 size",
    "Tensor": "1 int32 dtype, 2 Shape tensor_shape, 4 bytes tensor_content, 5 *float float_val, "
    "6 *double double_val, 7 *int32 int_val, 8 *bytes string_val, 9 *float scomplex_val, "
    "10 *int64 int64_val, 11 *bool bool_val, 12 *double dcomplex_val, 13 *int32 half_val, "
    "16 *uint32 uint32_val, 17 *uint64 uint64_val",
}


@cache
def node_def_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="node_def.proto", syntax="proto3")
    messages: dict[str, Any] = {}
    for path, fields in _MESSAGES.items():
        outer, _, name = path.rpartition(".")
        siblings = messages[outer].nested_type if outer else file.message_type
        message = messages[path] = siblings.add(name=name)
        for number, type, field_name in map(str.split, fields.split(",")):
            _add_field(message, int(number), type, field_name)
    messages["NodeDef.AttrEntry"].options.map_entry = True
    messages["AttrValue"].oneof_decl.add(name="value")
    for field in messages["AttrValue"].field:
        field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()  # TensorFlow's own messages may be in the default one.
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("NodeDef"))


def _add_field(message: Any, number: int, type: str, name: str) -> None:
    label = "LABEL_REPEATED" if "*" in type else "LABEL_OPTIONAL"
    field = message.field.add(name=name, number=number, label=label)
    if (type := type.lstrip("*")) in _MESSAGES:
        field.type, field.type_name = field.TYPE_MESSAGE, f".{type}"
    else:
        field.type = getattr(field, f"TYPE_{type.upper()}")
