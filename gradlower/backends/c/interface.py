"""What a program sees of a model in C: its state, its functions and their header."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp

from gradlower.analysis.variables import variables_of
from gradlower.backends.c.dialect import FAULTS
from gradlower.backends.c.formulas import c_type
from gradlower.backends.c.names import Namespace, identifier, quoted
from gradlower.dialects.dtypes import BOOL, C64, Array, DType
from gradlower.dialects.functions import EXPORTED_NAMES, input_names, output_names, returned, signature_key
from gradlower.dialects.tensor import Tensor


class Slot(NamedTuple):
    """An argument, or a member of the state."""

    key: str  # Its name in the source.
    name: str
    dtype: DType
    shape: tuple[int, ...]
    position: int  # Among the source's inputs, outputs or variables.

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.count * self.dtype.numpy.itemsize

    @property
    def c_type(self) -> str:
        """A complex number is its real and its imaginary part."""
        if self.dtype.kind == "complex":
            return "float" if self.dtype is C64 else "double"
        return "bool" if self.dtype is BOOL else c_type(self.dtype)

    @property
    def length(self) -> int:
        """Of a member. C has no array without elements."""
        return max(self.count, 1) * (2 if self.dtype.kind == "complex" else 1)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}" + f" {quoted(self.key)}" * (self.key != self.name)


class Call(NamedTuple):
    key: str
    name: str
    inputs: list[Slot]
    outputs: list[Slot]


class Interface(NamedTuple):
    prefix: str
    state: list[Slot]  # In the order of the members.
    calls: list[Call]
    frozen: Mapping[str, Array]  # The variables that became constants, and are part of a checkpoint still.

    @staticmethod
    def of(
        stem: str,
        entries: Sequence[FuncOp],
        functions: Sequence[FuncOp],
        frozen: Mapping[str, Array],
        taken: Iterable[str],
    ) -> Interface:
        prefix = identifier(stem, "model")
        names = Namespace([*taken, f"{prefix}_state", f"{prefix}_init"])
        calls = []
        for entry in entries:
            is_signature, own = (
                EXPORTED_NAMES in entry.attributes,
                Namespace(["state", "scratch", f"{prefix}_state"]),
            )
            sides = (
                _slots(zip(keys, (Tensor.of_type(x.type) for x in values), strict=True), own, is_signature)
                for keys, values in ((input_names(entry), entry.args), (output_names(entry), returned(entry)))
            )
            name = names.take(f"{prefix}_{signature_key(entry) if is_signature else 'run'}")
            calls.append(Call(signature_key(entry), name, *sides))
        state = _slots(((key, x.held) for key, x in variables_of(functions).items()), Namespace(), True)
        # No member needs padding, and in a state that is aligned to a cache line, most start on one.
        state.sort(key=lambda slot: -math.gcd(_room(slot), 64))
        return Interface(prefix, state, calls, frozen)

    @property
    def offsets(self) -> Iterator[tuple[Slot, int]]:
        """Where each member lies in the state."""
        offset = 0
        for slot in self.state:
            yield slot, offset
            offset += _room(slot)

    @property
    def state_bytes(self) -> int:
        alignment = max((x.dtype.numpy.alignment for x in self.state), default=1)
        return -(-max(sum(map(_room, self.state)), 1) // alignment) * alignment

    def fault(self, name: str) -> str:
        return f"{self.prefix}_error_{name}".upper()

    def prototype(self, call: Call, prefix: str = "") -> str:
        """`prefix` goes before the names of the tensors."""
        pointers = [f"const {x.c_type} *{prefix}{x.name}" for x in call.inputs]
        pointers += [f"{x.c_type} *{prefix}{x.name}" for x in call.outputs]
        return f"int {call.name}({', '.join([f'{self.prefix}_state *state', 'void *scratch', *pointers])})"

    def header(self, scratch_bytes: int) -> list[str]:
        name, macro = self.prefix, self.prefix.upper()
        members = [f"    {x.c_type} {x.name}[{x.length}]; /* {x} */" for x in self.state]
        lines = [
            f"#ifndef GRADLOWER_{macro}_H",
            f"#define GRADLOWER_{macro}_H",
            "#include <stdbool.h>",
            "#include <stdint.h>",
            "",
            "/* Each call needs one block of this size, aligned to 64. Nothing in it outlives the call. */",
            f"#define {macro}_SCRATCH_BYTES {max(scratch_bytes, 64)}",
            "",
            "/* A call returns 0, or one of these. It has then changed neither state nor outputs. */",
            *(f"#define {self.fault(x)} {code} /* {FAULTS[x]} */" for code, x in enumerate(FAULTS, 1)),
            "",
            "/* Every variable, dense and row-major. There are no pointers, so a copy is a checkpoint. */",
            f"typedef struct {name}_state {{",
            *(members or ["    char unused;"]),
            f"}} {name}_state;",
            "",
            *(["#ifdef __cplusplus", 'extern "C" {', "#endif"]),
            "",
            "/* Gives the variables their initial values. */",
            f"void {name}_init({name}_state *state);",
        ]
        for call in self.calls:
            slots = [
                f" * {side} {x.name}: {x}"
                for side, own in (("in ", call.inputs), ("out", call.outputs))
                for x in own
            ]
            lines += ["", f"/* {quoted(call.key)}", *slots, " */", f"{self.prototype(call)};"]
        return [*lines, "", "#ifdef __cplusplus", "}", "#endif", "#endif"]


def _room(slot: Slot) -> int:
    return max(slot.bytes, slot.dtype.numpy.itemsize)


def _slots(tensors: Iterable[tuple[str, Tensor]], names: Namespace, by_name: bool) -> list[Slot]:
    listed = sorted(enumerate(tensors), key=lambda item: item[1][0] if by_name else "")
    return [Slot(key, names.take(key), x.dtype, tuple(map(int, x.dims)), at) for at, (key, x) in listed]
