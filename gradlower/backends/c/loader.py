"""Builds a C file that gradlower wrote with `$CC`, and calls it."""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from xdsl.dialects.func import FuncOp

from gradlower.backends.c.description import described_in
from gradlower.backends.c.dialect import FAULTS
from gradlower.backends.c.interface import Slot
from gradlower.backends.c.scratch import ALIGNMENT
from gradlower.backends.loaded import Signature, TensorSpec
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import signature_key
from gradlower.errors import Diagnostic, InputError, Location, Source, note, read_bytes

FLAGS = "-O3 -march=native"
_SCRATCH_BYTES = re.compile(r"^#define \w+_SCRATCH_BYTES (\d+)$", re.MULTILINE)


def load(path: Path) -> CModel:
    return CModel(Source.decode(read_bytes(path), str(path)).text, str(path))


class CModel:
    """The text of a C file, built and loaded, with a state of its own."""

    def __init__(self, text: str, name: str, flags: str | None = None) -> None:
        interface, scratch = described_in(text), _SCRATCH_BYTES.search(text)
        if interface is None or scratch is None:
            message = "this is no file of `gradlower compile --target c`, or its last comment is damaged"
            raise InputError(Diagnostic(message, Location(name)))
        self.calls = {call.key: call for call in interface.calls}
        names = [f"{interface.prefix}_init", *(call.name for call in interface.calls)]
        self._functions = _built(
            text, name, os.environ.get("CFLAGS", FLAGS) if flags is None else flags, names
        )
        self._frozen = interface.frozen
        self._state, self._scratch = _aligned(interface.state_bytes), _aligned(int(scratch[1]))
        self._members = {
            slot.key: self._state[offset : offset + slot.bytes].view(slot.dtype.numpy).reshape(slot.shape)
            for slot, offset in interface.offsets
        }
        self._functions[names[0]](self._state.ctypes.data_as(ctypes.c_void_p))
        self.signatures = {x.key: Signature(_specs(x.inputs), _specs(x.outputs)) for x in interface.calls}
        self._weights = dict(sorted({**self._members, **self._frozen}.items()))
        self.weights = {key: TensorSpec(x.shape, x.dtype) for key, x in self._weights.items()}

    def call(self, signature: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self.bound(signature, inputs)()

    def bound(self, signature: str, inputs: Mapping[str, Array]) -> Callable[[], dict[str, Array]]:
        """A call that can be repeated at little cost. Each time, it fills the same output arrays."""
        call = self.calls[signature]
        outputs = {slot.key: np.empty(slot.shape, slot.dtype.numpy) for slot in call.outputs}
        arrays = [self._state, self._scratch, *(inputs[slot.key] for slot in call.inputs), *outputs.values()]
        function, pointers = self._functions[call.name], [x.ctypes.data_as(ctypes.c_void_p) for x in arrays]

        def run() -> dict[str, Array]:
            if code := function(*pointers):
                raise InputError(
                    f"'{signature}' fails, and changes nothing: {list(FAULTS.values())[code - 1]}"
                )
            return outputs

        return run

    def get_weights(self) -> dict[str, Array]:
        return {key: x.copy() for key, x in self._weights.items()}

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        for key, value in self._frozen.items():
            if weights[key].tobytes() != value.tobytes():
                raise InputError(
                    f"the weight '{key}' is a constant of this file, with another value; "
                    "compile with --weights-io, which makes every weight a member of the state"
                )
        for key, member in self._members.items():
            member[...] = weights[key]


class ByPosition:
    """A model as `--verify` calls it."""

    def __init__(self, model: CModel) -> None:
        self._model = model

    def call(self, entry: FuncOp, inputs: Sequence[Array]) -> list[Array]:
        call = self._model.calls[signature_key(entry)]
        named = {x.key: np.require(inputs[x.position], requirements=["C", "A"]) for x in call.inputs}
        outputs = self._model.call(call.key, named)
        return [outputs[x.key] for x in sorted(call.outputs, key=lambda slot: slot.position)]

    @property
    def variables(self) -> Mapping[str, Array]:
        return self._model.get_weights()


def _specs(slots: Sequence[Slot]) -> dict[str, TensorSpec]:
    return {slot.key: TensorSpec(slot.shape, slot.dtype.numpy) for slot in slots}


def _aligned(size: int) -> Array:
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def _built(text: str, name: str, flags: str, functions: Sequence[str]) -> dict[str, Callable[..., int]]:
    compiler = f"{os.environ.get('CC') or 'cc'} {flags}"
    advice = note(f"CC names a C compiler for this machine, and CFLAGS its flags ({FLAGS} if unset)")
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "model.c"), Path(folder, "model.so")
        source.write_text(text, "utf-8")
        try:
            command = [*shlex.split(compiler), "-shared", "-fPIC", source.name, "-o", library.name, "-lm"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True, errors="replace")
            loaded = ctypes.CDLL(str(library))
            return {function: loaded[function] for function in functions}
        except (AttributeError, OSError, ValueError) as error:
            cause = str(error)
        except subprocess.CalledProcessError as error:
            cause = next(
                (x for x in error.stderr.splitlines() if "error" in x), f"it exits with {error.returncode}"
            )
    message = f"cannot build with '{compiler.strip()}': {cause}"
    raise InputError(Diagnostic(message, Location(name), (advice,)))
