"""The sources that need TensorFlow: SavedModel folders, Keras files, and objects from either library.

Importing this module does not import TensorFlow.
"""

from __future__ import annotations

import ctypes
import logging
import os
import platform
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from gradlower.errors import Diagnostic, GradlowerError, InputError, Location, is_text, note, read_bytes
from gradlower.frontends.programs import HDF5_IDENTIFIER
from gradlower.frontends.request import Request

if TYPE_CHECKING:
    from gradlower.frontends.tensorflow.graphs import Signatures

_LIBRARIES = ("tensorflow", "keras")
_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_TERMINAL_STYLE = re.compile(r"\x1b\[\d+m")  # Keras prints part of its errors in bold.
_M_MMAP_THRESHOLD, _MAPPED_BYTES = -3, 1 << 18  # A block of this size gets pages of its own.


def needs_tensorflow(source: object) -> bool:
    if isinstance(source, str) and is_text(source):
        return False
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return os.path.isdir(path) or path.suffix.lower() in _KERAS_SUFFIXES or path.name == "saved_model.pb"
    if isinstance(source, Mapping):
        return bool(source) and not any(
            isinstance(x, str) or not needs_tensorflow(x) for x in source.values()
        )
    return any(base.__module__.partition(".")[0] in _LIBRARIES for base in type(source).__mro__)


def read_tensorflow(source: Any, request: Request) -> tuple[ModuleOp, Signatures]:
    """The program, and the TensorFlow functions that it stands for."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    place = Location(str(path)) if path else None
    if path:
        path = _checked(path.parent if path.name == "saved_model.pb" else path)
    if not all(map(find_spec, _LIBRARIES)):
        message = "reading this needs TensorFlow; install it with: pip install 'gradlower[tensorflow]'"
        raise InputError(Diagnostic(message, place))
    if request.consumes_source and "tensorflow" not in sys.modules:
        _give_freed_memory_back()
    with _quiet():
        try:
            loaded, notices = _loaded(path, request.signature) if path else (source, [])
            signatures = _signatures(loaded, request)
        except GradlowerError as error:
            if not error.__cause__:
                raise
            (fault,) = error.diagnostics
            notes = (*_reasons(error.__cause__), *fault.notes)
            raise InputError(Diagnostic(fault.message, place, notes)) from error
        except Exception as error:  # Loading and tracing run the model's own code, which may raise anything.
            raise InputError(
                Diagnostic("TensorFlow cannot load or trace this", place, _reasons(error))
            ) from error
        signatures.notices += notices
        return signatures.module(str(path or type(source).__name__), request.consumes_source), signatures


def _give_freed_memory_back() -> None:
    """Otherwise oneDNN's allocator keeps it for good, and glibc leaves holes between the weights."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _MAPPED_BYTES)


def _reasons(error: BaseException) -> tuple[Diagnostic, ...]:
    reason = f"{type(error).__name__}: {_TERMINAL_STYLE.sub('', str(error)).strip()}"
    return tuple(map(note, (reason, *getattr(error, "__notes__", ()))))


def _checked(path: Path) -> Path:
    """Finds the plain mistakes before TensorFlow's import, which takes seconds."""
    if not os.path.isdir(path) and (suffix := path.suffix.lower()) in _KERAS_SUFFIXES:
        if not zipfile.is_zipfile(path) and not read_bytes(path).startswith(HDF5_IDENTIFIER):
            raise InputError(
                Diagnostic(f"not a {suffix} file; write one with model.save", Location(str(path)))
            )
    elif not any(path.glob("saved_model.pb*")):
        message = "this folder has no saved_model.pb; write one with tf.saved_model.save"
        raise InputError(Diagnostic(message, Location(str(path))))
    return path


@contextmanager
def _quiet() -> Iterator[None]:
    """TensorFlow reports on CPU features and unsaved custom gradients, which mean nothing here."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def _loaded(path: Path, signature: str | None) -> tuple[Any, list[str]]:
    """The object in a file or folder, and notices."""
    from gradlower.frontends.tensorflow.files import load_keras_model, load_saved_model

    if path.is_dir():
        return load_saved_model(path), []
    if not (signature or "").startswith("infer"):
        return load_keras_model(path)
    with suppress(Exception):  # `infer` can do without a loss or an optimiser that only its author has.
        return load_keras_model(path)[0], []
    return load_keras_model(path, with_optimizer=False)


def _signatures(source: Any, request: Request) -> Signatures:
    import keras
    import tensorflow as tf

    from gradlower.frontends.keras.models import keras_signatures
    from gradlower.frontends.tensorflow.graphs import Signatures

    if isinstance(source, keras.Model):
        return keras_signatures(source, request)
    request.check_finished_program()
    if isinstance(source, Mapping):
        functions = dict(source)
    elif isinstance(source, tf.types.experimental.PolymorphicFunction):
        functions = {source.__name__ if source.__name__.isidentifier() else "main": source}
    elif isinstance(source, tf.types.experimental.ConcreteFunction):
        functions = {source.graph.name if source.graph.name.isidentifier() else "main": source}
    else:
        functions = dict(getattr(source, "signatures", None) or _methods(source))
    if not functions:
        raise InputError(
            "there is nothing to compile: give a tf.Module some tf.functions with an input_signature, "
            "and pass those as `signatures` when you save it"
        )
    return Signatures({key: _concrete(key, function) for key, function in functions.items()}, source)


def _methods(module: Any) -> Iterator[tuple[str, Any]]:
    """The public tf.functions that have an input signature, in the order of their definition."""
    import tensorflow as tf

    members = {k: v for owner in (*reversed(type(module).__mro__), module) for k, v in vars(owner).items()}
    for name, member in members.items():
        is_public = name == "__call__" or not name.startswith("_")
        if is_public and isinstance(member, tf.types.experimental.ConcreteFunction):
            yield name, member
        elif is_public and isinstance(member, tf.types.experimental.PolymorphicFunction):
            method = getattr(module, name)
            if method.input_signature is not None or not method.function_type.parameters:
                yield name, method


def _concrete(key: str, function: Any) -> Any:
    if not hasattr(function, "get_concrete_function"):
        return function
    if function.input_signature is None and function.function_type.parameters:
        raise InputError(
            f"the tf.function '{key}' has no input_signature; give it one, "
            "or pass the result of its get_concrete_function(...)"
        )
    return function.get_concrete_function()
