"""Reads any source, and verifies it."""

from __future__ import annotations

from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from gradlower.dialects.functions import entry_points
from gradlower.errors import InputError, Source, is_text, read_bytes
from gradlower.frontends.mlir.text import parse_mlir
from gradlower.frontends.programs import is_tflite, read_program
from gradlower.frontends.tensorflow.sources import needs_tensorflow, read_tensorflow, refuse_example
from gradlower.passes.batch_size import check_batch_size, fix_batch_size
from gradlower.passes.verify import verify

if TYPE_CHECKING:
    from gradlower.frontends.tensorflow.graphs import Signatures


@dataclass(frozen=True)
class Loaded:
    """A verified module, and what it was read from."""

    module: ModuleOp
    tflite: bytes | None = field(default=None, repr=False)
    tensorflow: Signatures | None = None

    @property
    def notices(self) -> list[str]:
        """What reading had to guess or leave out."""
        return self.tensorflow.notices if self.tensorflow else []


def load_source(
    source: object, signature: str | None = None, batch_size: int | None = None, example: object = None
) -> Loaded:
    check_batch_size(batch_size)
    loaded = _read(source, signature, batch_size, example)
    verify(loaded.module)
    if batch_size is not None:
        fix_batch_size(entry_points(loaded.module, signature), batch_size)
    return loaded


def _read(source: object, signature: str | None, batch_size: int | None, example: object) -> Loaded:
    if needs_tensorflow(source):
        module, signatures = read_tensorflow(source, batch_size, signature, example)
        return Loaded(module, tensorflow=signatures)
    refuse_example(example)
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
