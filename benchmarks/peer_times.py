"""One model's step on one thread, for us and every peer: `python peer_times.py NAME FOLDER` prints JSON.

FOLDER has the files that peers.py made. All contenders take turns in this one process.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import torch
from models import CASES, Trainer
from threadpoolctl import threadpool_limits
from timing import matrix_product, median_milliseconds
from torch_models import torch_step

from gradlower.backends.c.loader import FLAGS, CModel
from gradlower.backends.tflite.runner import bound_signature, litert

CHECKED_STEPS = 3


def tensorflow_step(case, jit_compile):
    trainer = Trainer(case, jit_compile=jit_compile)
    train, (x, y) = trainer.train.get_concrete_function(), map(tf.constant, case.data().values())
    return lambda trainer=trainer: {"loss": train(x, y)["loss"].numpy()}


def training_times(case, folder):
    data = case.data()
    steps = {
        "tensorflow": tensorflow_step(case, False),
        "xla": tensorflow_step(case, True),
        "c": CModel((folder / "net.c").read_text("utf-8"), "net.c", FLAGS).bound("train", data),
        "litert": bound_signature(litert((folder / "net.tflite").read_bytes(), num_threads=1), "train", data),
    }
    for peer, compiled in (("torch", False), ("torch.compile", True)):
        for channels_last in (False, True)[: 1 + (data["x"].ndim == 4)]:
            steps[f"{peer} {channels_last}"] = torch_step(Trainer(case), data, channels_last, compiled)
    losses = {key: [float(step()["loss"]) for _ in range(CHECKED_STEPS)] for key, step in steps.items()}
    for key, found in losses.items():
        np.testing.assert_allclose(found, losses["tensorflow"], rtol=1e-3, err_msg=key)
    times = median_milliseconds(steps | {"product": matrix_product()})
    peers = {key.split()[0] for key in times}
    return {peer: min(x for key, x in times.items() if key.split()[0] == peer) for peer in peers}


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        print(json.dumps(training_times(CASES[sys.argv[1]], Path(sys.argv[2]))))
