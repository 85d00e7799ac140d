"""How a runtime that ignores signatures reaches each of them."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from gradlower.dialects.functions import input_names, output_names, signature_key


@dataclass(frozen=True)
class Mode:
    """Where subgraph 0 has one signature's inputs and outputs, by name."""

    key: str
    inputs: dict[str, int]
    outputs: dict[str, int]


def only_mode(entry: FuncOp) -> Mode:
    inputs, outputs = (
        {name: i for i, name in enumerate(names(entry))} for names in (input_names, output_names)
    )
    return Mode(signature_key(entry), inputs, outputs)
