"""What each tuning rule saves of a step: `python rule_savings.py [MODEL]...`.

Each model is compiled once more for each group of rules that fires, without that group.
"""

import sys
from functools import partial
from unittest.mock import patch

from models import CASES, Trainer
from timing import paired_ratio

import gradlower
from gradlower.backends.tflite.runner import bound_signature, litert
from gradlower.frontends.loading import load_source
from gradlower.rules.library import builtin_rules

# These rules share their intermediate values or feed each other, so each is of little use alone.
GROUPS = ("half_patches", "one_channel", "by_patches", "broadcast_after")


def groups():
    found = {}
    for rule in builtin_rules("targets/litert") + builtin_rules("simplify"):
        group = next((group for group in GROUPS if group in rule.name), None)
        if group or "litert" in rule.span.source.name:
            found.setdefault(group or rule.name, set()).add(rule.name)
    return found


def compiled_without(names, module):
    every = gradlower.Rules.candidates
    with patch.object(
        gradlower.Rules, "candidates", lambda *x: [r for r in every(*x) if r.name not in names]
    ):
        return gradlower.compile(module)


def training_step(content, data):
    return bound_signature(litert(content), "train", data)


def measure(name):
    trainer, data = Trainer(CASES[name]), CASES[name].data()
    module = load_source({"train": trainer.train}).module
    tuned = gradlower.compile(module)
    for group, names in groups().items():
        if (plain := compiled_without(names, module)) != tuned:
            ratio, error = paired_ratio(*(partial(training_step, x, data) for x in (tuned, plain)))
            print(f"| {name} | {group} | {1 - ratio:.1%} | {error:.1%} |", flush=True)


if __name__ == "__main__":
    print("| Model | Rules | Saving | Standard error |\n| --- | --- | --- | --- |")
    for model in sys.argv[1:] or CASES:
        measure(model)
