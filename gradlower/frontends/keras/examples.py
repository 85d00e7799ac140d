"""Example batches, which say what a Keras model's inputs and labels look like."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gradlower.errors import InputError, plural


class Example:
    """Batches, each `(x, y)` as for `fit` or a mapping from the names of `train`'s inputs."""

    def __init__(self, given: object) -> None:
        self._batches: list[Any] = [] if given is None else given if isinstance(given, list) else [given]
        if not all(
            isinstance(x, Mapping) or (isinstance(x, tuple) and 0 < len(x) < 3) for x in self._batches
        ):
            raise InputError("an example is a tuple (x, y), a mapping of arrays by name, or a list of those")

    def structure(self) -> Any:
        """How the model is called, for one that does not know. None without a batch."""
        return next((x[0] if isinstance(x, tuple) else x.get("x") for x in self._batches), None)

    def specs(self, stem: str, names: Sequence[str]) -> list[list[Any]]:
        """For each batch that has them, the types of its inputs (`x`) or labels (`y`), in order."""
        found = (_arrays(batch, stem, names) for batch in self._batches)
        batches = [list(map(_spec, names, arrays)) for arrays in found if arrays]
        for name, specs in zip(names, zip(*batches, strict=True), strict=False):
            if len({(spec.dtype, spec.shape.rank) for spec in specs}) > 1:
                raise InputError(f"the examples differ in the type or the rank of '{name}'")
        if len(batches) < len(self._batches) and (batches or stem == "x"):
            raise InputError(f"an example has no '{names[0]}'")
        return batches

    def check_names(self, names: Sequence[str]) -> None:
        for key in (key for x in self._batches if isinstance(x, Mapping) for key in x if key not in names):
            raise InputError(f"the example has '{key}', and the model takes {', '.join(names)}")


def _arrays(batch: Any, stem: str, names: Sequence[str]) -> list[Any]:
    if isinstance(batch, tuple):
        part = dict(zip("xy", batch, strict=False)).get(stem)
        if not isinstance(part, Mapping) or len(names) == 1:
            arrays = [] if part is None else keras.tree.flatten(part)
            if len(arrays) not in (0, len(names)):
                raise InputError(
                    f"the example's {stem} must be {plural(len(names), 'array')}, not {len(arrays)}"
                )
            return arrays
        batch = {f"{stem}_{'_'.join(map(str, path))}": x for path, x in keras.tree.flatten_with_path(part)}
    elif not any(name in batch for name in names):
        return []
    for name in (name for name in names if name not in batch):
        raise InputError(f"the example has no '{name}'; it needs {', '.join(names)}")
    return [batch[name] for name in names]


def _spec(name: str, given: Any) -> Any:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf" or not array.ndim or not array.size:
        found = f"{array.dtype}{list(array.shape)}"
        raise InputError(f"the example's '{name}' must be rows of numbers or booleans, not {found}")
    return tf.TensorSpec(array.shape, "float32" if array.dtype.name == "float64" else array.dtype.name, name)


def common_sizes(specs: Sequence[Any]) -> list[int | None]:
    """None where the batches differ."""
    return [x[0] if len(set(x)) == 1 else None for x in zip(*(spec.shape for spec in specs), strict=True)]
