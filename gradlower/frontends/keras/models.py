"""The signatures of a compiled Keras 3 model, from its own steps, loss and optimiser."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import keras
import tensorflow as tf

from gradlower.dialects.functions import Interface
from gradlower.errors import InputError
from gradlower.frontends.keras import inputs as keras_inputs
from gradlower.frontends.keras.batches import Batch, Step
from gradlower.frontends.keras.examples import WEIGHT, Example
from gradlower.frontends.keras.guesses import noting_guesses
from gradlower.frontends.keras.inference import Inference, borrowed_inference, inference_of, inner_inferences
from gradlower.frontends.keras.own_steps import OwnSteps, own_step
from gradlower.frontends.keras.plain_steps import PlainSteps
from gradlower.frontends.keras.sparse_division import static_sparse_division
from gradlower.frontends.keras.tracing import learns_from_metrics, overrides, traced
from gradlower.frontends.keras.variables import (
    OPTIMIZER,
    buildable,
    named_variables,
    optimizers_of,
    standing_in,
)
from gradlower.frontends.request import Request
from gradlower.frontends.tensorflow.graphs import Signatures

_ONLY_INFER = 'or compile only the signature "infer"'


def keras_signatures(model: Any, request: Request) -> Signatures:
    _check_backend()
    tracer, signature = _Tracer(model, request), request.signature
    with noting_guesses(tracer.notices), static_sparse_division():
        if not tracer.has_own_step:
            tracer.add_inference()
        with standing_in(tracer.twins, tracer.originals):
            tracer.add_steps()
    if "finalize" in tracer.functions and signature in (None, "train"):
        advice = "leave out --signature to get" if signature else "end your training with"
        tracer.notices.append(
            f"fit ends by swapping in the averages of use_ema; {advice} the signature 'finalize'"
        )
    optimizers = tracer.twins if "train" in tracer.functions else {}
    order = ("train", "infer", "finalize", *tracer.functions)
    return Signatures(
        {key: tracer.functions[key] for key in order if key in tracer.functions},
        (model, optimizers),
        {id(variable.value.handle): name for name, variable in named_variables(model, optimizers)},
        tracer.interfaces,
        {layer.name for layer in model._flatten_layers(include_self=False)},
        list(dict.fromkeys(tracer.notices)),
    )


class _Tracer:
    """Traces each signature at its own batch size. Steps expect the optimisers to have their twins' state."""

    def __init__(self, model: Any, request: Request) -> None:
        self._model, self._request, self._example = model, request, Example(request.example)
        if self._example.has(WEIGHT) and not request.sample_weights:
            raise InputError(f"the example has a {WEIGHT}; add --sample-weights, or sample_weights=True")
        self.has_own_step = overrides(model, "train_step")
        self.originals = optimizers_of(model, self.has_own_step)
        self.functions: dict[str, Any] = {}
        self.interfaces: dict[str, Interface] = {}
        self.notices: list[str] = []
        self._inference, self._steps = cache(self._new_inference), cache(self._new_steps)

    @cached_property
    def twins(self) -> dict[str, Any]:
        return {key: buildable(optimizer) for key, optimizer in self.originals.items()}

    def add_steps(self) -> None:
        if (signature := self._request.signature) in (None, "train", "finalize"):
            self._add_training()
        else:
            count = len(self.notices)
            # `set_weights` then takes the checkpoints of the model's training file, if it can have one.
            with suppress(Exception):
                self._add_training()
            del self.notices[count:]
        if self.has_own_step:  # Its first step may have built the model.
            self.add_inference()
        if self._request.evaluate or signature == "evaluate":
            self._add_evaluation()

    def _new_inference(self, rows: int | None) -> Inference:
        model = self._model
        if not model.built and not self._example.has("x"):
            return borrowed_inference(
                model, [(x.structure, x.specs) for x in inner_inferences(model, rows).values()]
            )
        if not model.built:
            keras_inputs.build(model, self._example, rows)
        return inference_of(model, self._example, rows)

    def _new_steps(self, rows: int | None) -> Any:
        if self.has_own_step:
            return OwnSteps(self._model, self._example, rows, self._request.sample_weights)
        return PlainSteps(self._inference(rows), self._example, self._request.sample_weights)

    def add_inference(self) -> None:
        model, rows_of = self._model, self._request.batch_sizes.of
        if self.has_own_step:
            keys = self._steps(rows_of("infer")).inferences()
            found = {key: self._steps(rows_of(key)).inferences()[key] for key in keys}
        else:
            found = {"infer": self._inference(rows_of("infer"))}
        for key, inference in found.items():
            self.notices += inference.notices
            self.functions[key] = inference.function
        if "infer" not in found:
            self.notices.append(
                f"the model has no call, so in place of infer it has {', '.join(found) or 'nothing'}"
            )
        elif overrides(model, "predict_step") and overrides(model, "call"):
            self.notices.append("the model's predict_step is left out: infer gives what its call gives")

    def _add_training(self) -> None:
        model, steps = self._model, self._steps(self._request.batch_sizes.of("train"))
        if not self.originals and not (self.has_own_step and model.compiled):
            raise InputError(
                f"the Keras model has no optimiser; call model.compile(optimizer, loss) first, {_ONLY_INFER}"
            )
        optimizer = self.originals.get(OPTIMIZER)
        if self.has_own_step:
            self._add("train", steps.batch, own_step(model, "train_step"))
            if learns_from_metrics(self.functions["train"]):
                self.notices.append(
                    "the model's train_step learns from a metric, which starts afresh at each call of train, "
                    "as in train_on_batch; to keep its value as fit does, hold that in a weight"
                )
        _check_trainable(model)
        if not self.has_own_step:
            if not model.optimizer.built:
                model.optimizer.build(model.trainable_weights)
            self._add("train", steps.batch, steps.training(optimizer))
        if optimizer and optimizer.built:
            self._add_finalize(optimizer)
        gives_metrics = self.has_own_step or self._request.evaluate
        self.notices += [*([] if gives_metrics else _dropped_metrics(model)), *_dropped_settings(model)]

    def _add_finalize(self, optimizer: Any) -> None:
        weights = optimizer._trainable_variables if self.has_own_step else self._model.trainable_weights

        def finalize() -> dict[str, Any]:
            before = list(map(tf.convert_to_tensor, weights))
            optimizer.finalize_variable_values(weights)
            for weight, value in zip(weights, before, strict=True):  # The averages start as zeros.
                weight.assign(tf.where(optimizer.iterations > 0, weight, value))
            return {}

        if traced(lambda: optimizer.finalize_variable_values(weights)).captured_inputs:
            self.functions["finalize"] = traced(finalize)
            self.interfaces["finalize"] = Interface(is_last=True)

    def _add_evaluation(self) -> None:
        model, steps = self._model, self._steps(self._request.batch_sizes.of("evaluate"))
        if overrides(model, "test_step"):
            batch, step = steps.batch.with_exact_labels(), own_step(model, "test_step")
        elif not model.compiled:
            raise InputError("evaluate needs a loss; call model.compile(optimizer, loss) first")
        elif not self.has_own_step:
            batch, step = steps.measured_batch, steps.evaluate
        elif overrides(model, "call") and (model.loss is not None or overrides(model, "compute_loss")):
            batch, step = steps.batch, own_step(model, "test_step")
        else:
            raise InputError(
                "only the model's train_step knows its loss; give it a test_step too, or leave out --evaluate"
            )
        self._add("evaluate", batch, step)
        self.interfaces["evaluate"] = self.interfaces["evaluate"]._replace(is_last=True)

    def _add(self, key: str, batch: Batch, step: Step) -> None:
        if not self.interfaces:  # Every step has the same guess.
            self.notices += batch.notices
        self.functions[key], self.interfaces[key] = batch.signature(key, step)


