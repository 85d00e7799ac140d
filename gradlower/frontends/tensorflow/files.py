"""Loads SavedModel folders, and Keras files in safe mode."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import keras
import numpy as np
import tensorflow as tf
from keras.src.legacy.saving import legacy_h5_format
from keras.src.saving import saving_lib, serialization_lib
from tensorflow.python.saved_model import load, loader_impl

from gradlower.errors import InputError
from gradlower.frontends.keras import legacy

_LARGE_ARCHIVE_BYTES = 1 << 24


def load_saved_model(folder: Path) -> Any:
    saved = loader_impl.parse_saved_model(str(folder))
    for graph in (meta_graph.object_graph_def for meta_graph in saved.meta_graphs):
        if any(node.slot_variables for node in graph.nodes):
            options = tf.train.CheckpointOptions(), tf.saved_model.LoadOptions()
            return _SlotLoader(graph, saved, str(folder), *options, filters=None).get(0)
    return tf.saved_model.load(str(folder))


class _SlotLoader(load.Loader):  # type: ignore[misc]
    """TensorFlow leaves it to an optimiser's class to make its slots, and Keras 2's classes are gone."""

    def _recreate_user_object(self, proto: Any, node_id: int) -> Any:
        nodes = self._proto.nodes
        if not (slots := nodes[node_id].slot_variables):
            return super()._recreate_user_object(proto, node_id)
        variables = [self._recreate_variable(nodes[x.slot_variable_node_id].variable)[0] for x in slots]
        return _SlotOwner(variables), setattr


class _SlotOwner(tf.__internal__.tracking.AutoTrackable):  # type: ignore[misc]
    """Stands in for an optimiser. The loader asks for the slots in the order in which they were saved."""

    def __init__(self, variables: list[Any]) -> None:
        self.__dict__.update(_unclaimed=iter(variables), _claimed={})  # Attributes would be tracked.

    def add_slot(self, var: Any, slot_name: str) -> Any:
        return self._claimed.setdefault((id(var), slot_name), next(self._unclaimed))

    def _create_or_restore_slot_variable(self, variable: Any, slot_name: str, **_: Any) -> Any:
        return self._claimed[id(variable), slot_name]


def load_keras_model(path: Path, with_optimizer: bool = True) -> tuple[Any, list[str]]:
    """The model, and notices."""
    try:
        return _load_keras_model(path, with_optimizer)
    except Exception as error:  # Keras raises many kinds.
        if not legacy.is_keras_2(path):
            raise
        raise InputError(
            "Keras 3 cannot load this file of Keras 2; load it with tf_keras, and write train and infer "
            "as the tf.functions of a tf.Module"
        ) from error


def _load_keras_model(path: Path, with_optimizer: bool) -> tuple[Any, list[str]]:
    """The content tells the format: Keras 2 also wrote HDF5 to .keras files."""
    # The argument `safe_mode` yields to a setting of the process, and misses the loss in an HDF5 file.
    with serialization_lib.SafeModeScope(True), warnings.catch_warnings():
        # Keras says this of an optimiser that was saved before its first step, and so has no slots to lose.
        warnings.filterwarnings("ignore", "Skipping variable loading .* saved optimizer has [12] variables")
        if not h5py.is_hdf5(path):
            with _opened_archive(path) as source:
                return saving_lib.load_model(source, compile=with_optimizer, safe_mode=True), []
        with legacy.respelt(path) as file:
            # A Keras that ignores safe mode for HDF5 has no such argument, and so loads nothing.
            model = legacy_h5_format.load_model_from_hdf5(file, compile=with_optimizer, safe_mode=True)
            if legacy.is_keras_2(path):
                legacy.restore_activations(model)
            if not (model.compiled and "optimizer_weights" in file) or _restore_optimizer(model, file):
                return model, []
    return model, ["the optimiser starts afresh: Keras 3 cannot use the state that this file holds for it"]


@contextmanager
def _opened_archive(path: Path) -> Iterator[Any]:
    """Keras would hold a whole archive in memory beside the model, so it gets a large one as a folder."""
    with ExitStack() as stack:
        source: Any = stack.enter_context(path.open("rb"))
        with zipfile.ZipFile(source) as archive, suppress(OSError):  # The disk may be full.
            # An archive that would expand is left to Keras, which guards against that.
            if _LARGE_ARCHIVE_BYTES <= sum(x.file_size for x in archive.infolist()) <= path.stat().st_size:
                archive.extractall(folder := stack.enter_context(TemporaryDirectory()))
                source = folder
        yield source


def _restore_optimizer(model: Any, file: Any) -> bool:
    """Whether the saved state fits. Keras builds an HDF5 file's optimiser for none of the layers' weights."""
    optimizer = model.optimizer = keras.optimizers.deserialize(keras.optimizers.serialize(model.optimizer))
    optimizer.build(model.trainable_weights)
    saved = list(map(np.asarray, legacy_h5_format.load_optimizer_weights_from_hdf5_group(file)))
    # Before its first step, an optimiser has counted nothing and its slots are empty.
    if not any(x.any() for x in saved if x.shape or x.dtype.kind == "i"):
        return True
    is_in_order = str(file.attrs.get("keras_version")).startswith("3")  # Keras 2 lists the slots differently.
    if fits := is_in_order and [x.shape for x in saved] == [tuple(x.shape) for x in optimizer.variables]:
        optimizer.set_weights(saved)
    return fits
