"""Errors that may come from a wrong guess at a Keras model's inputs. This does not import Keras."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from gradlower.errors import GradlowerError, note

WAY_OUT = "give an example batch with --example or example="


@contextmanager
def noting_guesses(notices: Sequence[str]) -> Iterator[None]:
    """An error repeats the notices that an example would settle, since its reader may see no warning."""
    try:
        yield
    except Exception as error:
        for guess in (notice for notice in notices if WAY_OUT in notice):
            if isinstance(error, GradlowerError):
                *others, last = error.diagnostics
                error.diagnostics = (*others, replace(last, notes=(*last.notes, note(guess))))
            else:
                error.add_note(guess)
        raise
