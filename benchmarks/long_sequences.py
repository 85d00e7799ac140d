"""The benchmark's LSTM over more steps than unroll, on one thread."""

from dataclasses import replace

import numpy as np
import tensorflow as tf
from models import CASES, Trainer
from step_times import CHECKED_STEPS, tensorflow_step
from timing import median_milliseconds

import gradlower
from gradlower.backends.tflite.runner import bound_signature, litert

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)

print("| Steps | gradlower ms | TensorFlow ms | XLA ms |\n| --- | --- | --- | --- |")
for length in (64, 127, 128, 256, 512):
    case = replace(CASES["lstm"], input_shape=(length, 9))
    trainer = Trainer(case)
    device = litert(gradlower.compile({"train": trainer.train}))
    steps = {
        "gradlower": bound_signature(device, "train", case.data()),
        "tensorflow": tensorflow_step(case, jit_compile=False),
        "xla": tensorflow_step(case, jit_compile=True),
    }
    losses = {name: [step()["loss"] for _ in range(CHECKED_STEPS)] for name, step in steps.items()}
    np.testing.assert_allclose(losses["gradlower"], losses["tensorflow"], rtol=1e-3)
    print(f"| {length} |", *(f"{time:.3g} |" for time in median_milliseconds(steps).values()))
