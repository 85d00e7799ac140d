"""What `compile` adds for a target with a fixed arena: its size, the modes, and `--header`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from gradlower.api.compilation import Compiled
from gradlower.cli.output import STANDARD_STREAM
from gradlower.dialects.functions import reachable
from gradlower.errors import InputError
from gradlower.formats.c_header import c_header
from gradlower.formats.files import Format, check_output, written_afterwards
from gradlower.rules.library import Rules
from gradlower.targets import target_named, target_names
from gradlower.targets.arena import arena_bytes
from gradlower.targets.modes import only_mode

_MOST_LISTED = 4


def check_header_flag(arguments: Namespace, rules: Rules) -> None:
    if arguments.header is None:
        return
    if not target_named(arguments.target).arena:
        fitting = " or ".join(name for name in target_names() if target_named(name).arena)
        raise InputError(f"--header is for firmware; add --target {fitting}")
    if str(arguments.header) == STANDARD_STREAM:
        raise InputError("the header's file gives its C names; name one, such as model.h")
    if os.path.realpath(arguments.header) == os.path.realpath(arguments.output):
        raise InputError(f"the header would overwrite '{arguments.header}'; give it a name of its own")
    check_output(arguments.header, Format.HEADER, arguments.source, rules.files)


@contextmanager
def for_firmware(compiled: Compiled, header: Path | None) -> Iterator[list[str]]:
    """Gives lines for the user. The header, if one is wanted, appears only if the block writes the model."""
    writing: AbstractContextManager[None] = nullcontext()
    lines = [
        f"mode {number} runs {mode.key}: inputs {_listed(mode.inputs)}; outputs {_listed(mode.outputs)}"
        for number, mode in enumerate(compiled.modes)
    ]
    if costs := target_named(compiled.target).arena:
        functions = reachable(compiled.module, compiled.entries)
        arena = arena_bytes(functions, costs)
        lines.append(f"estimated arena: {arena} bytes")
        if header:
            modes = compiled.modes or [only_mode(compiled.entries[0])]
            text = c_header(header.stem, compiled.tflite(), functions, modes, arena)
            writing = written_afterwards(header, text.encode())
    with writing:
        yield lines


def _listed(positions: Mapping[str, int]) -> str:
    indices = list(positions.values())
    if len(indices) > _MOST_LISTED and indices == list(range(indices[0], indices[-1] + 1)):
        return f"{indices[0]} to {indices[-1]}"
    return ", ".join(f"{index} ({name})" for name, index in positions.items()) or "none"
