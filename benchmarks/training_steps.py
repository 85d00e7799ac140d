"""The LiteRT back end by kind of source, and its compile times: `python training_steps.py [MODEL]...`.

Prints Markdown tables, and leaves the files and results.json in build/bench/. The exit status is 1 if a
target is missed.
"""

import json
import math
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from models import CASES, Trainer
from processes import cost_of, median_costs
from tables import measured, misses, print_table

from gradlower.backends.tflite.runner import litert

HERE = Path(__file__).parent
BUILD = HERE.parent / "build" / "bench"
GRADLOWER = Path(sys.executable).with_name("gradlower")

# Run with and without steps, so that the difference is what training takes. It imports no gradlower.
TRAIN = """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter
data = dict(numpy.load(sys.argv[2]))
if sys.argv[3] == "train":
    step = Interpreter(model_path=sys.argv[1]).get_signature_runner("train")
    for _ in range(3):
        step(**data)
"""


def partitions(path):
    """Of the `train` signature, which is subgraph 0 in this file."""
    interpreter = litert(path.read_bytes())
    interpreter.allocate_tensors()
    return sum(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())


def step_times(name, folder, threads):
    command = [sys.executable, HERE / "step_times.py", name, folder, str(threads)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def build(case, folder, any_batch):
    """Compiles the model from both kinds of source. Gives the costs of converting and of compiling."""
    prefix, stem = ("any_", "any") if any_batch else ("", "fixed")
    saved, source = folder / stem, folder / f"{stem}.tflite"
    Trainer(case, any_batch).save(saved)
    cost_of(GRADLOWER, "compile", saved, "-o", folder / f"from_{prefix}saved.tflite")
    return median_costs(
        [sys.executable, HERE / "convert.py", saved, source],
        [GRADLOWER, "compile", source, "-o", folder / f"from_{prefix}tflite.tflite"],
    )


def measure(name):
    folder, case = BUILD / name, CASES[name]
    source, compiled, data = folder / "fixed.tflite", folder / "from_tflite.tflite", folder / "data.npz"
    converting, compiling = build(case, folder, any_batch=False)
    converting_any, compiling_any = build(case, folder, any_batch=True)
    np.savez(data, **case.data())
    cost_of(GRADLOWER, "compile", source, "--signature", "train", "-o", folder / "train.tflite")
    busy, idle = (cost_of(sys.executable, "-c", TRAIN, compiled, data, mode) for mode in ("train", "idle"))
    return {
        "one": step_times(name, folder, 1),
        "two": step_times(name, folder, 2),
        "convert_s": converting.seconds,
        "compile_s": compiling.seconds,
        "compile_any": compiling_any.seconds / converting_any.seconds,
        "compile_mb": max(compiling.megabytes, compiling_any.megabytes),
        "train_mb": busy.megabytes - idle.megabytes,
        "file_kb": compiled.stat().st_size / 1e3,
        "partitions": partitions(folder / "train.tflite"),
    }


def step_columns(threads):
    return {
        "gradlower ms": lambda r: r[threads]["tflite"],
        "TensorFlow ms": lambda r: r[threads]["tensorflow"],
        "XLA ms": lambda r: r[threads]["xla"],
        "/ TensorFlow": lambda r: r[threads]["tflite"] / r[threads]["tensorflow"],
        "/ XLA": lambda r: r[threads]["tflite"] / r[threads]["xla"],
    }


SOURCE_COLUMNS = {
    "SavedModel / TensorFlow": lambda r: r["one"]["saved"] / r["one"]["tensorflow"],
    "SavedModel / XLA": lambda r: r["one"]["saved"] / r["one"]["xla"],
    "unknown / fixed batch": lambda r: max(r["one"]["any_saved"][0], r["one"]["any_tflite"][0]),
    "`infer` / the source's": lambda r: r["one"].get("infer", [math.nan] * 2)[0],
    "its standard error": lambda r: round(r["one"].get("infer", [math.nan] * 2)[1], 3),
    "XNNPACK partitions": lambda r: r["partitions"],
    "training MB": lambda r: r["train_mb"],
    "file kB": lambda r: round(r["file_kb"]),
}
COMPILE_COLUMNS = {
    "compile s": lambda r: r["compile_s"],
    "converter s": lambda r: r["convert_s"],
    "/ converter": lambda r: r["compile_s"] / r["convert_s"],
    "/ converter, unknown batch": lambda r: r["compile_any"],
    "compile MB": lambda r: r["compile_mb"],
}


def missed_targets(results):
    def each(columns, title):
        return measured(results, columns[title]) or [math.nan]

    def over(rival, source):
        return [r["one"][source] / r["one"][rival] for r in results.values()]

    # Where `infer` has the source's very ops, the ratio is 1 and only noise moves it.
    infer = [r["one"]["infer"] for r in results.values() if "infer" in r["one"]]
    limits = {}
    for source in ("tflite", "saved"):
        limits |= {
            f"{source}: mean step time over TensorFlow's": (geometric_mean(over("tensorflow", source)), 0.8),
            f"{source}: mean step time over XLA's": (geometric_mean(over("xla", source)), 0.8),
            f"{source}: step time over TensorFlow's": (max(over("tensorflow", source)), 1.5),
        }
    limits |= {
        "cost of an unknown batch size": (max(each(SOURCE_COLUMNS, "unknown / fixed batch")), 1.15),
        "infer time over the source's, less three standard errors": (
            max((ratio - 3 * error for ratio, error in infer), default=0),
            1,
        ),
        "compile time over the converter's": (max(each(COMPILE_COLUMNS, "/ converter")), 0.3),
        "compile MB": (max(each(COMPILE_COLUMNS, "compile MB")), 300),
    }
    return misses(limits)


if __name__ == "__main__":
    results = {name: measure(name) for name in sys.argv[1:] or CASES}
    (BUILD / "results.json").write_text(json.dumps(results, indent=1))
    for title, columns in {
        "One thread": step_columns("one"),
        "Two threads": step_columns("two"),
        "Other sources, memory and size": SOURCE_COLUMNS,
        "Compiling a .tflite file": COMPILE_COLUMNS,
    }.items():
        print(f"{title}:\n")
        print_table(results, columns)
    sys.exit("\n".join(missed_targets(results)) or 0)
