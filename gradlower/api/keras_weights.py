"""`load_weights`: what a device learnt, back in the Keras model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from os import PathLike

from numpy.typing import ArrayLike

from gradlower.errors import InputError
from gradlower.frontends.arrays import read_npz
from gradlower.frontends.tensorflow.sources import needs_tensorflow


def load_weights(
    model: object, weights: Mapping[str, ArrayLike] | str | PathLike[str], *, example: object = None
) -> None:
    """Puts the result of `get_weights` or `get_parameters`, or an .npz file of it, into a Keras model.

    The optimiser gets its state too, if that is there. After an error nothing has changed.
    `example` is as for `compile`, and serves only a model whose inputs cannot be guessed.
    """
    if isinstance(model, str | PathLike | Mapping) or not needs_tensorflow(model):
        raise InputError(f"load_weights takes a Keras model first, not {type(model).__name__}")
    if isinstance(weights, str | PathLike):
        weights = read_npz(weights)
    if not isinstance(weights, Mapping) or not all(isinstance(name, str) for name in weights):
        found = type(weights).__name__
        raise InputError(f"the weights are arrays by name, or an .npz file's path, not {found}")
    from gradlower.frontends.keras.restoring import restore  # It imports Keras.

    for notice in restore(model, weights, example):
        warnings.warn(notice, stacklevel=2)
