"""The steps that `fit` and `evaluate` take for a model that does not write its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import keras
import tensorflow as tf

from gradlower.errors import InputError
from gradlower.frontends.keras import inputs as keras_inputs
from gradlower.frontends.keras.batches import Batch, Step, Tensors, flat_logs
from gradlower.frontends.keras.examples import Example
from gradlower.frontends.keras.guesses import WAY_OUT
from gradlower.frontends.keras.inference import Inference
from gradlower.frontends.keras.inputs import Label, best_guess, described, keras_loss_name
from gradlower.frontends.keras.tracing import overrides, traced, tracing

_LOSSES_OF_ROWS = ("ctc", "dice", "tversky")  # These reduce more than the last axis.
_PROBE_SIZE = 64


class PlainSteps:
    """At the batch size of `inference`."""

    def __init__(self, inference: Inference, example: Example, is_weighted: bool) -> None:
        self._inference, self._model, self._example = inference, inference.model, example
        self._is_weighted = is_weighted

    def training(self, optimizer: Any) -> Step:
        def train(batch: Batch, xs: Tensors, ys: Tensors, weights: Tensors) -> dict[str, Any]:
            variables = self._model.trainable_weights
            with tf.GradientTape() as tape:
                loss = self._loss(batch, xs, ys, weights)
                scaled = optimizer.scale_loss(loss)
            optimizer.apply_gradients(zip(tape.gradient(scaled, variables), variables, strict=True))
            return {"loss": loss}

        return train

    def evaluate(self, batch: Batch, xs: Tensors, ys: Tensors, weights: Tensors) -> Any:
        with tracing(model := self._model, measures=True, is_read_only=True):
            x, y, predicted, weight = self._forward(batch, xs, ys, weights, training=False)
            model._loss_tracker.update_state(model._compute_loss(x, y, predicted, weight, training=False))
            return flat_logs(model.compute_metrics(x, y, predicted, sample_weight=weight))

    def _loss(self, batch: Batch, xs: Tensors, ys: Tensors, weights: Tensors) -> Any:
        with tracing(self._model):
            return self._model._compute_loss(*self._forward(batch, xs, ys, weights, True), training=True)

    def _forward(
        self, batch: Batch, xs: Tensors, ys: Tensors, weights: Tensors, training: bool
    ) -> tuple[Any, Any, Any, Any]:
        """The arguments of `compute_loss`."""
        x, predicted = self._inference.predict(xs, training)
        ys = list(map(_shaped_like, keras.tree.flatten(predicted), ys, batch.labels))
        _, y, weight = batch.packed(xs, ys, weights)
        loss = self._model._compile_loss
        if isinstance(y, dict) and isinstance(taken := loss and loss._y_true_build_structure, dict):
            y = {key: y[key] for key in taken} if taken.keys() < y.keys() else y  # As `fit` had them.
        if len(weights) == 1 and weight.shape.rank == 1:
            weight = self._weights_of_rows(weight, predicted)
        return x, y, predicted, weight

    def _weights_of_rows(self, weight: Any, predicted: Any) -> Any:
        """Keras would lay the weights along the last axis of a loss that has a value for each pixel."""
        weights = [
            tf.reshape(weight, [-1] + [1] * (output.shape.rank - 2))
            if output.shape.rank > 2 and keras_loss_name(loss) not in (None, *_LOSSES_OF_ROWS)
            else weight
            for output, loss in zip(keras.tree.flatten(predicted), self._losses, strict=True)
        ]
        return (
            weight if all(x is weight for x in weights) else keras.tree.pack_sequence_as(predicted, weights)
        )

    @cached_property
    def _losses(self) -> list[Any]:
        return keras_inputs.losses_of(self._model, self._inference.label_names)

    @cached_property
    def batch(self) -> Batch:
        inference, example, names = self._inference, self._example, self._inference.label_names
        batch = Batch(inference.structure, inference.specs, inference.outputs)
        takes_labels = self._model.loss is not None or overrides(self._model, "compute_loss")
        example.check_names([x.name for x in inference.specs] + names * takes_labels)
        if takes_labels:
            batch = self._with_given_labels(batch) if example.has("y") else self._with_guessed_labels(batch)
        if self._is_weighted:
            batch = batch.weighted(example)
            self._check_weights(batch)
        return batch

    @cached_property
    def measured_batch(self) -> Batch:
        """An output that has a metric and no loss needs a label too, which only the metric describes."""
        batch, names = self.batch, self._inference.label_names
        outputs, given = keras.tree.flatten(self._inference.outputs), self._given_names
        unknown = [at for at, x in enumerate(self._losses) if x is None and names[at] not in given]
        if not (batch.labels and unknown and self._model._compile_metrics):
            return batch
        options = [
            keras_inputs.likely_labels(names[at], outputs[at]) if at in unknown else [label]
            for at, label in enumerate(batch.labels)
        ]
        return replace(batch, labels=_guessed(batch, options, self.evaluate))

    @cached_property
    def _given_names(self) -> list[str]:
        """Of the labels in the example, which may leave out those of the outputs without a loss."""
        names = self._inference.label_names
        needed = [name for name, loss in zip(names, self._losses, strict=True) if loss is not None]
        return self._example.present("y", names, needed or names) if self._example.has("y") else []

    def _options(self) -> list[list[Label]]:
        outputs = keras.tree.flatten(self._inference.outputs)
        return keras_inputs.label_options(self._model, outputs, self._inference.label_names)

    def _with_guessed_labels(self, batch: Batch) -> Batch:
        model, options = self._model, self._options()
        losses = [loss for loss in keras.tree.flatten(model.loss) if loss is not None]
        if not overrides(model, "compute_loss") and all(map(keras_loss_name, losses)):
            free = [label.spec for (label,) in options if not label.follows_output]
            notices = [f"train has {described(free)}; to fix the labels' length, {WAY_OUT}"] if free else []
            return replace(batch, labels=[label for (label,) in options], notices=notices)
        labels = _guessed(batch, options, self._loss)
        guess = described([label.spec for label in labels])
        notice = f"the loss does not say what labels it takes, so train has {guess}; for others, {WAY_OUT}"
        return replace(batch, labels=labels, notices=[notice])

    def _with_given_labels(self, batch: Batch) -> Batch:
        names, outputs = self._inference.label_names, keras.tree.flatten(self._inference.outputs)
        inputs = self._example.specs("x", [x.name for x in batch.inputs])
        given = [{y.name: y for y in ys} for ys in self._example.specs("y", self._given_names)]
        labels = [options[0] for options in self._options()]
        exact = replace(batch, labels=labels).with_exact_labels()

        def outputs_after_loss(xs: Tensors, ys: Tensors) -> Any:
            self._loss(
                exact, xs, ys, ()
            )  # At known sizes, labels that do not fit fail here, not on the device.
            with tracing(self._model):
                return keras.tree.flatten(self._inference.predict(xs, training=False)[1])

        results = [
            traced(outputs_after_loss, xs, list(map(ys.get, names))).structured_outputs
            for xs, ys in zip(inputs, given, strict=True)
        ]
        for at in map(names.index, self._given_names):
            examples, rows = [ys[names[at]] for ys in given], batch.inputs[0].shape[0]
            labels[at] = keras_inputs.example_label(examples, [x[at] for x in results], outputs[at], rows)
        return replace(batch, labels=labels, keeps_labels=True)

    def _check_weights(self, batch: Batch) -> None:
        """A loss of the user's may keep several axes, and weights would broadcast along the wrong one."""

        def sized(specs: Sequence[Any]) -> list[Any]:
            """A fixed batch size may equal another size, and so hide the fault."""
            return [tf.TensorSpec([None, *(n or _PROBE_SIZE for n in x.shape[1:])], x.dtype) for x in specs]

        def failure(weights: Sequence[Any]) -> Exception | None:
            probe = replace(batch, inputs=sized(batch.inputs), weights=sized(weights))
            try:
                probe.probed(self._loss, sized([label.spec for label in batch.labels]))
            except Exception as error:  # The model's own code may raise anything.
                return error
            return None

        has_axes = any(output.shape.rank > 2 for output in keras.tree.flatten(self._inference.outputs))
        if has_axes and (error := failure(batch.weights)) and not failure(()):
            raise InputError(f"the loss does not take {described(batch.weights)}; {WAY_OUT}") from error


def _guessed(batch: Batch, options: Sequence[Sequence[Label]], step: Step) -> list[Label]:
    choice = best_guess([[x.spec for x in labels] for labels in options], lambda ys: batch.probed(step, ys))
    return [labels[index] for labels, index in zip(options, choice, strict=True)]


def _shaped_like(output: Any, y: Any, label: Label) -> Any:
    """LiteRT takes an input of any shape, and labels of shape [n] would broadcast against [n, 1]."""
    if y is None or not label.follows_output or y.shape.is_fully_defined():
        return y
    sizes = [tf.shape(output)[axis] if n is None else n for axis, n in enumerate(y.shape)]
    # Reversing no axis keeps TensorFlow from merging this reshape, which counts the labels, with a later one.
    return tf.reverse(tf.reshape(y, sizes), tf.constant([], tf.int32))
