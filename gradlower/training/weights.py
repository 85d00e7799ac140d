"""Trained weights as a user hands them to `freeze`, checked."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from os import PathLike

import numpy as np

from gradlower.dialects.dtypes import Array
from gradlower.errors import InputError, suggest
from gradlower.frontends.arrays import read_npz

_MOST_LISTED = 3


def read_weights(given: object) -> dict[str, Array]:
    if isinstance(given, str | PathLike):
        given = read_npz(given)
    if not isinstance(given, Mapping):
        raise InputError(f"the weights are an .npz file or a mapping of arrays, not {type(given).__name__}")
    return {str(name): _numbers(str(name), x) for name, x in given.items()}


def _numbers(name: str, given: object) -> Array:
    try:
        if (array := np.asarray(given)).dtype.kind in "biuf":
            return array
    except ValueError:
        pass
    raise InputError(f"the weight '{name}' is no array of real numbers")


def check_names(weights: Collection[str], known: Collection[str], needed: Collection[str]) -> None:
    for name in (name for name in weights if name not in known):
        advice = suggest(name, known) or "; give what its get_weights or get_parameters returned, by name"
        raise InputError(f"the model has no weight '{name}'{advice}")
    if missing := sorted(set(needed) - set(weights)):
        rest = f" and {len(missing) - _MOST_LISTED} more" * (len(missing) > _MOST_LISTED)
        raise InputError(f"the weights lack {', '.join(map(repr, missing[:_MOST_LISTED]))}{rest}")


def checked(name: str, value: Array, shape: tuple[int, ...], may_be_infinite: bool = False) -> Array:
    """A file stores a scalar with the shape [1]."""
    if value.shape != shape and (value.shape, shape) != ((), (1,)):
        raise InputError(f"the weight '{name}' must have the shape {list(shape)}, not {list(value.shape)}")
    if not may_be_infinite and not np.isfinite(value).all():
        raise InputError(
            f"the weight '{name}' holds NaN or an infinity; train again at a lower learning rate"
        )
    return value