def _dropped_metrics(model: Any) -> Iterator[str]:
    compiled = model._compile_metrics
    settings = {
        "metrics": compiled and compiled._user_metrics,
        "weighted_metrics": compiled and compiled._user_weighted_metrics,
        "compute_metrics": overrides(model, "compute_metrics"),
        "the layers' metrics": any(layer._metrics for layer in model._flatten_layers()),
    }
    if dropped := [name for name, is_set in settings.items() if is_set]:
        yield f"left out {' and '.join(dropped)}: train gives only the loss, and --evaluate gives them"


def _dropped_settings(model: Any) -> Iterator[str]:
    """The loss, its weights and all of the optimiser's settings are traced; the rest of `compile` is not."""
    if model.steps_per_execution != 1:
        yield "left out steps_per_execution: each call of train takes one step"
    if model.run_eagerly:
        yield "left out run_eagerly: the model's Python code ran once, when it was traced"
    if model.jit_compile and not model._resolve_auto_jit_compile():
        yield "left out jit_compile: the file does not use XLA"


def _check_backend() -> None:
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            f"this model runs on Keras's {keras.backend.backend()} backend; save it as a .keras file "
            "and compile that with KERAS_BACKEND=tensorflow"
        )


def _check_trainable(model: Any) -> None:
    if not model.trainable_weights:
        raise InputError(
            f"the Keras model has no trainable weights; set trainable = True on some layer, {_ONLY_INFER}"
        )
