"""Induction variables, upper bounds of integers, and the trip counts that follow from both."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.ir import OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.sizes import Dim, Size

NO_END = 2**31 - 1  # The steps that are left of a loop without a known bound.
# For `counter OP end`: the direction in which the counter must move, and whether it also runs at `end`.
_COMPARISONS = {"tf.Less": (1, 0), "tf.LessEqual": (1, 1), "tf.Greater": (-1, 0), "tf.GreaterEqual": (-1, 1)}


class Counter(NamedTuple):
    """A loop-carried integer that starts at a known number and changes by a constant in each iteration."""

    start: Dim
    step: int

    def after(self, iterations: Dim) -> Dim:
        return iterations * self.step + self.start

    def highest(self, iterations: Dim) -> Dim:
        return self.after(iterations) if self.step > 0 else self.start


class TripCount(NamedTuple):
    most: Dim
    is_exact: bool


def counter_of(start: Dim | None, argument: SSAValue, following: SSAValue, facts: Facts) -> Counter | None:
    """`following` is what the body returns for `argument`."""
    if start is None or facts[argument].dtype.kind != "int" or facts[argument].shape != ():
        return None
    step = 0
    while following is not argument:
        if not isinstance(following, OpResult) or following.op.name not in ("tf.AddV2", "tf.Add", "tf.Sub"):
            return None
        sign = -1 if following.op.name == "tf.Sub" else 1
        following, other = following.op.operands
        if sign > 0 and facts[following].number is not None:
            following, other = other, following
        if not isinstance(amount := facts[other].number, int):
            return None
        step += sign * amount
    return Counter(start, step) if step else None


def upper_bound(value: SSAValue, facts: Facts) -> Dim | None:
    """A number that an integer cannot exceed."""
    if (number := facts[value].number) is not None:
        return number
    if not isinstance(value, OpResult) or value.op.name not in ("tf.Minimum", "tf.AddV2", "tf.Sub", "tf.Mul"):
        return facts.upper_bounds.get(value)
    bounds = [bound for x in value.op.operands if isinstance(bound := upper_bound(x, facts), int)]
    numbers = [facts[operand].number for operand in value.op.operands]
    match value.op.name, bounds:
        case "tf.Minimum", _:
            return min(bounds, default=None)
        case "tf.AddV2", [first, second]:
            return first + second
        case "tf.Sub", [first, second] if numbers[1] is not None:
            return first - second
        case "tf.Mul", [first, second] if any(isinstance(x, int) and x >= 0 for x in numbers):
            return first * second
    return None


def trip_count(condition: SSAValue, counters: Mapping[SSAValue, Counter], facts: Facts) -> TripCount | None:
    """`counters` are keyed by the arguments from which `condition` is computed."""
    limits = [_trips_while(test, counters, facts) for test in conjuncts(condition, facts)]
    if not (known := [limit for limit in limits if limit]):
        return None
    fixed = [limit.most for limit in known if isinstance(limit.most, int)]
    is_comparable = len(fixed) == len(known) or len({limit.most for limit in known}) == 1
    is_exact = is_comparable and all(limit and limit.is_exact for limit in limits)
    return TripCount(min(fixed) if fixed else known[0].most, is_exact)


def conjuncts(condition: SSAValue, facts: Facts) -> Iterator[SSAValue]:
    if isinstance(condition, OpResult) and condition.op.name == "tf.LogicalAnd":
        for operand in condition.op.operands:
            yield from conjuncts(operand, facts)
    elif not facts[condition].number:
        yield condition


def _trips_while(test: SSAValue, counters: Mapping[SSAValue, Counter], facts: Facts) -> TripCount | None:
    if not isinstance(test, OpResult) or test.op.name not in _COMPARISONS:
        return None
    (direction, inclusive), (value, other) = _COMPARISONS[test.op.name], test.op.operands
    if value not in counters:
        direction, value, other = -direction, other, value
    if (counter := counters.get(value)) is None or counter.step * direction < 0:
        return None
    is_exact = facts[other].number is not None
    if (end := upper_bound(other, facts) if direction > 0 else facts[other].number) is None:
        return None
    distance = (end - counter.start) * direction + inclusive
    if isinstance(distance, Size):
        return TripCount(distance, is_exact) if abs(counter.step) == 1 and distance.at_least(0) else None
    return TripCount(max(0, -(-distance // abs(counter.step))), is_exact)
