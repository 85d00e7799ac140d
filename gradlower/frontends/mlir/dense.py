"""The text inside `dense<...>`. xDSL's own loses the sign of zero and cannot hold strings."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from gradlower.dialects.dtypes import BOOL, C64, F32, F64, Array, DType
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import rounded
from gradlower.dialects.tensor import Tensor, constant_of_bytes

MAX_SPLAT_BYTES = 1 << 29  # For all the constants of a file that are written as one element.
_MAX_LISTED_ELEMENTS = 100
_ELEMENT = re.compile(r"\([^()]*\)|[^\s,\[\]]+")


def parse_dense(text: str, dtype: DType, shape: tuple[int, ...], room: int = MAX_SPLAT_BYTES) -> Tensor:
    """`room` is how many bytes a splat may still fill."""
    count, text = math.prod(shape), text.strip()
    if text.startswith('"0x'):
        content = bytes.fromhex(text[3:-1])
        if dtype is BOOL and len(content) == (count + 7) // 8 < count:  # MLIR packs booleans into bits.
            content = np.unpackbits(
                np.frombuffer(content, np.uint8), count=count, bitorder="little"
            ).tobytes()
    else:
        if text.startswith("[") and "".join(_ELEMENT.sub("0", text).split()) != _skeleton(shape, len(text)):
            raise IllTyped(f"the elements do not have the shape {list(shape)}")
        elements = _ELEMENT.findall(text)
        if not text.startswith("[") and len(elements) > 1:
            raise IllTyped("expected one element, or a list in brackets")
        content = _numbers(elements, dtype).tobytes()
    if len(content) == dtype.numpy.itemsize and count != 1:
        if len(content) * count > room:
            raise IllTyped(
                f"constants written as one element may fill {MAX_SPLAT_BYTES >> 20} MB in all; use tf.Fill"
            )
        content *= count
    return constant_of_bytes(dtype, shape, content)


def _skeleton(shape: tuple[int, ...], longest: int) -> str:
    text = "0"
    for size in reversed(shape):
        if len(text) * size > longest:
            return ""
        text = f"[{','.join([text] * size)}]"
    return text


def _numbers(elements: list[str], dtype: DType) -> Array:
    if dtype.kind == "complex":
        parts = [part.strip() for element in elements for part in element.strip("()").split(",")]
        return _numbers(parts, F32 if dtype is C64 else F64)
    if dtype is BOOL:
        return np.array([x == "true" if x in ("true", "false") else int(x) for x in elements], bool)
    bits = np.dtype(f"u{dtype.numpy.itemsize}")
    if dtype.kind == "int":
        numbers, span = [int(x, 16 if "0x" in x else 10) for x in elements], 1 << 8 * bits.itemsize
        if any(not -span // 2 <= number < span for number in numbers):
            raise IllTyped(f"an element does not fit in {dtype}")
        return np.array([number % span for number in numbers], bits)
    array = rounded(np.array([0.0 if x.startswith("0x") else float(x) for x in elements]), dtype)
    for index in (i for i, x in enumerate(elements) if x.startswith("0x")):  # The bits of inf and NaN.
        array.view(bits)[index] = int(elements[index], 16)
    return array


def dense_text(constant: Tensor) -> str:
    array = constant.array
    content = array.tobytes()
    if not content:
        return ""
    if content == content[: array.itemsize] * array.size:
        return _element_text(array.flat[0], constant.dtype)
    if array.size > _MAX_LISTED_ELEMENTS and constant.dtype is not BOOL:
        return f'"0x{content.hex().upper()}"'
    return _nested_text(array, constant.dtype)


def _nested_text(array: Array, dtype: DType) -> str:
    return (
        f"[{', '.join(_nested_text(part, dtype) for part in array)}]"
        if array.ndim
        else _element_text(array, dtype)
    )


def _element_text(number: Any, dtype: DType) -> str:
    if dtype.kind == "complex":
        part = F32 if dtype is C64 else F64
        return f"({_element_text(number.real, part)},{_element_text(number.imag, part)})"
    if dtype.kind != "float":
        return str(number).lower()
    if not math.isfinite(number):
        return f"0x{np.asarray(number).tobytes()[::-1].hex().upper()}"
    texts = (f"{float(number):.{digits}e}" for digits in range(6, 17))
    return next(text for text in texts if rounded(np.asarray(float(text)), dtype) == number)
