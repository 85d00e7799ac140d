"""`trainable`: an inference .tflite file as a source for `compile`."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import Any

from gradlower.api.programs import compile
from gradlower.frontends.loading import Derived, Loaded
from gradlower.frontends.request import Request
from gradlower.passes.compilation import Options
from gradlower.rules.library import Rules, given_rules
from gradlower.training.program import make_trainable
from gradlower.training.recipe import Recipe
from gradlower.training.source import Source, read_model


def training_source(model: object, signature: str | None, recipe: Recipe, options: Options) -> Derived:
    """`signature` is the model's own, and not one of the result."""

    def build(request: Request) -> Loaded:
        source = Source.of(read_model(model, "trainable")[0], signature)
        notices = make_trainable(
            source, recipe, options, request.batch_sizes, request.evaluate, request.sample_weights
        )
        return Loaded(source.module, notices=notices)

    return Derived(model, build)


def trainable(
    model: str | PathLike[str] | bytes,
    output: str | PathLike[str] | None = None,
    *,
    loss: str,
    optimizer: str = "adam",
    learning_rate: float | None = None,
    momentum: float | None = None,
    weight_decay: float | None = None,
    layers: str | Sequence[str] = "all",
    lora: int | None = None,
    classes: int | None = None,
    accumulate: int | None = None,
    head: str | None = None,
    signature: str | None = None,
    rules: Rules | None = None,
    fast_math: bool = False,
    weights_io: bool = True,
    **keywords: Any,
) -> bytes:
    """An inference .tflite file as one with `train`, `infer`, `get_weights` and `set_weights`.

    The other keywords are those of `compile`.
    """
    recipe = Recipe(
        loss, optimizer, learning_rate, momentum, weight_decay, layers, lora, classes, accumulate, head
    )
    source = training_source(model, signature, recipe, Options(given_rules(rules), fast_math))
    return compile(source, output, rules=rules, fast_math=fast_math, weights_io=weights_io, **keywords)
