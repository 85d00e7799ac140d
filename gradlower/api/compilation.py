"""The steps of `compile` around the passes: reading any source, and writing the result."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from os import PathLike
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.dialects.functions import entry_points
from gradlower.errors import InputError, Source, is_text, read_bytes
from gradlower.formats.files import Format, compiled_format, write_atomically
from gradlower.formats.mlir import parse_mlir, print_mlir
from gradlower.formats.programs import is_tflite, read_program
from gradlower.formats.tensorflow_sources import needs_tensorflow, read_tensorflow, refuse_example
from gradlower.passes.batch_size import check_batch_size, fix_batch_size
from gradlower.passes.dispatch import dispatch_by_mode
from gradlower.passes.options import Options
from gradlower.passes.pipeline import compile_module
from gradlower.passes.raising import lower_with_builtins_raised
from gradlower.passes.state.weights_io import without_file_signatures
from gradlower.passes.verify import verify
from gradlower.rules.model import Rule
from gradlower.targets import target_named
from gradlower.targets.modes import Mode

if TYPE_CHECKING:
    from gradlower.formats.tensorflow_graphs import Signatures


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


@dataclass(frozen=True)
class Compiled:
    module: ModuleOp
    entries: list[FuncOp]
    dropped: list[str]  # The keys of the signatures that used files.
    target: str
    modes: list[Mode]  # The signatures, where one entry runs them all. Otherwise empty.
    notices: list[str]

    def tflite(self) -> bytes:
        return bytes(self._flatbuffer())

    def _flatbuffer(self) -> bytearray:
        from gradlower.formats.tflite_writer import write_tflite  # LiteRT's schema is slow to import.

        return write_tflite(self.module, self.entries)

    def save(self, output: str | PathLike[str]) -> bytes | bytearray:
        """What was written, without the copy of the weights that `bytes` would cost."""
        is_ir = compiled_format(output) is Format.MLIR
        content = print_mlir(self.module).encode() if is_ir else self._flatbuffer()
        write_atomically(output, content)
        return content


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


def compile_loaded(module: ModuleOp, signature: str | None, options: Options) -> Compiled:
    """May change `module`."""

    def lower(raised: ModuleOp) -> Compiled:
        entries, dropped = without_file_signatures(
            raised, entry_points(raised, signature), options.weights_io
        )
        notices: dict[str, None] = {}
        compile_module(raised, entries, _collecting(notices, options))
        modes: list[Mode] = []
        if target_named(options.target).runs_one_subgraph and len(entries) > 1:
            entries, modes = dispatch_by_mode(raised, entries, options)
        return Compiled(raised, entries, dropped, options.target, modes, list(notices))

    return lower_with_builtins_raised(module, options, lower)


def _collecting(notices: dict[str, None], options: Options) -> Options:
    """Options that gather what the target has to say about the rules that fire."""
    texts = target_named(options.target).notices

    def on_fire(rule: Rule, op: Operation) -> None:
        if rule.name in texts:
            notices[texts[rule.name]] = None
        if options.on_fire:
            options.on_fire(rule, op)

    return replace(options, on_fire=on_fire)
