"""Samples for a declared op, whose operands are guessed until its formula fits."""

from __future__ import annotations

from typing import Any

from gradlower.dialects.attributes import Kind
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Row
from gradlower.samples.draw import Draw, Sample

_GUESSES = 60


def guessed_sample(row: Row, draw: Draw) -> Sample:
    """Raises IllTyped if no guess fits. The first ones are the likeliest: floats, all of one shape."""
    fault = IllTyped()
    for attempt in range(_GUESSES):
        count = sum(draw.integer(1, 3) if spec.repeats else 1 for spec in row.operands)
        shape = draw.shape() if draw.flag() else [draw.integer(2, 3)] * draw.integer(1, 4)
        is_wild = attempt > 2
        operands = [_operand(draw, shape, is_wild and draw.flag()) for _ in range(count)]
        steps = {name: draw.pick(0, 0, 1, -1, 2) for name, x in row.attributes.items() if x.kind is Kind.INT}
        sample = Sample(*operands, **{name: row.attributes[name].default + x for name, x in steps.items()})
        try:
            sample.program(row)
            return sample
        except IllTyped as error:
            fault = error
    raise IllTyped(f"no guess at its operands fits: '{row.name}' {fault}")


def _operand(draw: Draw, shape: list[int], is_unusual: bool) -> Any:
    if not is_unusual:
        sizes = draw.broadcastable(shape) if draw.integer(0, 3) == 0 else shape
        return draw.floats(sizes, draw.pick(-2, -2, 0.1))
    return draw.pick(
        draw.floats(shape[-1:]),
        draw.floats(shape[-1:] * 2),
        draw.floats([]),
        draw.bools(shape),
        draw.indices(draw.pick(shape, shape[:1]), min(shape, default=1)),
        [draw.integer(0, max(len(shape) - 1, 0))],
    )
