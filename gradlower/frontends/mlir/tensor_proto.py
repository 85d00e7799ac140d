"""`#tf_type<tensor_proto : "0x...">`: a constant as the text of TensorFlow's TensorProto, in hexadecimal."""

from __future__ import annotations

import re
from typing import Any

from xdsl.ir import Attribute

from gradlower.dialects.attributes import OpaqueElements, encode_dense
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.tensor import Tensor, constant_of_bytes

TENSOR_PROTO = re.compile(r'#tf(?:_type)?<\s*tensor_proto\s*:\s*"0x([0-9A-Fa-f]*)"\s*>')
_CONTENT = re.compile(rb'\btensor_content:\s*"((?:[^"\\]|\\.)*)"')


class _Unread(OpaqueElements):
    def print_builtin(self, printer: Any) -> None:
        printer.print_string(f'#tf_type<tensor_proto : "0x{self.data}"> : ')
        printer.print_attribute(self.type)


def tensor_proto_attribute(digits: str, type: Attribute) -> Attribute:
    """Numbers become a dense literal. Anything else, such as an empty list, is carried as text."""
    if not (declared := Tensor.of_type(type)).dtype.is_numeric:
        return _Unread(digits, type)
    if not declared.is_static or not (found := _CONTENT.search(bytes.fromhex(digits))):
        raise IllTyped(
            "a tensor_proto of numbers needs a static shape and a tensor_content; write dense<...>"
        )
    content = found[1].decode("unicode_escape").encode("latin-1")
    return encode_dense(constant_of_bytes(declared.dtype, tuple(map(int, declared.dims)), content))
