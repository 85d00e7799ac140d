"""Running a compiled file on the real TFLite Micro."""

import re

import numpy as np
import oldest
import pytest
from ai_edge_litert import schema_py_generated as schema

runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime", reason="no wheel for this platform")


def interpreter(content, arena_size=4 << 20):
    if oldest.PYTHON:
        return oldest.Remote().micro(content, arena_size)
    return runtime.Interpreter.from_bytes(content, arena_size=arena_size)


def run(content, inputs, arena_size=4 << 20):
    micro = interpreter(content, arena_size)
    for index, array in enumerate(inputs):
        micro.set_input(array, index)
    micro.invoke()
    count = schema.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
    return [micro.get_output(index) for index in range(count)]


def measured_arena(micro, capfd):
    capfd.readouterr()
    micro.print_allocations()
    return int(re.search(r"allocation total (\d+)", capfd.readouterr().err)[1])


class Device:
    """Does what a firmware does: it knows the model from its header alone."""

    def __init__(self, content, header):
        self.constants = {name: int(n) for name, n in re.findall(r"#define MODEL_(\w+) (\d+)", header)}
        self.micro = interpreter(content, self.constants["ARENA_BYTES"])

    def _positions(self, prefix):
        named = self.constants.items()
        return {name.removeprefix(prefix).lower(): n for name, n in named if name.startswith(prefix)}

    def __call__(self, key, **inputs):
        self.micro.set_input(np.int32([self.constants[f"MODE_{key.upper()}"]]), 0)
        for name, index in self._positions(f"{key.upper()}_IN_").items():
            self.micro.set_input(inputs[name], index)
        self.micro.invoke()
        outputs = self._positions(f"{key.upper()}_OUT_")
        return {name: self.micro.get_output(index) for name, index in outputs.items()}
