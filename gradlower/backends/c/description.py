"""The comment at the end of a C file, from which `Runner` learns its interface."""

from __future__ import annotations

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradlower.backends.c.interface import Call, Interface, Slot
from gradlower.backends.c.names import quoted
from gradlower.dialects.dtypes import DTYPES
from gradlower.dialects.tensor import Tensor

_COMMENT = re.compile(r"^/\* For gradlower\.Runner:\n(.*?)\n\*/$", re.MULTILINE | re.DOTALL)


def description_of(interface: Interface) -> str:
    def rows(slots: Sequence[Slot]) -> list[tuple[object, ...]]:
        return [(x.key, x.name, x.dtype.name, x.shape, x.position) for x in slots]

    calls = [(x.key, x.name, rows(x.inputs), rows(x.outputs)) for x in interface.calls]
    lines = [quoted([interface.prefix, rows(interface.state), calls])]
    # The code may hold a frozen weight only in another layout, or folded into another.
    for key, x in sorted(interface.frozen.items()):
        content = urlsafe_b64encode(x.tobytes()).decode()
        lines.append(f'[{quoted(key)}, "{Tensor.of(x).dtype.name}", {list(x.shape)}, "{content}"]')
    return "\n".join(["/* For gradlower.Runner:", *lines, "*/"])


def described_in(text: str) -> Interface | None:
    """None if the comment is gone or damaged."""

    def slots(rows: list[list[Any]]) -> list[Slot]:
        return [Slot(key, name, DTYPES[type], tuple(shape), at) for key, name, type, shape, at in rows]

    try:
        (prefix, state, calls), *frozen = map(json.loads, _COMMENT.findall(text)[0].split("\n"))
        return Interface(
            prefix,
            slots(state),
            [Call(key, name, slots(inputs), slots(outputs)) for key, name, inputs, outputs in calls],
            {
                key: np.frombuffer(urlsafe_b64decode(content), DTYPES[type].numpy).reshape(shape)
                for key, type, shape, content in frozen
            },
        )
    except (LookupError, TypeError, ValueError):
        return None
