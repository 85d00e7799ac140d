"""How C spells element types, numbers, and what each map computes. prelude.h has the functions named here."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gradlower.dialects.dtypes import BF16, BOOL, F16, F32, F64, U32, U64, Array, DType

_ANGULAR = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
_LIBM = ("floor", "ceil", "sqrt", "exp", "expm1", "log", "log1p", "erf", "erfc", *_ANGULAR)
# {T} is the element type, {U} an unsigned one in which it wraps round, and {f} the suffix of `sinf`.
_ANY = {
    "copy": "{0}",
    "check": "{0}",
    "select": "{0} ? {1} : {2}",
    **{"equal": "{0} == {1}", "not_equal": "{0} != {1}", "less": "{0} < {1}", "less_equal": "{0} <= {1}"},
    **{"greater": "{0} > {1}", "greater_equal": "{0} >= {1}"},
    **{"max": "{0} < {1} ? {1} : {0}", "min": "{1} < {0} ? {1} : {0}"},
    **{"logical_not": "!{0}", "logical_and": "{0} & {1}", "logical_or": "{0} | {1}"},
}
_FLOAT = {
    **_ANY,
    **{name: f"{name}{{f}}({{0}})" for name in _LIBM},
    **{"neg": "-({0})", "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "div": "{0} / {1}"},
    **{
        "abs": "fabs{f}({0})",
        "round": "rint{f}({0})",
        "pow": "pow{f}({0}, {1})",
        "atan2": "atan2{f}({0}, {1})",
    },
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
    "rsqrt": "1 / sqrt({0})",
    "sigmoid": "1 / (1 + exp(-({0})))",
    "max": "max_f{bits}({0}, {1})",
    "min": "min_f{bits}({0}, {1})",
    "floor_div": "floor{f}({0} / {1})",
    "floor_mod": "({T})floor_mod_f64({0}, {1})",
}
# A call of the C library would keep the loop from being vectorised.
_F32 = {
    **_FLOAT,
    **{name: f"{name}_f32({{0}})" for name in ("exp", "log", "tanh", "sqrt", "rsqrt", "sigmoid")},
}
_UNSIGNED = {
    **_ANY,
    **{
        name: f"({{T}})(({{U}}){{0}} {x} ({{U}}){{1}})"
        for name, x in (("add", "+"), ("sub", "-"), ("mul", "*"))
    },
    **{"bit_and": "{0} & {1}", "bit_or": "{0} | {1}", "bit_xor": "{0} ^ {1}", "invert": "({T})~{0}"},
    **{"neg": "({T})(0 - ({U}){0})", "abs": "{0}", "sign": "{0} != 0", "round": "{0}"},
    "pow": "({T})power_u64({0}, {1})",
    "shift_left": "({T})(({U}){0} << ({1} < {bits} ? {1} : {bits} - 1))",
    "shift_right": "{0} >> ({1} < {bits} ? {1} : {bits} - 1)",
    # A check has reported the zero by the time that anyone reads the result.
    **{"div": "{1} ? {0} / {1} : 0", "floor_div": "{1} ? {0} / {1} : 0", "floor_mod": "{1} ? {0} % {1} : 0"},
}
_SIGNED = {
    **_UNSIGNED,
    **{"abs": "{0} < 0 ? ({T})(0 - ({U}){0}) : {0}", "sign": "({0} > 0) - ({0} < 0)"},
    "shift_left": "({T})(({U}){0} << ({1} < 0 ? 0 : {1} < {bits} ? {1} : {bits} - 1))",
    "shift_right": "{0} >> ({1} < 0 ? 0 : {1} < {bits} ? {1} : {bits} - 1)",
    **{name: f"({{T}}){name}_i{{width}}({{0}}, {{1}})" for name in ("div", "floor_div", "floor_mod")},
}


def c_type(dtype: DType) -> str:
    """In memory. Compilers vectorise bytes better than `bool`, and a 16-bit float is only its bits."""
    if dtype.kind in ("int", "complex"):
        return f"{dtype.numpy_name}_t" if dtype.kind == "int" else f"complex_{dtype.name}"
    return {F32: "float", F64: "double", F16: "uint16_t", BF16: "uint16_t", BOOL: "uint8_t"}[dtype]


def value_type(dtype: DType) -> str:
    """In a register."""
    return "bool" if dtype is BOOL else c_type(dtype)


def formula(function: str, dtype: DType, operands: Sequence[str]) -> str:
    """A map on operands of this type, which are names or, for floats, also numbers."""
    kind, bits = dtype.numpy.kind, 8 * dtype.numpy.itemsize
    table = _F32 if dtype is F32 else {"f": _FLOAT, "i": _SIGNED, "u": _UNSIGNED}.get(kind, _ANY)
    width = max(bits, 32)
    return table[function].format(
        *operands, T=c_type(dtype), U=f"uint{width}_t", f="f" * (dtype is F32), bits=bits, width=width
    )


def cast(source: DType, target: DType, operand: str) -> str:
    if F16 in (source, target) or BF16 in (source, target):
        return operand if source is target else f"{target.name}_of_{source.name}({operand})"
    if target is BOOL:
        return f"{operand} != 0"
    if source is BOOL and target.kind == "float":
        return f"{operand} ? ({c_type(target)})1 : 0"
    if source.kind == "float" and target.kind == "int":
        # C leaves a float that does not fit undefined. These give what TensorFlow does on x86.
        wide = "u64" if target is U64 else "i64" if target is U32 or target.numpy.itemsize == 8 else "i32"
        return f"({c_type(target)}){wide}_of_{source.name if wide == 'i32' else 'f64'}({operand})"
    return f"({c_type(target)}){operand}"


def literals(array: Array, dtype: DType) -> list[str]:
    flat = array.ravel()
    if dtype.kind == "complex":
        part = F32 if flat.itemsize == 8 else F64
        return [
            f"{{{a}, {b}}}" for a, b in zip(literals(flat.real, part), literals(flat.imag, part), strict=True)
        ]
    if dtype in (F32, F64):
        # NumPy prints the fewest digits that read back as the same number.
        spelt = [text + "f" * (dtype is F32) for text in flat.astype(str).tolist()]
        for at in np.flatnonzero(~np.isfinite(flat)):
            spelt[at] = "NAN" if math.isnan(flat[at]) else "INFINITY" if flat[at] > 0 else "-INFINITY"
        return spelt
    numbers = (flat.view(np.uint16) if dtype.kind == "float" else flat).tolist()
    return ["INT64_MIN" if x == -(1 << 63) else f"{x:d}" + "u" * (x >= 1 << 63) for x in numbers]
