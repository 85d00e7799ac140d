"""Running a compiled file on the real TFLite Micro."""

import re

import numpy as np
import oldest
import pytest
from ai_edge_litert import schema_py_generated as schema

from gradlower.backends.tflite import runner

pytest.importorskip("tflite_micro.python.tflite_micro.runtime", reason="no wheel for this platform")


def interpreter(content, arena_size=4 << 20):
    return (oldest.Remote() if oldest.PYTHON else runner).micro(content, arena_size)


def run(content, inputs, arena_size=4 << 20):
    count = schema.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
    return runner.invoke_micro(interpreter(content, arena_size), dict(enumerate(inputs)), range(count))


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
        given = {index: inputs[name] for name, index in self._positions(f"{key.upper()}_IN_").items()}
        mode = np.int32([self.constants[f"MODE_{key.upper()}"]])
        outputs = self._positions(f"{key.upper()}_OUT_")
        results = runner.invoke_micro(self.micro, {0: mode} | given, list(outputs.values()))
        return dict(zip(outputs, results, strict=True))
