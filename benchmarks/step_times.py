"""Times one model's steps: `python step_times.py NAME FOLDER THREADS` prints milliseconds as JSON.

TensorFlow's thread count is fixed for a process, so each count gets a process of its own.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from models import CASES, Trainer
from timing import median_milliseconds

CHECKED_STEPS = 3


def litert_step(path, signature, inputs, threads):
    interpreter = Interpreter(model_path=str(path), num_threads=threads)
    return partial(interpreter.get_signature_runner(signature), **inputs)


def tensorflow_step(case, jit_compile):
    train = Trainer(case, jit_compile=jit_compile).train
    x, y = map(tf.constant, case.data().values())
    return lambda: {"loss": train(x, y)["loss"].numpy()}


def main(name, folder, threads):
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    case, data = CASES[name], CASES[name].data()
    steps = {"tensorflow": tensorflow_step(case, False), "xla": tensorflow_step(case, True)}
    for source in ("tflite", "saved", "any_batch"):
        steps[source] = litert_step(folder / f"from_{source}.tflite", "train", data, threads)
    losses = {key: [step()["loss"] for _ in range(CHECKED_STEPS)] for key, step in steps.items()}
    for key, found in losses.items():
        np.testing.assert_allclose(found, losses["tensorflow"], rtol=1e-3, err_msg=f"{name}: {key}")
    steps["infer"] = litert_step(folder / "from_tflite.tflite", "infer", {"x": data["x"]}, threads)
    if case.infers_without_flex:
        steps["source_infer"] = litert_step(folder / "source.tflite", "infer", {"x": data["x"]}, threads)
    print(json.dumps(median_milliseconds(steps)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
