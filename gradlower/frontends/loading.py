"""Reads any source, and verifies it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from gradlower.errors import InputError, Source, is_text, read_bytes
from gradlower.frontends.mlir.text import parse_mlir
from gradlower.frontends.programs import is_tflite, read_program
from gradlower.frontends.request import Request
from gradlower.frontends.tensorflow.sources import needs_tensorflow, read_tensorflow
from gradlower.passes.batch_size import fix_batch_sizes
from gradlower.passes.verify import verify

if TYPE_CHECKING:
    from gradlower.frontends.tensorflow.graphs import Signatures


@dataclass(frozen=True)
class Loaded:
    """A verified module, and what it was read from."""

    module: ModuleOp
    tflite: bytes | None = field(default=None, repr=False)
    tensorflow: Signatures | None = None
    notices: Sequence[str] = ()  # What reading had to guess or leave out.


@dataclass(frozen=True)
class Derived:
    """A source whose signatures another command builds from `origin`. `compile` takes it as any other."""

    origin: object  # What the output must not overwrite.
    build: Callable[[Request], Loaded]


def load_source(source: object, signature: str | None = None) -> Loaded:
    return load_requested(source, Request(signature))


def load_requested(source: object, request: Request) -> Loaded:
    loaded = _read(source, request)
    verify(loaded.module)
    fix_batch_sizes(loaded.module, request.signature, request.batch_sizes)
    return loaded


def _read(source: object, request: Request) -> Loaded:
    if isinstance(source, Derived):
        return source.build(request)
    if needs_tensorflow(source):
        module, signatures = read_tensorflow(source, request)
        return Loaded(module, tensorflow=signatures, notices=signatures.notices)
    request.check_finished_program()
    if isinstance(source, ModuleOp):
        return Loaded(source.clone())
    if isinstance(source, str) and is_text(source):
        return Loaded(parse_mlir(Source.of(source)))
    if not isinstance(source, str | PathLike | bytes):
        raise InputError(
            "a program is a path, MLIR text, a .tflite file's bytes, an xDSL module, a tf.function, "
            f"a tf.Module or a Keras model, not {type(source).__name__}"
        )
    content, name = (source, "<bytes>") if isinstance(source, bytes) else (read_bytes(source), str(source))
    return Loaded(read_program(content, name), content if is_tflite(content, name) else None)
