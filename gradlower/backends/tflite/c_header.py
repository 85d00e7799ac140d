"""A compiled file as a header for firmware: its bytes, the ops to register, and where its tensors are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from xdsl.dialects.func import FuncOp

from gradlower.backends.tflite.arena import operators_of, variable_sizes
from gradlower.backends.tflite.modes import Mode
from gradlower.dialects.state import distinct

_BYTES_PER_LINE = 16
# Where MicroMutableOpResolver's method is not the builtin's name in camel case.
_METHODS = {"tfl.batch_matmul": "BatchMatMul", "tfl.cumsum": "CumSum", "tfl.padv2": "PadV2"}


def c_header(
    stem: str, content: bytes, functions: Sequence[FuncOp], modes: Sequence[Mode], arena: int
) -> str:
    """Every name in it starts with `stem`, so that a firmware can hold several models."""
    name = _identifier(stem).lower()
    name = name if name[:1].isalpha() else f"model_{name}".rstrip("_")
    methods = sorted({_method(op.name) for function in functions for op in operators_of(function)})
    constants = [
        ("arena_bytes", arena),
        ("op_count", len(methods)),
        ("variable_count", len(variable_sizes(functions))),
        *_positions(modes),
    ]
    labels = distinct([_identifier(f"{name}_{label}").upper() for label, _ in constants])
    rows = (content[at : at + _BYTES_PER_LINE] for at in range(0, len(content), _BYTES_PER_LINE))
    lines = [
        "/* Written by `gradlower compile --header`. Include it in one source file. */",
        "#pragma once",
        "#include <stdalign.h>",
        "",
        *(f"#define {label} {number}" for label, (_, number) in zip(labels, constants, strict=True)),
        "",
        "#ifdef __cplusplus",
        f"/* For a tflite::MicroMutableOpResolver<{name.upper()}_OP_COUNT>. False if it refuses one. */",
        f"template <typename Resolver> bool {name}_register_ops(Resolver& resolver) {{",
        *(f"  if (resolver.Add{method}() != 0) return false;" for method in methods),
        "  return true;",
        "}",
        "#endif",
        "",
        f"alignas(16) static const unsigned char {name}_data[{len(content)}] = {{",
        *(f"  0x{row.hex(',').replace(',', ', 0x')}," for row in rows),
        "};",
    ]
    return "\n".join(lines) + "\n"


def _positions(modes: Sequence[Mode]) -> Iterator[tuple[str, int]]:
    for number, mode in enumerate(modes):
        prefix = f"{mode.key}_" if len(modes) > 1 else ""
        if prefix:
            yield f"mode_{mode.key}", number
        yield from ((f"{prefix}in_{name}", index) for name, index in mode.inputs.items())
        yield from ((f"{prefix}out_{name}", index) for name, index in mode.outputs.items())


def _method(op: str) -> str:
    return _METHODS.get(op, op.removeprefix("tfl.").title().replace("_", ""))


def _identifier(text: str) -> str:
    """Old compilers take only ASCII, so any other letter is spelt as its code point."""
    spelt = re.sub(r"[^\W\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", text)
    return re.sub(r"[^A-Za-z0-9]+", "_", spelt).strip("_")
