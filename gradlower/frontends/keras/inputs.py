"""The types of a Keras model's inputs and labels: declared, taken from an example, or guessed by tracing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import keras
import tensorflow as tf

from gradlower.errors import InputError
from gradlower.frontends.keras.examples import Example, common_sizes
from gradlower.frontends.keras.guesses import WAY_OUT
from gradlower.frontends.keras.tracing import overrides

_CLASS_LOSSES = {
    "sparse_categorical_crossentropy",
    "sparse_categorical_focal_crossentropy",
    "categorical_generalized_cross_entropy",
    "circle",
}
_MOST_GUESSES = 32
_MOVES = {
    "Identity",
    "Cast",
    "Reshape",
    "Squeeze",
    "ExpandDims",
    "StridedSlice",
    "Transpose",
    "Split",
    "Unpack",
}
_LOOKS = {"Shape", "Size", "Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual"}


@dataclass(frozen=True)
class Label:
    spec: Any
    follows_output: bool  # Whether each unknown size is that of the output's same axis.


def names_of(stem: str, structure: Any, symbolic: Sequence[Any] | None) -> list[str]:
    """A name for each leaf: after its key in a dict, else its layer's name, else its position."""
    paths = [path for path, _ in keras.tree.flatten_with_path(structure)]
    names = [x._keras_history.operation.name for x in symbolic or ()]
    if isinstance(structure, dict) or len(set(names)) != len(paths):
        names = ["_".join(map(str, path)) for path in paths]
    return [stem] if len(names) == 1 else [f"{stem}_{name}" for name in names]


def described(specs: Sequence[Any]) -> str:
    return ", ".join(f"{x.name} as {x.dtype.name}{x.shape.as_list()}".replace("None", "?") for x in specs)


def is_declared(model: Any) -> bool:
    """Whether the model has a `keras.Input`."""
    return isinstance(getattr(model, "_functional", None) or model, keras.Function)


def build(model: Any, example: Example, batch_size: int | None) -> None:
    """Gives a model its first weights, as `fit` would. The call is symbolic, so no state moves on."""
    given = example.structure("x")
    inputs = [
        keras.KerasTensor([batch_size, *common_sizes(specs)[1:]], specs[0].dtype.name)
        for specs in zip(*example.specs("x", names_of("x", given, None)), strict=True)
    ]
    model(keras.tree.pack_sequence_as(given, inputs))


def input_structure(model: Any, example: Example) -> Any:
    """Something with a shape and a type for each input, in the structure that the model is called with."""
    if is_declared(model):
        return (getattr(model, "_functional", None) or model).input
    # A subclass remembers the shapes of its first call, whose batch size was an accident.
    if (shapes := (model.get_build_config() or {}).get("input_shape")) is not None:
        return keras.tree.map_shape_structure(
            lambda x: tf.TensorSpec([None, *x[1:]], model.input_dtype), shapes
        )
    if (given := example.structure("x")) is None:
        raise InputError(f"the Keras model's input shape is not known; call it once, or {WAY_OUT}")
    return keras.tree.map_structure(lambda _: tf.TensorSpec([None]), given)


def input_spec(name: str, own: Any, examples: Sequence[Any], batch_size: int | None) -> Any:
    """A size that the model leaves open stays open, whatever the examples say."""
    rows, *sizes = own.shape
    if batch_size and rows not in (None, batch_size):
        raise InputError(f"the model fixes its batch size at {rows}, so it cannot be {batch_size}")
    if examples:
        unknown = {axis for axis, size in enumerate(sizes) if size is None}
        sizes = [None if axis in unknown else size for axis, size in enumerate(common_sizes(examples)[1:])]
    return tf.TensorSpec([rows or batch_size, *sizes], examples[0].dtype if examples else own.dtype, name)


def example_spec(examples: Sequence[Any], rows: int | None) -> Any:
    return tf.TensorSpec([rows, *common_sizes(examples)[1:]], examples[0].dtype, examples[0].name)


def losses_of(model: Any, names: Sequence[str]) -> list[Any]:
    """For each output, by the name of its label: its loss, or None."""
    own_names = [name.removeprefix("y_") for name in names]
    if isinstance(model.loss, dict):
        by_name = {"_".join(map(str, path)): x for path, x in keras.tree.flatten_with_path(model.loss)}
        if by_name.keys() <= set(own_names):
            return [by_name.get(name) for name in own_names]
    losses: list[Any] = keras.tree.flatten(model.loss)
    return losses if len(losses) == len(names) else losses[:1] * len(names)


