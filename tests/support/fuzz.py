"""Runs random programs and Keras models on every target, with and without tight budgets of memory.

Without a budget the results must be TensorFlow's. With one they must be the same again, bit for bit.
"""

import argparse
import faulthandler
import gc
import os
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from oracle import exported
from program_cases import Training, assert_agree, cases, specs_of
from random_models import random_model, step
from random_programs import random_program
from runtimes import assert_close

from gradlower import grad
from gradlower.api.comparison import verified
from gradlower.backends import target_named
from gradlower.backends.tflite.runner import micro
from gradlower.dialects.functions import entry_point, input_names, output_names
from gradlower.dialects.operation import in_family
from gradlower.errors import LoweringError
from gradlower.frontends.loading import load_source
from gradlower.passes.compilation import Options
from gradlower.passes.recomputation import OverBudget, plan_within, unlimited_plan
from gradlower.samples.draw import Draw

TARGETS = ("litert", "micro", "c")
COUNTS = ("runs", "with a budget", "recomputed", "refused", "failed")


class Call(NamedTuple):
    signature: str | None
    inputs: list | dict  # By position or by name, as are the results.
    expected: list | dict


def _program(seed):
    """Tensors must outweigh Micro's record of an op, or none is worth computing again."""
    program = random_program(seed, Draw(seed).pick(16, 256, 256, 512, 512), is_deep=seed % 5 > 0)
    return program, *next(cases(program))


def differentiated_by_gradlower(seed):
    program, x, dy, _, dx = _program(seed)
    return grad(program.module()), [Call(None, x + dy, dx)], assert_agree


def differentiated_by_tensorflow(seed):
    program, x, dy, y, dx = _program(seed)
    text = exported(program.on_tensorflow, *specs_of(program.arguments + program.results))
    return text, [Call(None, x + dy, y + dx)], assert_agree


def with_variables(seed):
    program, x, dy, _, _ = _program(seed)
    module, inputs = Training(program, in_loop=False), {f"x{at}": array for at, array in enumerate(x + dy)}
    source = load_source(module).module
    return source, [Call("train", inputs, module.train(*x, *dy)) for _ in range(2)], assert_agree


def keras_model(seed):
    model, batches = random_model(seed, batch_sizes=(4, 16, 32))
    model.optimizer.build(model.trainable_weights)
    source, calls = load_source(model).module, []
    for x, y in batches:
        calls.append(Call("train", {"x": x, "y": y}, {"loss": step(model, tf.constant(x), tf.constant(y))}))
        calls.append(Call("infer", {"x": x}, {"output": model(x)}))
    return source, calls, assert_close


KINDS = (
    *[differentiated_by_gradlower] * 100,
    *[differentiated_by_tensorflow] * 20,
    *[with_variables] * 7,
    keras_model,
)


def results_of(compilation, module, calls):
    """For each runtime and call: the outputs, and then the variables."""
    found = []
    for runner in compilation.target.runners(compilation).values():
        for signature, inputs, _ in calls:
            entry = entry_point(module, signature)
            given = [inputs[name] for name in input_names(entry)] if isinstance(inputs, dict) else inputs
            outputs = dict(zip(output_names(entry), map(np.array, runner.call(entry, given)), strict=False))
            found.append((outputs, dict(runner.variables)))
    return found


def assert_like_tensorflow(found, calls, compare):
    for at, (outputs, _) in enumerate(found):
        expected = calls[at % len(calls)].expected
        wanted = expected if isinstance(expected, dict) else dict(zip(outputs, expected, strict=True))
        compare([outputs[name] for name in wanted], list(map(np.asarray, wanted.values())), f"call {at}")


def check_target(backend, loaded, calls, compare, draw, counts):
    """Counts each run as it starts, and gives the reason if one is refused."""
    counts["runs"] += 1
    try:
        compiled = backend.compile(loaded.module.clone(), None, Options(target=backend))
    except LoweringError as error:
        counts["refused"] += 1
        return error.diagnostics[0].message
    found = results_of(compiled, loaded.module, calls)
    if backend.name == "micro" and any(in_family(op, "random") for op in loaded.module.walk()):
        verified(compiled, backend, loaded, None)  # Its random numbers are not TensorFlow's.
    else:
        assert_like_tensorflow(found, calls, compare)
    try:
        whole = unlimited_plan(compiled)
    except LoweringError as error:
        counts.update(("runs", "with a budget", "refused"))
        return error.diagnostics[0].message
    for budget in budgets(whole, draw):
        counts.update(("runs", "with a budget"))
        whole.model.adopt({})
        compiled.memory = plan = plan_within(whole, budget)
        counts["recomputed"] += any(len(order) > len(x.tasks) for x, order in plan.orders.items())
        assert plan.usage.total <= budget
        if backend.name == "micro":
            micro(bytes(backend.write(compiled)), budget)
        np.testing.assert_equal(results_of(compiled, loaded.module, calls), found, f"within {budget} bytes")
    return None


def budgets(whole, draw):
    """The least that there is, and two between that and what the program takes without a budget."""
    try:
        least = plan_within(whole, 0).usage.total
    except OverBudget as error:
        least = error.least
    return {least, *draw.sizes(2, least, max(least, whole.usage.total - 1))}


def check_seed(seed, counts):
    """Gives a line for each refusal and each failure."""
    kind = KINDS[seed % len(KINDS)]
    try:
        source, calls, compare = kind(seed)
    except (MemoryError, tf.errors.InvalidArgumentError) as error:
        yield f"not run: seed {seed} has no reference: {type(error).__name__}"
        return
    loaded = load_source(source)
    for target in TARGETS:
        tally = counts["models" if kind is keras_model else "programs", target]
        try:
            if refusal := check_target(target_named(target), loaded, calls, compare, Draw(seed), tally):
                yield f"refused: seed {seed} on {target}: {refusal}"
        except Exception as error:
            tally["failed"] += 1
            text = " ".join(str(error).split())
            yield f"FAILED: seed {seed} on {target}: {type(error).__name__}: {text[:400]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds")
    arguments, counts = parser.parse_args(), defaultdict(Counter)
    os.environ.setdefault("CFLAGS", "-O0 -pipe")
    faulthandler.enable()
    gc.freeze()
    gc.set_threshold(100_000)
    for seed in range(arguments.first, arguments.first + arguments.count):
        for line in check_seed(seed, counts):
            print(line, flush=True)
    for (kind, target), tally in sorted(counts.items()):
        print(f"{kind} on {target}:", ", ".join(f"{tally[name]} {name}" for name in COUNTS))
    raise SystemExit(any(tally["failed"] for tally in counts.values()))


if __name__ == "__main__":
    main()
