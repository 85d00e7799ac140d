"""A Keras model's own `train_step` and `test_step`, and the batch that they take."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import keras
import tensorflow as tf

from gradlower.errors import InputError
from gradlower.frontends.keras import inputs as keras_inputs
from gradlower.frontends.keras.batches import Batch, Step, Tensors, flat_logs
from gradlower.frontends.keras.examples import Example
from gradlower.frontends.keras.guesses import WAY_OUT
from gradlower.frontends.keras.inference import (
    Inference,
    borrowed_inference,
    has_all_weights,
    inference_of,
    inner_inferences,
)
from gradlower.frontends.keras.inputs import Label, best_guess, described, names_of
from gradlower.frontends.keras.tracing import overrides, tracing

_NO_EXAMPLE = Example(None)


def own_step(model: Any, method: str) -> Step:
    """`train_step` or `test_step`, with metrics that cover one batch."""
    function = getattr(model, method)
    # A tf.function would keep this trace, in which the metrics have no variables, for the caller's `fit`.
    if isinstance(decorated := getattr(type(model), method), tf.types.experimental.PolymorphicFunction):
        autograph = tf.__internal__.autograph
        function = partial(
            autograph.tf_convert(decorated.python_function, autograph.control_status_ctx()), model
        )

    def step(batch: Batch, xs: Tensors, ys: Tensors, weights: Tensors) -> Any:
        data = keras.utils.pack_x_y_sample_weight(*batch.packed(xs, ys, weights))
        with tracing(model, measures=True, is_read_only=method == "test_step"):
            return flat_logs(function(data))

    return step


class OwnSteps:
    """What a model with its own `train_step` takes, at one batch size."""

    def __init__(self, model: Any, example: Example, rows: int | None, is_weighted: bool) -> None:
        self._model, self._example, self._rows, self._is_weighted = model, example, rows, is_weighted

    def inferences(self) -> dict[str, Inference]:
        """`infer` for a model that can be called, and otherwise `infer_NAME` for each model inside it."""
        model = self._model
        if not overrides(model, "call") and not overrides(model, "predict_step"):
            return {f"infer_{name}": part for name, part in self._parts.items()}
        if whole := self._whole():
            return {"infer": whole}
        inputs = [(part.structure, part.specs) for part in self._parts.values()]
        with suppress(InputError):
            inputs.insert(0, (self.batch.x_structure, self.batch.inputs))
        return {"infer": borrowed_inference(model, inputs)}

    def _whole(self) -> Inference | None:
        """A GAN's call takes noise, and its example has images."""
        for example in (self._example, _NO_EXAMPLE) if self._model.built else ():
            with suppress(Exception):
                if (whole := inference_of(self._model, example, self._rows)).function:
                    return whole
        return None

    @cached_property
    def _parts(self) -> dict[str, Inference]:
        return inner_inferences(self._model, self._rows)

    @cached_property
    def batch(self) -> Batch:
        batch = self._given_batch() if self._example.has("x") else self._guessed_batch()
        return batch.weighted(self._example) if self._is_weighted else batch

    def _given_batch(self) -> Batch:
        example, whole = self._example, self._whole()
        structure, y_structure = example.structure("x"), example.structure("y")
        if whole and _fits(whole, example):
            batch = Batch(whole.structure, whole.specs)
        else:
            columns = zip(*example.specs("x", names_of("x", structure, None)), strict=True)
            batch = Batch(structure, [keras_inputs.example_spec(specs, self._rows) for specs in columns])
        names = [] if y_structure is None else names_of("y", y_structure, None)
        if whole and len(names) == len(whole.label_names) > 1:
            with suppress(InputError):  # The labels need not have the outputs' names.
                example.specs("y", whole.label_names)
                y_structure, names = whole.outputs, whole.label_names
        example.check_names([x.name for x in batch.inputs] + names)
        labels = [Label(x, follows_output=False) for x in batch.sized_as_inputs(example, "y", names)]
        return replace(batch, y_structure=y_structure, labels=labels, keeps_labels=True)

    def _guessed_batch(self) -> Batch:
        """The first that the step runs on: some model's inputs, alone or with labels like some outputs."""
        if not has_all_weights(self._model):
            raise InputError(f"some of the Keras model's layers have no weights yet; {WAY_OUT}")
        step, failures = own_step(self._model, "train_step"), []
        for batch, options in self._candidates():
            probe = batch.weighted(_NO_EXAMPLE) if self._is_weighted else batch
            try:
                choice = best_guess(options, lambda ys, probe=probe: probe.probed(step, ys))  # type: ignore[misc]
            except InputError as failure:
                failures.append(failure.__cause__)
                continue
            specs = [x[index] for x, index in zip(options, choice, strict=True)]
            notice = (
                f"the model's train_step does not say what it takes, so train has "
                f"{described([*batch.inputs, *specs])}; for others, {WAY_OUT}"
            )
            return replace(batch, labels=[Label(x, follows_output=False) for x in specs], notices=[notice])
        message = f"cannot tell what the Keras model's train_step takes; {WAY_OUT}"
        raise InputError(message) from next(iter(failures), None)

    def _candidates(self) -> Iterator[tuple[Batch, list[list[Any]]]]:
        """Each with the specs that each of its labels may have."""
        whole = self._whole()
        models = [*([whole] if whole else []), *self._parts.values()]
        expects_labels = self._model.loss is not None or self._is_weighted
        takers: dict[str, Inference] = {}
        for model in models:
            takers.setdefault(described(model.specs), model)
        for taker in takers.values():
            if not expects_labels:
                yield Batch(taker.structure, taker.specs), []
            for giver in [taker, *(x for x in models if x is not taker)]:
                options = keras_inputs.own_label_options(self._model, giver.outputs, giver.label_names)
                yield Batch(taker.structure, taker.specs, giver.outputs), options
            if expects_labels:
                yield Batch(taker.structure, taker.specs), []


def _fits(inference: Inference, example: Example) -> bool:
    with suppress(InputError):
        batches = example.specs("x", [x.name for x in inference.specs])
        pairs = (pair for specs in batches for pair in zip(inference.specs, specs, strict=True))
        return all(a.dtype == b.dtype and a.shape[1:].is_compatible_with(b.shape[1:]) for a, b in pairs)
    return False
