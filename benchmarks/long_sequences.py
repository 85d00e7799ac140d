"""The benchmark's LSTM over more steps than unroll, on one thread. Fails if a row misses its target."""

from dataclasses import replace
from functools import cache

import numpy as np
import tensorflow as tf
from models import CASES, Trainer
from step_times import CHECKED_STEPS, tensorflow_step
from timing import median_milliseconds

import gradlower
from gradlower.backends.tflite.runner import bound_signature, litert

LENGTHS = (64, 127, 997, 1000)
# Shares of TensorFlow's time, by what the compiler knows of the length.
TARGETS = {"known": 0.8, "unknown": 1.0}


def case_of(length):
    return replace(CASES["lstm"], input_shape=(length, 9))


@cache
def compiled(length):
    return gradlower.compile({"train": Trainer(case_of(length)).train})


def times_at(length):
    case = case_of(length)
    steps = {
        "known": bound_signature(litert(compiled(length)), "train", case.data()),
        "unknown": bound_signature(litert(compiled(None)), "train", case.data()),
        "tensorflow": tensorflow_step(case, jit_compile=False),
        "xla": tensorflow_step(case, jit_compile=True),
    }
    losses = {name: [step()["loss"] for _ in range(CHECKED_STEPS)] for name, step in steps.items()}
    for name in TARGETS:
        np.testing.assert_allclose(losses[name], losses["tensorflow"], rtol=1e-3, err_msg=name)
    return median_milliseconds(steps)


def main():
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    print("| Steps | Known ms | Unknown ms | TensorFlow ms | XLA ms | Known / TF | Unknown / TF |")
    print("| --- " * 7 + "|")
    misses = []
    for length in LENGTHS:
        times = times_at(length)
        ratios = {name: times[name] / times["tensorflow"] for name in TARGETS}
        print(
            f"| {length} |", *(f"{x:.3g} |" for x in times.values()), *(f"{x:.2f} |" for x in ratios.values())
        )
        misses += [f"{length} steps, {name}" for name, ratio in ratios.items() if ratio > TARGETS[name]]
    if misses:
        raise SystemExit(f"slower than the target: {'; '.join(misses)}")


if __name__ == "__main__":
    main()
