"""Tells the formats of a program apart."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from gradlower.dialects import DIALECTS
from gradlower.errors import Diagnostic, InputError, Location, Source
from gradlower.frontends.mlir.text import parse_mlir

HDF5_IDENTIFIER = b"\x89HDF"


def is_tflite(content: bytes, name: str) -> bool:
    """The name counts too, so that a damaged file is not taken for text."""
    return content[4:8] == b"TFL3" or name.lower().endswith(".tflite")


def read_program(content: bytes, name: str) -> ModuleOp:
    if content.startswith(HDF5_IDENTIFIER):
        message = "this is an HDF5 file; name a Keras model NAME.h5, or save it as a .keras file"
        raise InputError(Diagnostic(message, Location(name)))
    if not is_tflite(content, name):
        return parse_mlir(Source.decode(content, name))
    if "tfl" not in DIALECTS:
        raise InputError(
            Diagnostic("reading a .tflite file needs the schema in backends/tflite/", Location(name))
        )
    from gradlower.frontends.tflite.reader import read_tflite  # LiteRT's schema is slow to import.

    return read_tflite(content, name)
