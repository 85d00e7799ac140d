"""`freeze`: a model and its trained weights, as a file for inference alone."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from gradlower.api.outputs import Format, check_output, compiled_files, compiled_outputs, written_afterwards
from gradlower.backends import DEFAULT_TARGET, target_named
from gradlower.backends.content import Content
from gradlower.backends.tflite.loader import dispatched_modes
from gradlower.backends.tflite.schema.container import unpack_model
from gradlower.backends.tflite.writer import write_tflite
from gradlower.dialects.functions import entry_points
from gradlower.errors import InputError, read_bytes
from gradlower.passes.batch_size import BatchSizes, fix_batch_sizes
from gradlower.passes.compilation import Options
from gradlower.training.freezing import freeze_signature, has_state, split_modes
from gradlower.training.source import Source, read_model
from gradlower.training.weights import read_weights
from gradlower.training.writeback import write_back

File = str | PathLike[str]


def frozen_files(
    model: File | bytes,
    output: File,
    weights: File | Mapping[str, ArrayLike],
    signature: str | None,
    target: str | None,
    batch_size: int | None,
    labels: File | None,
) -> tuple[dict[str, Content], list[str], list[str]]:
    """The content of each file that `output` stands for, the warnings, and how to run the result."""
    (module, content), arrays = read_model(model, "freeze"), read_weights(weights)
    if not has_state(module):
        if target or batch_size or Path(output).suffix.lower() in (".mlir", ".c"):
            raise InputError(
                "a model without variables is written back as the .tflite file that it is; "
                "for another target or batch size, pass the result to `gradlower compile`"
            )
        source = Source.of(module, signature)
        notices = write_back(source, content, arrays, None if labels is None else read_bytes(labels))
        return {str(output): write_tflite(module, entry_points(module))}, notices, []
    if labels is not None:
        raise InputError("--labels is for the source of `trainable`, and this model is a training file")
    if modes := dispatched_modes(unpack_model(content)):
        split_modes(module, modes)
    backend = target_named(target or ("micro" if modes else DEFAULT_TARGET))
    compiled_outputs(output, backend)
    freeze_signature(module, signature, arrays, Options())
    fix_batch_sizes(module, None, BatchSizes(batch_size))
    compilation = backend.compile(module, None, Options(target=backend))
    return (
        compiled_files(compilation, backend, output),
        [*compilation.notices],
        [*backend.summary(compilation)],
    )


def check_outputs(output: File, model: object, *inputs: object) -> None:
    """Refuses to overwrite what went in: a frozen model cannot train again from where it stands."""
    for path in (x for x in (model, *inputs) if isinstance(x, str | PathLike)):
        if Path(output).is_file() and Path(path).exists() and Path(output).samefile(path):
            raise InputError(f"the output would overwrite the input '{path}'; give it a name of its own")
    check_output(output, Format.TFLITE, model, ())


def freeze(
    model: File | bytes,
    output: File | None = None,
    *,
    weights: File | Mapping[str, ArrayLike],
    signature: str | None = None,
    target: str | None = None,
    batch_size: int | None = None,
    labels: File | None = None,
) -> bytes:
    """A file for inference alone, with the `weights` of get_weights or get_parameters as constants.

    A training file gives its `infer`. The source of `trainable` is written back in its own form.
    """
    if output is not None:
        check_outputs(output, model, weights, labels)
    name = output or f"model{target_named(target or DEFAULT_TARGET).suffixes[0]}"
    files, notices, _ = frozen_files(model, name, weights, signature, target, batch_size, labels)
    for notice in notices:
        warnings.warn(notice, stacklevel=2)
    with written_afterwards({} if output is None else files):
        return bytes(files[str(name)])
