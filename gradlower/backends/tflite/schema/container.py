"""The container around a model: the flatbuffer, the data that lies past it and an appended archive."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from gradlower.dialects.sizes import IllTyped

TFLITE_IDENTIFIER, SCHEMA_VERSION = b"TFL3", 3
# The object API checks nothing, so an offset or a count that is wrong ends in one of these.
FLATBUFFER_FAULTS = (AttributeError, IndexError, OverflowError, TypeError, ValueError, struct.error)
_MAX_TABLES = 2_000_000
_LEAST_TABLE_BYTES = 8  # Its place in a vector, and the offset of its vtable or an op's mention of it.
_MAX_APPENDED_BYTES = 1 << 30


def unpack_model(content: bytes) -> Any:
    """The schema's ModelT, whose buffers are views of `content`. Raises IllTyped."""
    if content[4:8] != TFLITE_IDENTIFIER:
        raise IllTyped("it does not start like one" if content else "it is empty")
    try:
        model = schema.Model.GetRootAs(content)
        if model.Version() != SCHEMA_VERSION:
            raise IllTyped(f"its schema has version {model.Version()}, not {SCHEMA_VERSION}")
        _check_counts(model, min(len(content) // _LEAST_TABLE_BYTES, _MAX_TABLES))
        return schema.ModelT.InitFromObj(model)
    except FLATBUFFER_FAULTS:
        raise IllTyped("an offset or a length points outside it, so it is cut short or damaged") from None


def _check_counts(model: Any, limit: int) -> None:
    count = model.SubgraphsLength() + model.BuffersLength() + model.OperatorCodesLength()
    count += model.MetadataLength() + model.SignatureDefsLength()
    for index in range(model.SubgraphsLength()):
        if count > limit:
            break
        count += model.Subgraphs(index).TensorsLength() + model.Subgraphs(index).OperatorsLength()
    if count > limit:
        raise IllTyped(f"it claims {count} tensors, ops and buffers, and the limit for its size is {limit}")


def stored_bytes(content: bytes, inline: Any, offset: int, size: int) -> bytes:
    """Data that is in the flatbuffer, or else at an offset from the start of the file."""
    if (inline is not None and inline.size) or offset <= 1:
        return b"" if inline is None else inline.tobytes()
    if offset + size > len(content):
        raise IllTyped(f"has {size} bytes at offset {offset}, past the end of the file")
    return content[offset : offset + size]


def appended_files(content: bytes) -> dict[str, bytes]:
    """Labels and vocabularies, which the metadata tools append as a zip archive."""
    try:
        if not zipfile.is_zipfile(io.BytesIO(content)):
            return {}
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_APPENDED_BYTES:
                raise IllTyped("its appended archive holds more than 1 GB")
            return {entry.filename: archive.read(entry) for entry in archive.infolist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise IllTyped(f"its appended archive is damaged ({error})") from None


def with_appended_files(content: bytes, files: Mapping[str, bytes]) -> bytes:
    """An archive's offsets count from the start of the file, so it is written anew."""
    whole = io.BytesIO(content)
    whole.seek(0, io.SEEK_END)
    with zipfile.ZipFile(whole, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return whole.getvalue()
