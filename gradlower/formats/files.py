"""Output that appears whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from gradlower.errors import Diagnostic, InputError, Location


def write_atomically(path: str | PathLike[str], content: bytes | bytearray) -> None:
    with written_afterwards(path, content):
        pass


@contextmanager
def written_afterwards(path: str | PathLike[str], content: bytes | bytearray) -> Iterator[None]:
    """Drafts the file before the block, and puts it in place only if the block succeeds."""
    try:
        if Path(path).exists() and not Path(path).is_file():  # /dev/null or a pipe must not be replaced.
            with open(path, "wb") as stream:
                yield
                stream.write(content)
            return
        final = Path(os.path.realpath(path))
        draft = final.with_name(f".gradlower-{os.urandom(8).hex()}.tmp")
        try:
            draft.write_bytes(content)
            if final.exists():
                draft.chmod(final.stat().st_mode)
            yield
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(Diagnostic(f"cannot write: {error.strerror}", Location(str(path)))) from None
