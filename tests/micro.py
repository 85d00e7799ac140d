"""Running a compiled file on the real TFLite Micro."""

import pytest

runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime", reason="no wheel for this platform")


def interpreter(content, arena_size=4 << 20):
    return runtime.Interpreter.from_bytes(content, arena_size=arena_size)


def invoke(micro, inputs, output_count):
    for index, array in enumerate(inputs):
        micro.set_input(array, index)
    micro.invoke()
    return [micro.get_output(index) for index in range(output_count)]
