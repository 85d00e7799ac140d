"""Output that appears whole or not at all, and destroys no input."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from enum import Enum
from os import PathLike
from pathlib import Path

from gradlower.backends.backend import Backend
from gradlower.backends.content import Content, write_content
from gradlower.errors import Diagnostic, InputError, Location, read_bytes
from gradlower.frontends.mlir.text import print_mlir
from gradlower.frontends.programs import is_tflite
from gradlower.passes.compilation import Compilation

# Formats that gradlower reads and never writes.
_SOURCE_SUFFIXES = (".keras", ".h5", ".hdf5", ".pb", ".pbtxt", ".rules", ".td")
_SAVED_MODEL_FILES = ("*.pb", "*.pbtxt", "variables/**/*", "assets*/**/*")


class Format(Enum):
    """What a command writes."""

    TFLITE = "a .tflite model"
    MLIR = "MLIR text"
    NPZ = "an .npz archive"
    C = "C source"
    HEADER = "a C header"
    SVG = "a picture"


_FORMATS = {".tflite": Format.TFLITE, ".mlir": Format.MLIR, ".c": Format.C, ".h": Format.HEADER}


def compiled_outputs(output: str | PathLike[str], backend: Backend) -> dict[str, Format]:
    """The files that `-o` stands for, its own first. A name that ends in .mlir gets the final IR."""
    if Path(output).suffix.lower() == ".mlir":
        return {str(output): Format.MLIR}
    first, *others = backend.suffixes
    suffix = Path(output).suffix
    if suffix != first and (others or suffix.lower() in _FORMATS.keys() - {first}):
        raise InputError(
            f"--target {backend.name} writes {' and '.join(backend.suffixes)} files; "
            f"give the output a name such as net{first}, not '{output}'"
            + ", or use --target c"
            * (suffix == ".c")
        )
    return {str(output): _FORMATS[first], **{str(Path(output).with_suffix(x)): _FORMATS[x] for x in others}}


def compiled_files(
    compilation: Compilation, backend: Backend, output: str | PathLike[str]
) -> dict[str, Content]:
    """The content of each, without the copy of the weights that `bytes` would cost."""
    outputs = compiled_outputs(output, backend)
    if outputs[str(output)] is Format.MLIR:
        return {str(output): print_mlir(compilation.module).encode()}
    return dict(zip(outputs, backend.files(compilation, Path(output).stem), strict=True))


def check_output(
    output: str | PathLike[str],
    written: Format,
    program: object,
    rule_files: Iterable[Path],
    arrays: Path | None = None,
) -> None:
    """Refuses an output that would replace an input, or any model or rule file, with another format."""
    if not os.path.isfile(output):
        return

    def is_output(path: Path) -> bool:
        return os.path.exists(path) and path.samefile(output)

    if any(map(is_output, _files_of(program))) and _program_format(Path(output)) is not written:
        lost = "the program"
    elif any(map(is_output, rule_files)):
        lost = "a rule file"
    elif arrays and is_output(arrays) and written is not Format.NPZ:
        lost = "the inputs"
    elif (suffix := Path(output).resolve().suffix).lower() in _SOURCE_SUFFIXES:
        lost = f"a {suffix} file"
    else:
        return
    message = f"the output would overwrite {lost} with {written.value}; give it a name of its own"
    raise InputError(Diagnostic(message, Location(str(output))))


def _files_of(program: object) -> list[Path]:
    if not isinstance(program, str | PathLike) or not os.path.exists(program):
        return []
    path = Path(program)
    folder = path.parent if path.name == "saved_model.pb" else path
    return [path, *(file for pattern in _SAVED_MODEL_FILES for file in folder.glob(pattern))]


def _program_format(path: Path) -> Format | None:
    """The format of a file of a program, if gradlower writes that too. Its name may be anything."""
    content = read_bytes(path)
    if is_tflite(content, ""):
        return Format.TFLITE
    return Format.MLIR if b"func.func" in content and b"\0" not in content else None


def write_atomically(path: str | PathLike[str], content: Content) -> None:
    with _drafted(path, content):
        pass


@contextmanager
def written_afterwards(files: Mapping[str, Content]) -> Iterator[None]:
    """Drafts the files before the block, and puts them in place only if all that succeeds."""
    with ExitStack() as drafts:
        for path, content in files.items():
            drafts.enter_context(_drafted(path, content))
        yield


@contextmanager
def _drafted(path: str | PathLike[str], content: Content) -> Iterator[None]:
    try:
        if Path(path).exists() and not Path(path).is_file():  # /dev/null or a pipe must not be replaced.
            with open(path, "wb") as stream:
                yield
                write_content(stream, content)
            return
        final = Path(os.path.realpath(path))
        draft = final.with_name(f".gradlower-{os.urandom(8).hex()}.tmp")
        try:
            with draft.open("wb") as stream:
                write_content(stream, content)
            if final.exists():
                draft.chmod(final.stat().st_mode)
            yield
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(Diagnostic(f"cannot write: {error.strerror}", Location(str(path)))) from None
