"""Example batches, which say what a Keras model's inputs and labels look like."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gradlower.errors import InputError, plural

WEIGHT = "sample_weight"
_STEMS = ("x", "y", WEIGHT)


class Example:
    """Batches, each `(x, y)` or `(x, y, sample_weight)` as for `fit`, or a mapping from `train`'s inputs."""

    def __init__(self, given: object) -> None:
        self._batches: list[Any] = [] if given is None else given if isinstance(given, list) else [given]
        if not all(
            isinstance(x, Mapping) or (isinstance(x, tuple) and 0 < len(x) <= len(_STEMS))
            for x in self._batches
        ):
            raise InputError("an example is a tuple (x, y), a mapping of arrays by name, or a list of those")

    def structure(self, stem: str) -> Any:
        """How the arrays of one stem are nested, for a model that does not know. None without any."""
        return next((part for x in self._batches if (part := _part(x, stem)) is not None), None)

    def has(self, stem: str) -> bool:
        return self.structure(stem) is not None

    def present(self, stem: str, names: Sequence[str], needed: Sequence[str]) -> list[str]:
        """Which of these arrays the example has, if it has no fewer than the needed ones."""
        part = self.structure(stem)
        leaves = keras.tree.flatten(part)
        if isinstance(part, Mapping):
            paths = (path for path, x in keras.tree.flatten_with_path(part) if x is not None)
            given = {"_".join(map(str, (stem, *path))) for path in paths}
        else:
            given = {
                x
                for x, leaf in zip(names, leaves, strict=False)
                if leaf is not None and len(leaves) == len(names)
            }
        return [name for name in names if name in needed or name in given]

    def specs(self, stem: str, names: Sequence[str]) -> list[list[Any]]:
        """For each batch that has them, the types of its inputs (`x`), labels (`y`) or weights, in order."""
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
            if not str(key).startswith(WEIGHT):
                raise InputError(f"the example has '{key}', and the model takes {', '.join(names)}")


def _part(batch: Any, stem: str) -> Any:
    if isinstance(batch, tuple):
        return dict(zip(_STEMS, batch, strict=False)).get(stem)
    named = {key[len(stem) + 1 :]: x for key, x in batch.items() if str(key).startswith(f"{stem}_")}
    return batch.get(stem, named or None)


def _arrays(batch: Any, stem: str, names: Sequence[str]) -> list[Any]:
    if isinstance(batch, tuple):
        part = _part(batch, stem)
        if not isinstance(part, Mapping) or len(names) == 1:
            arrays = [x for x in keras.tree.flatten(part) if x is not None]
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
