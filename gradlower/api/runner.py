"""Calls a compiled file from Python, with checked arrays."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from threading import Lock

import numpy as np
from numpy.typing import ArrayLike

from gradlower.backends.loaded import Loaded, Signature, TensorSpec
from gradlower.dialects.dtypes import Array, dtype_of_numpy
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.errors import Diagnostic, InputError, Location, suggest
from gradlower.frontends.arrays import checked_array
from gradlower.registry import provided

_MOST_LISTED = 8


class Runner:
    """A compiled file on its runtime. A call with a wrong name, shape or type changes nothing."""

    def __init__(self, path: str | PathLike[str]) -> None:
        loaders = provided("LOADERS")
        kinds = " or ".join(sorted(loaders))
        if not isinstance(path, str | PathLike):
            raise InputError(f"a Runner takes the path of a {kinds} file, not {type(path).__name__}")
        self._location = Location(str(path))
        if (loader := loaders.get(Path(path).suffix.lower())) is None:
            raise self._error(f"not a {kinds} file; make one with `gradlower compile`")
        self._loaded: Loaded = import_module(loader).load(Path(path))
        self._turn = Lock()  # Calls share the runtime's memory.

    @property
    def signatures(self) -> dict[str, Signature]:
        """The `inputs` and `outputs` of each, which map names to a `shape` and a `dtype`."""
        return {key: Signature(*map(dict, x)) for key, x in self._loaded.signatures.items()}

    def call(self, signature: str, /, **inputs: ArrayLike) -> dict[str, Array]:
        """Runs one signature. An array must have the input's own type; Python's numbers take it."""
        if signature not in (known := self._loaded.signatures):
            message = f"there is no signature '{signature}'; the file has {_listed(known)}"
            raise self._error(message + suggest(str(signature), known))
        arrays = _checked(inputs, known[signature].inputs, "input", f"'{signature}' takes")
        with self._turn:
            return {name: np.asarray(x) for name, x in self._loaded.call(signature, arrays).items()}

    def get_weights(self) -> dict[str, Array]:
        """A copy of every variable, under the names of `--weights-io`."""
        self._weights()
        with self._turn:
            return {name: np.asarray(x) for name, x in self._loaded.get_weights().items()}

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Assigns every variable, from what `get_weights` gave on this target or another."""
        if not isinstance(weights, Mapping):
            raise InputError(
                f"set_weights takes a mapping from names to arrays, not {type(weights).__name__}"
            )
        with self._turn:
            self._loaded.set_weights(_checked(weights, self._weights(), "weight", "the model has"))

    def _weights(self) -> Mapping[str, TensorSpec]:
        if self._loaded.weights is None:
            raise self._error("the file gives no access to its weights; compile it with --weights-io")
        return self._loaded.weights

    def _error(self, message: str) -> InputError:
        return InputError(Diagnostic(message, self._location))


def _checked(
    given: Mapping[str, ArrayLike], specs: Mapping[str, TensorSpec], noun: str, owner: str
) -> dict[str, Array]:
    missing, expected = [name for name in specs if name not in given], f"{owner} {_listed(specs)}"
    for name in (name for name in given if name not in specs):
        raise InputError(f"there is no {noun} '{name}'; {expected}{suggest(str(name), missing)}")
    if missing:
        raise InputError(f"the {noun} '{missing[0]}' is missing; {expected}")
    return {name: _array(f"the {noun} '{name}'", given[name], spec) for name, spec in specs.items()}


def _array(subject: str, given: ArrayLike, spec: TensorSpec) -> Array:
    if (dtype := dtype_of_numpy(spec.dtype)) is None:  # Strings, which the runtime checks itself.
        return np.asarray(given)
    declared = Tensor(dtype, tuple(Size.fresh() if size is None else size for size in spec.shape))
    return np.require(checked_array(subject, given, declared), requirements=["C", "A"])


def _listed(names: Mapping[str, object]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return (", ".join(list(names)[:_MOST_LISTED]) or "none") + more
