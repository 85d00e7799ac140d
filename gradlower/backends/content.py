"""What a file holds, in a form that needs no second copy of the weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO, TypeAlias


@dataclass(frozen=True)
class Pieces:
    """Bytes that have not been joined."""

    parts: Sequence[bytes]

    def __bytes__(self) -> bytes:
        return b"".join(self.parts)

    def __len__(self) -> int:
        return sum(map(len, self.parts))


Content: TypeAlias = bytes | Pieces


def write_content(stream: BinaryIO, content: Content) -> None:
    stream.writelines(content.parts if isinstance(content, Pieces) else [content])
