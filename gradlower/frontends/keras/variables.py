"""The variables of a Keras model and of its optimisers, under the names that a compiled file gives them."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

OPTIMIZER = "optimizer"


def layer_variables(layer: Any, prefix: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """Each variable once, under the names of the layers that lead to it.

    Keras's own `path` depends on how the model was built, and changes when it is saved and loaded.
    """
    seen = set(map(id, layer.metrics_variables)) if seen is None else seen
    for inner in layer.layers if isinstance(layer, keras.Model) else layer._layers:
        yield from layer_variables(inner, f"{prefix}{inner.name}/", seen)
    is_stateful = isinstance(layer, keras.layers.RNN) and layer.stateful  # Keras does not list the states.
    states = keras.tree.flatten(layer.states) if is_stateful and layer.built else ()
    for variable in [*layer.variables, *states]:
        if id(variable) not in seen:
            seen.add(id(variable))
            yield prefix + variable.name, variable


def named_variables(model: Any, optimizers: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The layers' and then each optimiser's, under its key. Two may have one name."""
    of_layers = list(layer_variables(model))
    return of_layers + [
        x for key, optimizer in optimizers.items() for x in slots_of(optimizer, key, of_layers)
    ]


def slots_of(optimizer: Any, key: str, of_layers: Sequence[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """All of an optimiser's variables, in its own order."""
    trained = set(map(id, optimizer._trainable_variables))
    # Keras calls a weight's slot in the optimiser `<path of the weight>_<slot>`, with `_` for `/`.
    owners = ((name, x) for name, x in of_layers if x.trainable or id(x) in trained)
    stems = [(x.path.replace("/", "_") + "_", name, x) for name, x in owners]
    stems.sort(key=lambda stem: (-len(stem[0]), id(stem[2]) not in trained))
    for x in optimizer.variables:
        slots = (f"{name}/{x.name[len(stem) :]}" for stem, name, _ in stems if x.name.startswith(stem))
        yield f"{key}/{next(slots, x.name)}", x


def optimizers_of(model: Any, has_own_step: bool) -> dict[str, Any]:
    """By the prefix of their variables' names. A model's own step may reach several, by other names."""
    found = [(OPTIMIZER, getattr(model, "optimizer", None))]
    if has_own_step:
        holders = [(f"{OPTIMIZER}/", vars(model))]
        holders += [(f"{OPTIMIZER}/{x.name}/", vars(x)) for x in model.layers if isinstance(x, keras.Model)]
        if inspect.isroutine(step := inspect.unwrap(type(model).train_step)):
            outer = inspect.getclosurevars(step)
            holders.append((f"{OPTIMIZER}/", {**outer.globals, **outer.nonlocals}))
        found += [(prefix + name, x) for prefix, fields in holders for name, x in members(fields)]
    keys: dict[Any, str] = {}
    for key, optimizer in found:
        if isinstance(optimizer, keras.Optimizer):
            keys.setdefault(optimizer, key)
    return {key: optimizer for optimizer, key in keys.items()}


def members(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The values of attributes, and the items of those that are lists or dicts. Public ones come first."""
    for name, value in sorted(fields.items(), key=lambda field: field[0].startswith("_")):
        if name.startswith(("_self_", "_layers", "_compile")):  # Keras's own lists of the same things.
            continue
        items = value.items() if isinstance(value, Mapping) else ()
        yield name, value
        yield from (
            (f"{name}_{k}", x) for k, x in (enumerate(value) if isinstance(value, list | tuple) else items)
        )


def buildable(optimizer: Any) -> Any:
    """Building adds variables to an optimiser, so that happens to a copy."""
    strategy = tf.distribute.get_strategy()  # Refuses to be copied.
    return optimizer if optimizer.built else _copied(optimizer, {id(strategy): strategy})


@contextmanager
def standing_in(twins: Mapping[str, Any], originals: Mapping[str, Any]) -> Iterator[None]:
    """Gives each original the state of its twin, for code that reaches the original by its own ways."""

    def swap() -> None:
        for key, twin in twins.items():
            first, second = vars(twin), vars(originals[key])
            object.__setattr__(twin, "__dict__", second)
            object.__setattr__(originals[key], "__dict__", first)

    swap()
    try:
        yield
    finally:
        swap()


def _copied(optimizer: Any, memo: dict[int, Any]) -> Any:
    """Keras copies through the config, which loses weight-decay exclusions and refuses plain schedules."""
    twin = memo[id(optimizer)] = object.__new__(type(optimizer))
    for part in vars(optimizer).values():
        if isinstance(part, keras.Optimizer):
            _copied(part, memo)
    vars(twin).update(copy.deepcopy(vars(optimizer), memo))
    return twin
