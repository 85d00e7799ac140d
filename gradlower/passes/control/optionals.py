"""Optionals, in which a branch hands its intermediate values to the same branch of its gradient."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gradlower.dialects.dtypes import VARIANT
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.tensor import Tensor
from gradlower.passes.control.emitter import Emitter
from gradlower.passes.control.values import (
    ELSE,
    HAS,
    THEN,
    WHEN,
    Known,
    Leaf,
    Leaves,
    Unsupported,
    Value,
    Zeros,
    nested,
    numbered,
    under,
)

_TRUE, _FALSE = (Known.of(Tensor.of(np.array(truth))) for truth in (True, False))
NONE = Value({(HAS,): _FALSE})


def some(values: Sequence[Leaves]) -> Value:
    return Value({(HAS,): _TRUE, **numbered(values)})


def is_optional(leaves: Leaves) -> bool:
    return (HAS,) in leaves or (WHEN,) in leaves


def kept_apart(condition: Leaf, first: Leaves, second: Leaves) -> tuple[Leaves, Leaves]:
    """The optionals of two branches, which may hold different types, as two halves of one value."""
    return {(WHEN,): condition, **nested(THEN, first)}, {(WHEN,): condition, **nested(ELSE, second)}


def _sides(emitter: Emitter, leaves: Leaves) -> list[Leaves]:
    """What an optional that came out of a branch can be in the current block."""
    truth = emitter.truth(leaves[(WHEN,)])
    return [under(side, leaves) for side, when in ((THEN, True), (ELSE, False)) if truth in (None, when)]


def _check(leaves: Leaves) -> None:
    if not is_optional(leaves):
        raise Unsupported(
            "its operand is not an optional that the program itself makes", "pass a tensor instead"
        )
    if (HAS,) in leaves and (WHEN,) in leaves:
        raise Unsupported(
            "its optional comes out of a branch on some steps of a loop only",
            "carry a tensor and a flag instead",
        )


def _selected(emitter: Emitter, condition: Leaf, first: Leaf, second: Leaf) -> Leaf:
    if first == second:
        return first
    return emitter.leaf(emitter.op("tf.SelectV2", *map(emitter.tensor, (condition, first, second))))


def has_value(emitter: Emitter, leaves: Leaves) -> Leaf:
    _check(leaves)
    if (HAS,) in leaves:
        return leaves[(HAS,)]
    answers = [has_value(emitter, side) for side in _sides(emitter, leaves)]
    return _selected(emitter, leaves[(WHEN,)], answers[0], answers[-1])


def values_of(emitter: Emitter, leaves: Leaves, declared: Sequence[Tensor]) -> list[Value]:
    if (held := _held(emitter, leaves, declared)) is not None:
        return held
    # TensorFlow fails here, so a program that works never comes this way; any value will do.
    if all(tensor.is_static and tensor.dtype.is_numeric for tensor in declared):
        return [Value.of(emitter.formula("zero_rows", [], list(x.dims), x.dtype)) for x in declared]
    raise IllTyped("takes a value that the optional never has")


def _held(emitter: Emitter, leaves: Leaves, declared: Sequence[Tensor]) -> list[Value] | None:
    _check(leaves)
    if (HAS,) in leaves:
        values = [_filled(emitter, under(index, leaves), tensor) for index, tensor in enumerate(declared)]
        return values if all(map(_fits, [emitter] * len(values), values, declared)) else None
    sides = [held for side in _sides(emitter, leaves) if (held := _held(emitter, side, declared)) is not None]
    if len(sides) < 2:
        return sides[0] if sides else None
    pairs = [(first.leaf, second.leaf) for first, second in zip(*sides, strict=True)]
    if any(emitter.describe(first).shape != emitter.describe(second).shape for first, second in pairs):
        raise Unsupported(
            "the shape of the optional's value depends on a branch",
            "give the value one shape in both branches",
        )
    return [Value.of(_selected(emitter, leaves[(WHEN,)], *pair)) for pair in pairs]


def _filled(emitter: Emitter, leaves: Leaves, declared: Tensor) -> Value:
    """An optional out of a list of zeros has only the shapes of its tensors."""
    if not isinstance(zeros := leaves.get(()), Zeros):
        return Value(leaves)
    if zeros.shape is None or -1 in zeros.shape or not declared.dtype.is_numeric:
        return Value({})
    return Value.of(emitter.formula("zero_rows", [], list(zeros.shape), declared.dtype))


def _fits(emitter: Emitter, value: Value, declared: Tensor) -> bool:
    if () not in value.leaves:
        return bool(value.leaves) and declared.dtype is VARIANT
    try:
        emitter.describe(value.leaf).merged(declared)
    except IllTyped:
        return False
    return True
