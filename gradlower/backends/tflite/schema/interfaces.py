"""What a signature's types do not say of its inputs, as metadata, so that a file can be compiled again."""

from __future__ import annotations

import json
from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from gradlower.dialects.functions import Interface, signature_key
from gradlower.dialects.sizes import IllTyped

INTERFACES = "gradlower.interfaces"  # The name of the metadata.


def stored_interfaces(entries: Sequence[FuncOp]) -> dict[str, bytes]:
    found = {signature_key(entry): x for entry in entries if any(x := Interface.of(entry))}
    return {INTERFACES: json.dumps(found).encode()} if found else {}


def restore_interfaces(entries: Sequence[FuncOp], stored: bytes) -> None:
    try:
        found = json.loads(stored)
        for entry in entries:
            Interface(*found.get(signature_key(entry), ())).mark(entry)
    except (AttributeError, IndexError, TypeError, ValueError):
        raise IllTyped(f"its metadata '{INTERFACES}' is damaged") from None
