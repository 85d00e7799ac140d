"""Samples for a declared op, whose operands are guessed until its formula fits."""

from __future__ import annotations

from typing import Any

from gradlower.dialects.attributes import Kind
from gradlower.dialects.dtypes import DTYPES
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Row, rounded
from gradlower.samples.draw import Draw, Sample

_GUESSES = 4  # The search that asks for a sample tries again by itself.


def guessed_sample(row: Row, draw: Draw) -> Sample:
    """Raises IllTyped if no guess fits. The first is the likeliest: floats, all of one shape."""
    fault = IllTyped()
    for attempt in range(_GUESSES):
        specs = [spec for spec in row.operands for _ in range(draw.integer(1, 3) if spec.repeats else 1)]
        shape = draw.shape() if draw.flag() else [draw.integer(2, 3)] * draw.integer(1, 4)
        operands = [_operand(draw, shape, spec.element, attempt > 0 and draw.flag()) for spec in specs]
        steps = {name: draw.pick(0, 0, 1, -1, 2) for name, x in row.attributes.items() if x.kind is Kind.INT}
        sample = Sample(*operands, **{name: row.attributes[name].default + x for name, x in steps.items()})
        try:
            sample.program(row)
            return sample
        except IllTyped as error:
            fault = error
    raise IllTyped(f"no guess at its operands fits: '{row.name}' {fault}")


def _operand(draw: Draw, shape: list[int], element: str, is_unusual: bool) -> Any:
    indices = draw.indices(draw.pick(shape, shape[:1]), min(shape, default=1))
    axis = draw.integer(0, max(len(shape) - 1, 0))
    if element == "int":
        return draw.pick(indices, axis, [axis], draw.shuffled(len(shape)), shape)
    if is_unusual and element == "any":
        vector, matrix = (draw.floats(shape[-1:] * rank) for rank in (1, 2))
        return draw.pick(vector, matrix, draw.floats([]), draw.bools(shape), indices, [axis])
    sizes = draw.broadcastable(shape) if is_unusual or draw.integer(0, 3) == 0 else shape
    values = draw.bools(sizes) if element == "bool" else draw.floats(sizes, draw.pick(-2, -2, 0.1))
    return rounded(values, DTYPES[element]) if element in DTYPES else values
