"""What a budget of memory costs in time, to run and to plan: `python memory.py [--plot FILE.svg]`."""

import argparse
import gc
import re
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import keras
import numpy as np
from keras import layers

import gradlower
from gradlower.api.plot import memory_plot
from gradlower.backends import target_named
from gradlower.backends.tflite.runner import micro
from gradlower.cli import _ALLOCATIONS_PER_COLLECTION
from gradlower.passes.compilation import Options
from gradlower.passes.recomputation import unlimited_plan

LAYERS, SHAPE = 24, (4, 16, 16, 16)
C_BUDGET = 1_200_000
MOST_SLOWDOWN, MOST_GROWTH = 1.5, 15
ROUNDS, PLANNING_ROUNDS = 9, 3


def stack(depth):
    keras.utils.set_random_seed(0)
    x = given = keras.Input(SHAPE[1:], SHAPE[0])
    for _ in range(depth):
        x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(16, 3, padding="same")(x)))
    model = keras.Model(given, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def compiled(module, target, budget=None):
    backend = target_named(target)
    return backend.compile(module.clone(), "train", Options(target=backend, memory=budget))


def seconds(action):
    start = time.thread_time()
    action()
    return time.thread_time() - start


def trainer(compilation, folder):
    """A step on the real runtime, which gives its loss."""
    rng, backend = np.random.default_rng(0), compilation.target
    x, y = rng.normal(size=SHAPE).astype(np.float32), np.arange(SHAPE[0], dtype=np.int32)
    path = Path(tempfile.mkdtemp(dir=folder), f"model{backend.suffixes[0]}")
    path.write_bytes(bytes(backend.files(compilation, "model")[0]))
    if backend.name != "micro":
        call = partial(gradlower.Runner(path).call, "train", x=x, y=y)
        return lambda: call()["loss"]
    arena = int(re.search(r"arena: (\d+)", "".join(backend.summary(compilation)))[1])
    device = micro(path.read_bytes(), arena)

    def step():
        device.set_input(x, 0)
        device.set_input(y, 1)
        device.invoke()
        return device.get_output(0)

    return step


def running(module, target, folder):
    """Gives the plan, and the step's time over that without a budget."""
    whole = compiled(module, target)
    before = unlimited_plan(whole).usage.total
    budget = C_BUDGET if target == "c" else before // 2
    fitted = compiled(module, target, budget)
    plain, tight = trainer(whole, folder), trainer(fitted, folder)
    if not all(np.allclose(plain(), tight(), rtol=1e-6, atol=0) for _ in range(3)):
        raise SystemExit(f"the budget changes the loss on {target}")
    slowdown = statistics.median(seconds(tight) / seconds(plain) for _ in range(ROUNDS))
    print(
        f"| {target} | {before:,} | {budget:,} | {fitted.memory.usage.total:,} | {slowdown:.2f} |", flush=True
    )
    return fitted.memory, slowdown


def planning_seconds(module, target):
    """Of the last pass alone, for half the memory."""
    compilation, times = compiled(module, target), []
    compilation.options = Options(memory=unlimited_plan(compilation).usage.total // 2)
    for _ in range(PLANNING_ROUNDS):
        gc.collect()
        times.append(seconds(partial(compilation.run, compilation.target.pipeline[-1:])))
        compilation.memory.model.adopt({})
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the step in C")
    plot, targets, misses = parser.parse_args().plot, ("micro", "litert", "c"), []
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)  # As the command does.
    module = gradlower.load(stack(LAYERS))
    print("| Target | Without a budget | Budget | With it | Time |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for target in targets:
            plan, slowdown = running(module, target, folder)
            misses += [f"a step on {target} takes {slowdown:.2f} times as long"] * (slowdown > MOST_SLOWDOWN)
    if plot:
        plot.write_text(memory_plot(plan, C_BUDGET), "utf-8")
    deep = gradlower.load(stack(10 * LAYERS))
    print(f"\n| Target | Seconds to plan {LAYERS} layers | {10 * LAYERS} layers | Ratio |\n|---|---|---|---|")
    for target in targets:
        few, many = planning_seconds(module, target), planning_seconds(deep, target)
        print(f"| {target} | {few:.2f} | {many:.2f} | {many / few:.1f} |", flush=True)
        misses += [f"planning for {target} grows {many / few:.1f} times"] * (many > MOST_GROWTH * few)
    if misses:
        raise SystemExit("; ".join(misses))


if __name__ == "__main__":
    main()
