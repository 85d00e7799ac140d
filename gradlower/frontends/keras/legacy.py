"""Keras 2's HDF5 files, respelt so that Keras 3 reads the same model from them."""

from __future__ import annotations

import json
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import keras

# Keras 3 refuses these settings in some classes. With these values they change nothing.
_DEFAULTS = {"time_major": False, "groups": 1, "noise_shape": None, "reduction": "auto"}
# What Keras 2 wrote and never used, by the start of a class's name.
_UNUSED = {
    ("DepthwiseConv", "SeparableConv"): ("kernel_initializer", "kernel_regularizer", "kernel_constraint"),
    ("SpatialDropout",): ("trainable",),
}


def is_keras_2(path: Path) -> bool:
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return file.attrs.get("keras_version", "")[:1] in ("2", b"2")
    metadata = zipfile.Path(path, "metadata.json")
    return metadata.exists() and b'"keras_version": "2' in metadata.read_bytes()


def respelt(path: Path) -> Any:
    """A copy of an HDF5 file, in memory."""
    file = h5py.File(BytesIO(path.read_bytes()), "r+")
    hook = _respelt if is_keras_2(path) else _checked
    for key in {"model_config", "training_config"}.intersection(file.attrs):
        file.attrs[key] = json.dumps(json.loads(file.attrs[key], object_hook=hook))
    return file


def _checked(entry: dict[str, Any]) -> dict[str, Any]:
    """Keras drops a list of several axes from an HDF5 file without a word."""
    config = entry.get("config")
    if isinstance(config, dict) and isinstance(axes := config.get("axis"), list | dict) and len(axes) > 1:
        raise ValueError(f"Keras cannot read the several axes of '{config.get('name')}' from an HDF5 file")
    return entry


def _respelt(entry: dict[str, Any]) -> dict[str, Any]:
    if "class_name" not in entry or not isinstance(config := entry.get("config"), dict):
        return entry
    unused = [key for kinds, keys in _UNUSED.items() if entry["class_name"].startswith(kinds) for key in keys]
    if entry["class_name"] in vars(keras.losses):
        unused.append("fn")  # The class says which.
    entry["config"] = {k: x for k, x in config.items() if k not in unused and (k, x) not in _DEFAULTS.items()}
    return _checked(entry)


def restore_activations(model: Any) -> None:
    """Keras 2's `hard_sigmoid` has a slope of 1/5, and Keras 3's has 1/6."""
    for layer in model._flatten_layers():
        for key in ("activation", "recurrent_activation"):
            if vars(layer).get(key) is keras.activations.hard_sigmoid:
                setattr(layer, key, lambda x: keras.ops.clip(0.2 * x + 0.5, 0.0, 1.0))
