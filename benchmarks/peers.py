"""A step in C and on LiteRT against TensorFlow, XLA and PyTorch: `python peers.py [MODEL]...`.

Prints Markdown tables, and leaves the files, results.json and a chart in build/peers/. The exit status is 1
if a target is missed.
"""

import json
import math
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import keras
import numpy as np
import tensorflow as tf
from chart import draw_chart
from convert import convert
from models import CASES, Trainer
from processes import cost_of
from tables import misses, print_table
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from timing import PRODUCT_SIZE

import gradlower
from gradlower.backends.c.loader import FLAGS

HERE = Path(__file__).parent
BUILD = HERE.parent / "build" / "peers"
GRADLOWER = Path(sys.executable).with_name("gradlower")
PEERS = {"tensorflow": "TensorFlow", "xla": "XLA", "torch": "PyTorch", "torch.compile": "`torch.compile`"}


def build(case, folder):
    trainer = Trainer(case)
    trainer.save(folder / "saved")
    convert(folder / "saved", folder / "source.tflite")
    gradlower.compile(folder / "source.tflite", folder / "net.tflite")
    np.savez(folder / "data.npz", **case.data())
    # The stock converter folds the weights. Ours stay variables, since the same file trains them.
    infer = tf.function(trainer.infer.python_function).get_concrete_function(
        tf.TensorSpec([1, *case.input_shape])
    )
    frozen = convert_variables_to_constants_v2(infer, lower_control_flow=False)
    (folder / "stock.tflite").write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())
    gradlower.compile(
        {"train": trainer.train.get_concrete_function(), "infer": infer}, folder / "one.c", target="c"
    )
    return convolution_flops(trainer.model) * case.batch


def convolution_flops(model):
    """Of a step on one example. The first layer needs no gradient for its input."""
    layers = [x for x in model.layers if isinstance(x, keras.layers.Conv2D)]
    forward = [2 * math.prod(x.kernel.shape) * math.prod(x.output.shape[1:-1]) for x in layers]
    return 3 * sum(forward) - sum(forward[:1])


def printed_by(script, *arguments):
    done = subprocess.run([sys.executable, HERE / script, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def measure(name):
    folder = BUILD / name
    found = {"flops": build(CASES[name], folder)}
    compiling = cost_of(
        GRADLOWER, "compile", folder / "source.tflite", "--target", "c", "-o", folder / "net.c"
    )
    building = cost_of("gcc", *FLAGS.split(), "-c", folder / "net.c", "-o", folder / "net.o")
    found |= {"gradlower s": compiling.seconds, "gcc s": building.seconds}
    return found | printed_by("peer_times.py", name, folder) | printed_by("c_times.py", folder)


def fastest_peer(result):
    return min(result[peer] for peer in PEERS)


def share_of_peak(result):
    return result["flops"] / result["c"] / (2 * PRODUCT_SIZE**3 / result["product"])


STEP_COLUMNS = {
    "C": lambda r: r["c"],
    "LiteRT": lambda r: r["litert"],
    **{title: lambda r, peer=peer: r[peer] for peer, title in PEERS.items()},
    "C / fastest peer": lambda r: r["c"] / fastest_peer(r),
    "LiteRT / fastest peer": lambda r: r["litert"] / fastest_peer(r),
}
OTHER_COLUMNS = {
    "`infer` µs": lambda r: 1000 * r["infer"],
    "`infer` / XNNPACK": lambda r: r["infer"] / r["stock infer"],
    "speed-up on two threads": lambda r: r.get("c speed-up", math.nan),
    "NumPy's": lambda r: r.get("product speed-up", math.nan),
    "gradlower s": lambda r: r["gradlower s"],
    "gcc s": lambda r: r["gcc s"],
}


def limits(results):
    ratios = {name: r["c"] / fastest_peer(r) for name, r in results.items()}
    found = {"the mean step time over the fastest peer's": (geometric_mean(ratios.values()), 0.5)}
    for name, r in results.items():
        found |= {
            f"{name}: step time over the fastest peer's": (ratios[name], 0.8),
            f"{name}: infer time over XNNPACK's": (r["infer"] / r["stock infer"], 1),
            f"{name}: gradlower's seconds": (r["gradlower s"], 5),
            f"{name}: gcc's seconds": (r["gcc s"], 30),
        }
        if r["flops"]:  # It has convolutions.
            found[f"{name}: NumPy's speed-up over ours"] = (r["product speed-up"] / r["c speed-up"], 1.25)
    if "resnet8" in results:
        found["resnet8: the peak's unused share"] = (1 - share_of_peak(results["resnet8"]), 0.4)
    return found


if __name__ == "__main__":
    results = {name: measure(name) for name in sys.argv[1:] or CASES}
    (BUILD / "results.json").write_text(json.dumps(results, indent=1))
    print("One step on one thread, in ms:\n")
    print_table(results, STEP_COLUMNS)
    print_table(results, OTHER_COLUMNS)
    if resnet := results.get("resnet8"):
        rate = resnet["flops"] / resnet["c"] / 1e6
        print(f"resnet8: {rate:.0f} GFLOP/s, {share_of_peak(resnet):.0%} of NumPy's matrix product\n")
    draw_chart(results, fastest_peer, BUILD / "step_times.svg")
    sys.exit("\n".join(misses(limits(results))) or 0)
