"""What needs no peer's framework: `python c_times.py FOLDER` prints JSON on threads and on `infer`."""

import json
import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import matrix_product, median_milliseconds

from gradlower.backends.c.loader import FLAGS, CModel
from gradlower.backends.tflite.runner import litert

# Idle threads spin for a while before they sleep, which would slow the next contender in a shorter turn.
SECONDS_PER_TURN = 0.3
REPEATED_STEPS = 5


def speed_ups(folder, data):
    """Of our step and of NumPy's product, from one thread to two."""
    source = (folder / "net.c").read_text("utf-8")
    model = CModel(source, "net.c", f"{FLAGS} -fopenmp")
    train, start, runs = model.bound("train", data), model.get_weights(), []
    for threads in (1, 2, 2):
        model.set_weights(start)
        with threadpool_limits(threads):
            for _ in range(REPEATED_STEPS):
                train()
        runs.append(model.get_weights())
    np.testing.assert_equal(runs[1:], runs[:-1])
    alone = CModel(source, "net.c", FLAGS).bound("train", data)
    steps = {"c 1": alone, "c 2": train, "product 1": matrix_product(), "product 2": matrix_product()}
    times = median_milliseconds(steps, SECONDS_PER_TURN, lambda key: threadpool_limits(int(key[-1])))
    return {f"{key} speed-up": times[f"{key} 1"] / times[f"{key} 2"] for key in ("c", "product")}


def inference_times(folder, x):
    """Both are called with their input in place, so that little of the time is Python's."""
    ours = CModel((folder / "one.c").read_text("utf-8"), "one.c", FLAGS).bound("infer", {"x": x})
    stock = litert((folder / "stock.tflite").read_bytes(), num_threads=1)
    stock.allocate_tensors()
    stock.set_tensor(stock.get_input_details()[0]["index"], x)
    stock.invoke()
    expected = stock.get_tensor(stock.get_output_details()[0]["index"])
    np.testing.assert_allclose(ours()["output"], expected, rtol=1e-3, atol=1e-5)
    return median_milliseconds({"infer": ours, "stock infer": stock.invoke})


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    data = dict(np.load(folder / "data.npz"))
    found = inference_times(folder, data["x"][:1].copy())
    print(json.dumps(found | (speed_ups(folder, data) if data["x"].ndim == 4 else {})))
