"""How often a loop runs, read from the counters in its traced condition and body."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from gradlower.dialects.sizes import Dim, Size
from gradlower.passes.control.emitter import Emitter
from gradlower.passes.control.values import Leaf, number_of

# For `counter OP end`: the direction in which the counter must move, and whether `end` itself is a step.
_COMPARISONS = {"tf.Less": (1, 0), "tf.LessEqual": (1, 1), "tf.Greater": (-1, 0), "tf.GreaterEqual": (-1, 1)}


@dataclass(frozen=True)
class Counter:
    start: Dim
    step: int

    def after(self, steps: Dim) -> Dim:
        return steps * self.step + self.start


@dataclass(frozen=True)
class Trips:
    most: Dim
    is_exact: bool


def counter_of(
    emitter: Emitter, first: Leaf | None, argument: SSAValue, following: SSAValue
) -> Counter | None:
    """If a loop variable starts at a known number and changes by a constant on each step."""
    start, step = number_of(first), _offset(emitter, argument, following)
    return (
        Counter(start, step)
        if start is not None and step and emitter.facts[argument].dtype.kind == "int"
        else None
    )


def _offset(emitter: Emitter, base: SSAValue, value: SSAValue) -> int | None:
    total = 0
    while value is not base:
        if not isinstance(op := value.owner, Operation) or op.name not in ("tf.AddV2", "tf.Add", "tf.Sub"):
            return None
        value, other = op.operands
        if op.name != "tf.Sub" and number_of(emitter.leaf(value)) is not None:
            value, other = other, value
        if not isinstance(amount := number_of(emitter.leaf(other)), int):
            return None
        total += -amount if op.name == "tf.Sub" else amount
    return total


def trips_of(emitter: Emitter, condition: SSAValue, counters: Mapping[SSAValue, Counter]) -> Trips | None:
    """`counters` are keyed by the condition's arguments."""
    limits = [_trips_while(emitter, test, counters) for test in _conjuncts(emitter, condition)]
    known = [limit for limit in limits if limit is not None]
    if not known:
        return None
    fixed = [limit.most for limit in known if isinstance(limit.most, int)]
    is_comparable = len(fixed) == len(known) or len({limit.most for limit in known}) == 1
    is_exact = is_comparable and all(limit is not None and limit.is_exact for limit in limits)
    return Trips(min(fixed) if fixed else known[0].most, is_exact)


def _conjuncts(emitter: Emitter, condition: SSAValue) -> Iterator[SSAValue]:
    if isinstance(op := condition.owner, Operation) and op.name == "tf.LogicalAnd":
        for operand in op.operands:
            yield from _conjuncts(emitter, operand)
    elif not emitter.truth(emitter.leaf(condition)):
        yield condition


def _trips_while(emitter: Emitter, test: SSAValue, counters: Mapping[SSAValue, Counter]) -> Trips | None:
    if not isinstance(op := test.owner, Operation) or op.name not in _COMPARISONS:
        return None
    (direction, inclusive), (value, other) = _COMPARISONS[op.name], op.operands
    if value not in counters:
        direction, value, other = -direction, other, value
    if (counter := counters.get(value)) is None or counter.step * direction < 0:
        return None
    exact = number_of(emitter.leaf(other))
    if (end := emitter.ceiling(emitter.leaf(other)) if direction > 0 else exact) is None:
        return None
    distance = (end - counter.start) * direction + inclusive
    if isinstance(distance, Size):
        return Trips(distance, exact is not None) if abs(counter.step) == 1 and distance.at_least(0) else None
    return Trips(max(0, -(-distance // abs(counter.step))), exact is not None)
