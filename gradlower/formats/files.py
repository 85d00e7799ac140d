"""Output that appears whole or not at all."""

from __future__ import annotations

import os
from os import PathLike
from pathlib import Path

from gradlower.errors import Diagnostic, InputError, Location


def write_atomically(path: str | PathLike[str], content: bytes | bytearray) -> None:
    try:
        if Path(path).exists() and not Path(path).is_file():  # /dev/null or a pipe must not be replaced.
            Path(path).write_bytes(content)
            return
        final = Path(os.path.realpath(path))
        draft = final.with_name(f".gradlower-{os.getpid()}.tmp")
        try:
            draft.write_bytes(content)
            if final.exists():
                draft.chmod(final.stat().st_mode)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(Diagnostic(f"cannot write: {error.strerror}", Location(str(path)))) from None
