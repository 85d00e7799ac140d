"""`infer` for a Keras model, at one batch size."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import keras
import tensorflow as tf
from keras.src.utils.python_utils import is_default

from gradlower.errors import InputError
from gradlower.frontends.keras import inputs as keras_inputs
from gradlower.frontends.keras.examples import Example
from gradlower.frontends.keras.guesses import WAY_OUT
from gradlower.frontends.keras.inputs import best_guess, described, names_of
from gradlower.frontends.keras.tracing import overrides, traced, tracing
from gradlower.frontends.keras.variables import members


class Inference:
    """A model's call on inputs of this structure and these specs."""

    def __init__(self, model: Any, structure: Any, specs: Sequence[Any], notices: Sequence[str] = ()) -> None:
        self.model, self.structure, self.specs, self.notices = model, structure, specs, notices

    def predict(self, xs: Sequence[Any], training: bool) -> tuple[Any, Any]:
        """The inputs as the model takes them, and its outputs."""
        x, model = keras.tree.pack_sequence_as(self.structure, xs), self.model
        if not overrides(model, "call") and overrides(model, "predict_step"):
            return x, model.predict_step(x)
        call = model if model.built else model.call  # A model would remember even a wrong first call.
        return x, call(x, training=training) if model._call_has_training_arg else call(x)

    @cached_property
    def _traced(self) -> tuple[Any, Any]:
        outputs = []

        def _infer(xs: Sequence[Any]) -> dict[str, Any]:
            with tracing(self.model):
                _, predicted = self.predict(xs, training=False)
            outputs.append(keras.tree.map_structure(lambda y: tf.TensorSpec(y.shape, y.dtype), predicted))
            names = names_of("output", outputs[0], getattr(self.model, "_outputs", None))
            return dict(zip(names, keras.tree.flatten(predicted), strict=True))

        return traced(_infer, self.specs), outputs[0]

    @property
    def function(self) -> Any:
        return self._traced[0]

    @property
    def outputs(self) -> Any:
        """Their specs, in the structure that the model gives."""
        return self._traced[1]

    @property
    def label_names(self) -> list[str]:
        return names_of("y", self.outputs, getattr(self.model, "_outputs", None))


def inference_of(model: Any, example: Example, rows: int | None) -> Inference:
    """On the inputs that the example has, else those that the model declares or was first called on."""
    structure = keras_inputs.input_structure(model, example)
    names = names_of("x", structure, getattr(model, "_inputs", None))
    examples = example.specs("x", names)
    specs = [
        keras_inputs.input_spec(name, own, [batch[index] for batch in examples], rows)
        for index, (name, own) in enumerate(zip(names, keras.tree.flatten(structure), strict=True))
    ]
    if examples or keras_inputs.is_declared(model):
        return Inference(model, structure, specs)
    options = [(x, tf.TensorSpec(x.shape, tf.int32, x.name)) for x in specs]
    choice = best_guess(options, lambda xs: Inference(model, structure, xs).function)
    specs = [pair[index] for pair, index in zip(options, choice, strict=True)]
    notices = []
    if uncertain := [x for x in specs if x.dtype.is_integer or x.shape.rank > 2]:
        notices.append(
            f"the model declares no input, so its first call gives {described(uncertain)}; "
            f"for other types or sizes, {WAY_OUT}, and for a size that varies, two"
        )
    return Inference(model, structure, specs, notices)


def inner_inferences(model: Any, rows: int | None) -> dict[str, Inference]:
    """For the models inside this one that know their inputs, by the attribute that holds each."""
    names: dict[Any, str] = {}
    for name, part in members(vars(model)):
        if isinstance(part, keras.Model) and part.built and overrides(part, "call"):
            names.setdefault(part, name.lstrip("_"))
    found = {}
    for part, name in names.items():
        with suppress(InputError):
            found[name] = inference_of(part, Example(None), rows)
    return found


def borrowed_inference(model: Any, candidates: Iterable[tuple[Any, Sequence[Any]]]) -> Inference:
    """For a model that was never called: on the first of these structures and specs that its call takes."""
    failures = []
    for structure, specs in candidates if has_all_weights(model) else ():
        notice = f"the model was never called, so infer has {described(specs)}; for others, call it once"
        try:
            if (inference := Inference(model, structure, specs, [notice])).function:
                return inference
        except Exception as failure:  # The model's own code may raise anything.
            failures.append(failure)
    problem = "does not say what it takes" if model.weights else "has no weights yet"
    message = f"the Keras model {problem}; give it a keras.Input, call it once, or {WAY_OUT}"
    raise InputError(message) from next(iter(failures), None)


def has_all_weights(model: Any) -> bool:
    """Otherwise a call on a wrong guess would build layers of the wrong size."""
    return all(layer.built or is_default(layer.build) for layer in model._flatten_layers())
