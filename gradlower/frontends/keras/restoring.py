"""Assigns a compiled file's weights to a Keras model: all of them, or none."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from gradlower.dialects.state import distinct
from gradlower.errors import Diagnostic, GradlowerError, InputError, note, plural, suggest
from gradlower.frontends.keras.tracing import overrides
from gradlower.frontends.keras.variables import OPTIMIZER, buildable, layer_variables, optimizers_of, slots_of
from gradlower.frontends.request import Request
from gradlower.frontends.tensorflow.sources import read_tensorflow
from gradlower.passes.compilation import Options
from gradlower.passes.state.parameters import parameters_of_source

# The state of random ops and of Keras's global generator. No model holds it.
_OWNERLESS = re.compile(r"(random_state|(.*/)?seed_generator_state)(_\d+)?")


@dataclass
class _Layout:
    """What a file of the model holds, by name."""

    layers: dict[str, Any]
    parameters: Collection[str]
    # For each optimiser's key: a built one, and the names of its variables by their positions.
    optimizers: dict[str, tuple[Any, dict[str, int]]]

    @property
    def variables(self) -> dict[str, Any]:
        slots = (
            (name, variables[at])
            for optimizer, names in self.optimizers.values()
            for variables in [optimizer.variables]
            for name, at in names.items()
        )
        return self.layers | dict(slots)

    def missing(self, given: Collection[str]) -> list[str]:
        """The parameters must be there. So must the rest of any layer or optimiser of which a part is."""
        needed, is_whole = set(self.parameters), False
        for _, names in self.optimizers.values():
            if not names.keys().isdisjoint(given):
                needed, is_whole = needed | names.keys(), True
        owners = {name.rpartition("/")[0] for name in given if name not in self.parameters}
        for name, variable in self.layers.items():
            if "float" in str(variable.dtype) and (is_whole or name.rpartition("/")[0] in owners):
                needed.add(name)
        return [name for name in self.variables if name in needed and name not in given]

    def unknown(self, given: Collection[str]) -> list[str]:
        known = self.variables
        return [name for name in given if name not in known and not _OWNERLESS.fullmatch(name)]


def restore(model: Any, weights: Mapping[str, Any], example: object) -> list[str]:
    """Gives notices."""
    if not isinstance(model, keras.Model):
        raise InputError(f"load_weights takes a Keras model first, not {type(model).__name__}")
    if not model.weights:
        raise InputError("the Keras model has no weights yet; give it a keras.Input, or call it once")
    optimizers = optimizers_of(model, overrides(model, "train_step"))
    if not optimizers:
        weights = {name: x for name, x in weights.items() if not name.startswith(f"{OPTIMIZER}/")}
    layout, notes = _likely_layout(model, optimizers, weights), []
    if layout.missing(weights) or layout.unknown(weights):
        try:
            layout = _traced_layout(model, example)
        except GradlowerError as error:
            reason = error.diagnostics[0].message
            notes.append(note(f"all trainable weights count, as the model does not compile: {reason}"))
    if fault := next(_faults(layout, weights), None):
        raise InputError(Diagnostic(fault, notes=tuple(notes)))
    arrays = {name: _array(name, weights[name], x) for name, x in layout.variables.items() if name in weights}

    for key, (twin, names) in layout.optimizers.items():
        if not names.keys().isdisjoint(arrays) and twin.built and not optimizers[key].built:
            optimizers[key].build(twin._trainable_variables)
        layout.optimizers[key] = optimizers[key], {name: at for name, at in names.items() if name in arrays}
    variables = layout.variables
    for name, array in arrays.items():
        variables[name].assign(array)
    return [
        f"no file holds the statistics of '{x.name}', and the model has none: call its adapt as before"
        for x in model._flatten_layers()
        if _is_adapted(x)
        and x.weights
        and not x.adapt_mean.numpy().any()
        and np.all(x.adapt_variance.numpy() == 1)
    ]


def _likely_layout(model: Any, optimizers: Mapping[str, Any], given: Collection[str]) -> _Layout:
    """For a file that uses every variable, as most do. This needs no tracing."""
    layers = list(layer_variables(model))
    names = distinct([name for name, _ in layers])
    adapted = {id(x) for layer in model._flatten_layers() if _is_adapted(layer) for x in layer.weights}
    trained = {id(x) for x in model.trainable_weights}
    for layer in model._flatten_layers():  # Such as the moving statistics of batch normalisation.
        trained.update(id(x) for x in layer._non_trainable_variables if layer.trainable)
    stored = {name: x for name, (_, x) in zip(names, layers, strict=True) if id(x) not in adapted}
    layout = _Layout(stored, {name for name, x in stored.items() if id(x) in trained}, {})
    for key, optimizer in optimizers.items():
        weights, twin = model.trainable_weights, buildable(optimizer)
        if overrides(model, "train_step"):  # Only the slots tell which weights an optimiser has.
            owners = {name.rpartition("/")[0] for name in given}
            weights = [x for name, x in stored.items() if f"{key}/{name}" in owners]
        if weights and not twin.built:
            twin.build(weights)
        slots = distinct([name for name, _ in slots_of(twin, key, layers)])
        layout.optimizers[key] = twin, {name: at for at, name in enumerate(slots)}
    return layout


def _is_adapted(layer: Any) -> bool:
    """Such a layer computes with copies of its statistics, which become constants."""
    return isinstance(layer, keras.layers.Normalization)


def _traced_layout(model: Any, example: object) -> _Layout:
    """What `compile` gives: a weight with no gradient is no parameter, and an unused one is left out."""
    module, signatures = read_tensorflow(model, Request(example=example))
    stored = signatures.variables()
    names = {id(variable): name for name, variable in stored.items()}
    layout = _Layout({}, parameters_of_source(module, Options()), {})
    for key, twin in signatures.owner[1].items():  # type: ignore[index]
        slots = {names[id(x.value)]: at for at, x in enumerate(twin.variables) if id(x.value) in names}
        layout.optimizers[key] = twin, slots
    taken = layout.variables
    layout.layers = {k: x for k, x in stored.items() if k not in taken and not _OWNERLESS.fullmatch(k)}
    layout.layers |= {names[id(x.value)]: x for _, x in layer_variables(model) if id(x.value) in names}
    return layout


def _faults(layout: _Layout, given: Collection[str]) -> Iterator[str]:
    missing, unknown = layout.missing(given), layout.unknown(given)
    if missing:
        more = f" and {plural(len(missing) - 1, 'other')}" if len(missing) > 1 else ""
        instead = f", and the model lacks '{unknown[0]}'" if unknown else ""
        advice = "name, freeze and compile the model's layers as in the one that the file came from"
        if not unknown and not any(name in layout.parameters for name in missing):
            advice = "give all the weights of a file compiled with --weights-io, or only its parameters"
        yield f"the weights lack '{missing[0]}'{more}{instead}; {advice}"
    if not given:  # A model that is frozen throughout misses nothing.
        yield "the weights hold nothing for the model; give the result of get_weights or get_parameters"
    for name in unknown:
        if name.startswith(f"{OPTIMIZER}/"):
            advice = f"compile the model as before, or leave out the names that start with '{OPTIMIZER}/'"
            yield f"the model's optimiser has no '{name}'; {advice}"
        yield f"the model has no variable '{name}'{suggest(name, layout.variables)}"


def _array(name: str, given: Any, variable: Any) -> Any:
    """Averaging may have widened the type, or made floats of whole numbers."""
    dtype, shape = np.dtype(keras.backend.standardize_dtype(variable.dtype)), tuple(variable.shape)
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"'{name}' must be an array, not lists of uneven length") from None
    if array.shape != shape:
        raise InputError(f"'{name}' has the shape {list(array.shape)}, and {list(shape)} in the model")
    if array.dtype == "V2" and dtype.name == "bfloat16":  # That is how bf16 comes back from an .npz.
        array = array.view(dtype)
    if array.dtype == dtype:
        return array
    if array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if np.array_equal(
            *((converted, array) if dtype.kind in "biu" else map(np.isinf, (converted, array)))
        ):
            return converted
    raise InputError(f"'{name}' holds {array.dtype} values that the model's {dtype} cannot hold")
