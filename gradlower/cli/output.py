"""A command's `-o`, which names a file or, as `-`, standard output."""

from __future__ import annotations

import sys
from pathlib import Path

from gradlower.api.outputs import Format, check_output, write_atomically
from gradlower.backends.content import Content, write_content
from gradlower.errors import InputError
from gradlower.rules.library import Rules

STANDARD_STREAM = "-"


def check_output_flag(
    output: str, written: Format, program: str | Path, rules: Rules, arrays: Path | None = None
) -> None:
    if output != STANDARD_STREAM:
        check_output(output, written, program, rules.files, arrays)
    elif written is not Format.MLIR and sys.stdout.isatty():
        raise InputError(f"a terminal cannot show {written.value}; redirect standard output, or name a file")


def write_output(output: str, content: Content) -> int:
    """Returns the number of bytes written."""
    if output == STANDARD_STREAM:
        write_content(sys.stdout.buffer, content)
        sys.stdout.flush()
    else:
        write_atomically(output, content)
    return len(content)
