"""Times one model's steps: `python step_times.py NAME FOLDER THREADS` prints milliseconds and ratios as JSON.

TensorFlow's thread count is fixed for a process, so each count gets a process of its own.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from models import CASES, Trainer
from timing import median_milliseconds, paired_ratio

from gradlower.backends.tflite.runner import bound_signature, litert

CHECKED_STEPS = 3
SOURCES = ("tflite", "saved", "any_tflite", "any_saved")  # `any` is an unknown batch size.


def litert_step(path, signature, inputs, threads):
    return bound_signature(litert(path.read_bytes(), num_threads=threads), signature, inputs)


def tensorflow_step(case, jit_compile):
    train = Trainer(case, jit_compile=jit_compile).train
    x, y = map(tf.constant, case.data().values())
    return lambda: {"loss": train(x, y)["loss"].numpy()}


def main(name, folder, threads):
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    case, data = CASES[name], CASES[name].data()
    train = {x: partial(litert_step, folder / f"from_{x}.tflite", "train", data, threads) for x in SOURCES}
    steps = {"tensorflow": tensorflow_step(case, False), "xla": tensorflow_step(case, True)}
    steps |= {source: make_step() for source, make_step in train.items()}
    losses = {key: [step()["loss"] for _ in range(CHECKED_STEPS)] for key, step in steps.items()}
    for key, found in losses.items():
        np.testing.assert_allclose(found, losses["tensorflow"], rtol=1e-3, err_msg=f"{name}: {key}")
    found = median_milliseconds({key: steps[key] for key in ("tensorflow", "xla", "tflite", "saved")})
    if threads == 1:
        found["any_saved"] = paired_ratio(train["any_saved"], train["saved"])
        found["any_tflite"] = paired_ratio(train["any_tflite"], train["tflite"])
    if threads == 1 and case.infers_without_flex:
        ours, theirs = (
            partial(litert_step, folder / file, "infer", {"x": data["x"]}, threads)
            for file in ("from_tflite.tflite", "fixed.tflite")
        )
        np.testing.assert_allclose(ours()()["output"], theirs()()["output"], rtol=1e-3, atol=1e-5)
        found["infer"] = paired_ratio(ours, theirs)
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
