"""The inputs of `train` and `evaluate`, and a step traced on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from gradlower.dialects.functions import Interface
from gradlower.errors import InputError
from gradlower.frontends.keras.examples import WEIGHT, Example
from gradlower.frontends.keras.inputs import Label, example_label, names_of
from gradlower.frontends.keras.tracing import traced, used_inputs, with_fixed_batch

Tensors: TypeAlias = Sequence[Any]
# Takes the batch, and flat lists of inputs, labels and sample weights. A label that is left out is None.
Step: TypeAlias = Callable[["Batch", Tensors, Tensors, Tensors], Any]


@dataclass(frozen=True)
class Batch:
    """Each structure says how Keras wants the flat list after it."""

    x_structure: Any
    inputs: Sequence[Any]
    y_structure: Any = None
    labels: Sequence[Label] = ()
    weight_structure: Any = None
    weights: Sequence[Any] = ()
    keeps_labels: bool = False  # Whether a step that needs none of them takes them all the same.
    notices: Sequence[str] = field(default=(), compare=False)

    def weighted(self, example: Example) -> Batch:
        """With a weight for each row, or with those of the example."""
        rows, structure = self.inputs[0].shape[0], example.structure(WEIGHT)
        if structure is None:
            return replace(self, weights=[tf.TensorSpec([rows], tf.float32, WEIGHT)])
        names = names_of(WEIGHT, structure, None)
        if len(names) == len(self.labels) > 1:
            structure, names = self.y_structure, [WEIGHT + x.spec.name.removeprefix("y") for x in self.labels]
        return replace(self, weight_structure=structure, weights=self.sized_as_inputs(example, WEIGHT, names))

    def sized_as_inputs(self, example: Example, stem: str, names: Sequence[str]) -> list[Any]:
        """The specs of some arrays of the example. A size that equals an open one of the input is open."""
        firsts = [xs[0] for xs in example.specs("x", [x.name for x in self.inputs])]
        return [
            example_label(specs, firsts, self.inputs[0], self.inputs[0].shape[0]).spec
            for specs in zip(*example.specs(stem, names), strict=True)
        ]

    def with_exact_labels(self) -> Batch:
        """For a step that does not reshape them after the outputs."""
        return replace(self, labels=[Label(x.spec, follows_output=False) for x in self.labels])

    def packed(self, xs: Tensors, ys: Tensors, weights: Tensors) -> tuple[Any, Any, Any]:
        """Zeros stand in for a label that nothing depends on, since Keras wants one for each output."""

        def zeros(spec: Any) -> Any:
            return tf.zeros([tf.shape(xs[0])[0], *(size or 1 for size in spec.shape[1:])], spec.dtype)

        ys = [zeros(label.spec) if y is None else y for y, label in zip(ys, self.labels, strict=True)]
        parts = (self.x_structure, xs), (self.y_structure, ys), (self.weight_structure, weights)
        x, y, weight = (keras.tree.pack_sequence_as(shape, flat) if flat else None for shape, flat in parts)
        return x, y, weight

    def probed(self, step: Step, labels: Sequence[Any]) -> Any:
        """The step traced with labels of these specs, at a batch size where a wrong shape shows."""
        batch = replace(self, labels=[Label(spec, follows_output=False) for spec in labels])
        specs = map(with_fixed_batch, (self.inputs, self.weights, labels))
        return traced(lambda xs, weights, ys: step(batch, xs, ys, weights), *specs)

    def signature(self, key: str, step: Step) -> tuple[Any, Interface]:
        """The step as a concrete function, without the labels that it does not need."""

        def named(xs: Tensors, ys: Tensors, weights: Tensors) -> Any:
            return step(self, xs, ys, weights)

        named.__name__ = key  # It shows in errors, and in the names of a file's subgraphs.

        def trace(labels: Sequence[Label | None]) -> Any:
            return traced(named, list(self.inputs), [x and x.spec for x in labels], list(self.weights))

        function, labels = trace(self.labels), list[Label | None](self.labels)
        is_used = used_inputs(function)[len(self.inputs) :]
        if self.weights and not any(is_used[len(labels) :]):
            raise InputError("the model's loss takes no notice of sample_weight; leave out --sample-weights")
        is_needed = is_used[: len(labels)]
        if not all(is_needed) and (any(is_needed) or not self.keeps_labels):
            labels = [label if used else None for label, used in zip(labels, is_needed, strict=True)]
            function = trace(labels)
        return function, self._interface([label for label in labels if label])

    def _interface(self, labels: Sequence[Label]) -> Interface:
        same_rows, any_shape = list(range(len(self.inputs))), []
        weights = (Label(spec, follows_output=False) for spec in self.weights)
        for position, label in enumerate([*labels, *weights], len(self.inputs)):
            if not label.follows_output:
                same_rows.append(position)
            elif not label.spec.shape.is_fully_defined():
                any_shape.append(position)
        return Interface(same_rows, any_shape)


def flat_logs(logs: Any) -> Any:
    """A step's results under the names that `fit` reports: a nested dict gives its own keys."""
    if not isinstance(logs, dict):
        return {} if logs is None else keras.tree.map_structure(tf.convert_to_tensor, logs)
    nested = (flat_logs(x) if isinstance(x, dict) else {name: x} for name, x in logs.items())
    return {name: tf.convert_to_tensor(x) for part in nested for name, x in part.items() if x is not None}