def label_options(model: Any, outputs: Sequence[Any], names: Sequence[str]) -> list[list[Label]]:
    """For each output, the label that its loss takes, or the likely ones if that is not a loss of Keras."""
    losses = losses_of(model, names)
    if overrides(model, "compute_loss"):
        losses = [loss or model.compute_loss for loss in losses]
    return list(map(_options, names, outputs, losses))


def own_label_options(model: Any, outputs: Any, names: Sequence[str]) -> list[list[Any]]:
    """The specs for a step of the model's own, which may use a loss that was never compiled."""
    losses = (loss or model.train_step for loss in losses_of(model, names))
    return [[x.spec for x in labels] for labels in map(_options, names, keras.tree.flatten(outputs), losses)]


def likely_labels(name: str, output: Any) -> list[Label]:
    """Values like the output's, and then class numbers if it has several classes."""
    values = Label(tf.TensorSpec(output.shape, tf.float32, name), follows_output=True)
    return [values] if output.shape.rank < 2 or output.shape[-1] == 1 else [values, _classes(name, output)]


def _classes(name: str, output: Any) -> Label:
    return Label(tf.TensorSpec(output.shape[:-1], tf.int32, name), follows_output=True)


def _options(name: str, output: Any, loss: Any) -> list[Label]:
    if (kind := keras_loss_name(loss)) == "ctc":
        return [Label(tf.TensorSpec([output.shape[0], None], tf.int32, name), follows_output=False)]
    if kind in _CLASS_LOSSES:
        return [_classes(name, output)]
    return likely_labels(name, output)[: 1 if kind or loss is None else None]


def keras_loss_name(loss: Any) -> str | None:
    """The name of the function of Keras that computes `loss`, if the user's code has no part in it."""
    if loss is None or str(loss).lower() in ("crossentropy", "ce"):  # Keras picks one by the labels' shape.
        return None
    loss = keras.losses.get(loss)
    function = getattr(loss, "fn", loss)
    parts = [function, loss.call] if isinstance(loss, keras.Loss) else [function]
    is_own = all(getattr(part, "__module__", "").startswith("keras.") for part in parts)
    return getattr(function, "__name__", None) if is_own else None


def example_label(examples: Sequence[Any], results: Sequence[Any], output: Any, rows: int | None) -> Label:
    """`results` are the model's outputs for the examples. A size that equals the output's follows it."""
    pairs = list(zip(examples, results, strict=True))
    sizes, follows = [rows, *common_sizes(examples)[1:]], True
    for axis in range(len(sizes)):
        is_open = axis < output.shape.rank and output.shape[axis] is None
        if is_open and all(label.shape[axis] == result.shape[axis] for label, result in pairs):
            sizes[axis] = None if axis else rows
        elif sizes[axis] is None:
            follows = False
    spec = tf.TensorSpec(sizes, examples[0].dtype, examples[0].name)
    return Label(spec, follows)


def best_guess(options: Sequence[Sequence[Any]], trace: Callable[[Sequence[Any]], Any]) -> list[int]:
    """Which option to take for each of a function's last inputs. Floats come first, and integers last.

    The first choice that traces wins, except that a float which is only ever cast to an integer is one.
    """

    def traced(choice: Sequence[int]) -> Any:
        return trace([specs[index] for specs, index in zip(options, choice, strict=True)])

    failures = []
    for choice in islice(product(*(range(len(specs)) for specs in options)), _MOST_GUESSES):
        try:
            function = traced(choice)
        except Exception as failure:  # The model's own code may raise anything.
            failures.append(failure)
            continue
        inputs = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
        inputs = inputs[len(inputs) - len(options) :]
        better = [
            len(specs) - 1 if set(_uses(x)) == {"as integer"} else index
            for specs, index, x in zip(options, choice, inputs, strict=True)
        ]
        with suppress(Exception):
            if better != list(choice) and traced(better):
                return better
        return list(choice)
    tried = described([specs[0] for specs in options])
    raise InputError(f"the Keras model does not run on {tried}; {WAY_OUT}") from failures[0]


def _uses(tensor: Any) -> Iterator[str]:
    for op in tensor.consumers():
        if op.type == "Cast" and op.outputs[0].dtype.is_integer:
            yield "as integer"
        elif op.type in _MOVES:
            yield from (use for output in op.outputs for use in _uses(output))
        elif op.type not in _LOOKS:
            yield "as float"
