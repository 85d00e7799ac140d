"""How a runtime that ignores signatures reaches each of them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp

from gradlower.dialects.functions import input_names, output_names, signature_key

_MODES = "tfl.modes"  # On the function that runs them all.
_MOST_LISTED = 4
SHARED = "shared_by_modes"  # The function of a branch that several modes run.


class Mode(NamedTuple):
    """Where subgraph 0 has one signature's inputs and outputs, by name."""

    key: str
    inputs: dict[str, int]
    outputs: dict[str, int]

    def __str__(self) -> str:
        return f"{self.key}: inputs {_listed(self.inputs)}; outputs {_listed(self.outputs)}"


def record_modes(main: FuncOp, modes: Sequence[Mode]) -> None:
    main.attributes[_MODES] = StringAttr(json.dumps(modes))


def modes_of(main: FuncOp) -> list[Mode]:
    """A mode's number is its place in the list. Where there is only one, no input picks it."""
    if isinstance(recorded := main.attributes.get(_MODES), StringAttr):
        return [Mode(*fields) for fields in json.loads(recorded.data)]
    inputs, outputs = ({x: at for at, x in enumerate(names(main))} for names in (input_names, output_names))
    return [Mode(signature_key(main), inputs, outputs)]


def _listed(positions: Mapping[str, int]) -> str:
    indices = list(positions.values())
    if len(indices) > _MOST_LISTED and indices == list(range(indices[0], indices[-1] + 1)):
        return f"{indices[0]} to {indices[-1]}"
    return ", ".join(f"{index} ({name})" for name, index in positions.items()) or "none"
