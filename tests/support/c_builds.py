"""Running generated C in a process of its own, under the address and undefined-behaviour sanitizers."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from runtimes import assert_close
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr

import gradlower
from gradlower.backends.c.description import described_in
from gradlower.dialects.functions import EXPORTED_NAMES, entry_point

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITIZED = [
    "-O1",
    "-march=native",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
]

# Each buffer has its exact size, and whatever a call should not read holds NaN bits.
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"

static void *dirty(size_t bytes) {
    void *memory = NULL;
    return posix_memalign(&memory, 64, bytes) ? NULL : memset(memory, 0xFF, bytes);
}

static void *given(size_t bytes) {
    void *memory = dirty(bytes);
    return fread(memory, 1, bytes, stdin) == bytes ? memory : NULL;
}

int main(void) {
    model_state *state = dirty(sizeof *state);
    void *scratch = dirty(MODEL_SCRATCH_BYTES);
    model_init(state);
    CALLS
    free(state), free(scratch);
    return 0;
}
"""


def _statement(call):
    slots = [*call.inputs, *call.outputs]
    buffers = [f"given({x.bytes})" for x in call.inputs] + [f"dirty({x.bytes})" for x in call.outputs]
    arguments = "".join(f", buffers[{at}]" for at in range(len(slots)))
    writes = (f"fwrite(buffers[{at}], 1, {x.bytes}, stdout);" for at, x in enumerate(slots))
    return (
        f"{{ void *buffers[] = {{{', '.join([*buffers, 'NULL'])}}};"
        f"putchar({call.name}(state, scratch{arguments})); {''.join(list(writes)[len(call.inputs) :])}"
        f"for (int i = 0; i < {len(slots)}; i++) free(buffers[i]);"
        "memset(scratch, 0xFF, MODEL_SCRATCH_BYTES); }\n"
    )


def run(program, calls, compiler=("gcc", *SANITIZED), launcher=(), **options):
    """Each call is a signature, or None for the only one, and its inputs in the source's order.

    Gives each call's outputs in that order too, or else the code that it returns.
    """
    with tempfile.TemporaryDirectory() as folder:
        source = gradlower.compile(program, Path(folder, "model.c"), target="c", **options)
        known = {call.key: call for call in described_in(source.decode()).calls}
        made = [known[key] if key else next(iter(known.values())) for key, _ in calls]
        Path(folder, "driver.c").write_text(DRIVER.replace("CALLS", "".join(map(_statement, made))))
        arrays = (
            inputs[x.position] for call, (_, inputs) in zip(made, calls, strict=True) for x in call.inputs
        )
        for command in (
            [*compiler, *STRICT, "-c", "model.c"],
            [*compiler, "-O0", "driver.c", "model.o", "-lm", "-o", "driver"],
            [*launcher, "./driver"],
        ):
            given = b"".join(np.asarray(x).tobytes() for x in arrays) if "./driver" in command else b""
            done = subprocess.run(command, cwd=folder, input=given, capture_output=True)
            assert done.returncode == 0, done.stderr.decode(errors="replace")[:3000]
    results, at = [], 0
    for call in made:
        code, at, outputs = done.stdout[at], at + 1, {}
        for slot in call.outputs:
            outputs[slot.position] = np.frombuffer(done.stdout, slot.dtype.numpy, slot.count, at).reshape(
                slot.shape
            )
            at += slot.bytes
        results.append(code or [outputs[position] for position in sorted(outputs)])
    return results


def run_each(cases, **options):
    """Builds programs of one function each as one file, which is far quicker, and calls each."""
    functions = []
    for index, (program, _) in enumerate(cases):
        (function := entry_point(gradlower.load(program))).detach()
        function.sym_name = StringAttr(f"case{index}")
        function.attributes[EXPORTED_NAMES] = ArrayAttr([function.sym_name])
        functions.append(function)
    return run(
        ModuleOp(functions), [(f"case{at}", inputs) for at, (_, inputs) in enumerate(cases)], **options
    )


def assert_like_tensorflow(cases, steps=1, each=False, **options):
    """`cases` maps names to a Python function and its inputs. Each is called `steps` times, in turn."""
    traced = {
        name: tf.function(function, autograph=False).get_concrete_function(
            *(tf.TensorSpec(np.shape(x), x.dtype, f"x{at}") for at, x in enumerate(inputs))
        )
        for name, (function, *inputs) in cases.items()
    }
    calls = [(name, inputs) for name, (_, *inputs) in cases.items()] * steps
    for (name, inputs), got in zip(calls, run(traced, calls, **options), strict=True):
        assert not isinstance(got, int), f"{name} returns {got}"
        assert_close(got, tf.nest.flatten(traced[name](*map(tf.constant, inputs))), name, each)
