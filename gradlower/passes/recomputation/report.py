"""A plan in figures: where the peak is, what holds it, and how much work is done twice."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gradlower.analysis.liveness import Lifetime, Orders, Routine, live_bytes, tasks_in_order, timeline
from gradlower.errors import plural
from gradlower.passes.memory_model import Plan

_MOST_HOLDERS = 5


class Holder(NamedTuple):
    """The tensors of one layer that are live at the peak."""

    layer: str
    bytes: int
    tensors: int


class Peak(NamedTuple):
    bytes: int
    holders: list[Holder]  # The largest few, in order.


def peak_in(routine: Routine, orders: Orders) -> Peak:
    lives = timeline(routine, orders)
    profile = live_bytes(lives)
    time, sizes, counts = profile.index(max(profile)), Counter[str](), Counter[str]()
    for life in (x for x in lives if x.bytes and x.first <= time <= x.last):
        sizes[layer := _layer_of(life)] += life.bytes
        counts[layer] += 1
    return Peak(
        profile[time],
        [Holder(layer, size, counts[layer]) for layer, size in sizes.most_common(_MOST_HOLDERS)],
    )


def _layer_of(life: Lifetime) -> str:
    """Or else the node, the tensor or the line. A converter joins the names of the ops that it fuses."""
    label = life.maker.label() if life.maker else "(inputs)"
    quoted = re.match(r"the (?:layer|node) '(.*?)'(?:, as the node|$)", label)
    return quoted[1] if quoted else label.partition(";")[0] or "(unnamed)"


def flops_in(routine: Routine, orders: Orders, trips: Mapping[str, int | None]) -> int:
    """A branch counts as its dearer side, and a loop of unknown length as one iteration."""

    def called(inner: Routine) -> int:
        return (1 if (count := trips.get(inner.name)) is None else count) * flops_in(inner, orders, trips)

    return sum(x.flops + max(map(called, x.calls), default=0) for x in tasks_in_order(routine, orders))


def has_open_loops(routine: Routine, trips: Mapping[str, int | None]) -> bool:
    called = (x for task in routine.tasks for x in task.calls)
    return any(trips.get(x.name, 1) is None or has_open_loops(x, trips) for x in called)


def what_holds_the_peak(plan: Plan) -> Iterator[str]:
    peaks = {key: peak_in(routine, plan.orders) for key, routine in plan.model.signatures.items()}
    if plan.usage.fixed:
        yield f"the peak includes {plural(plan.usage.fixed, 'byte')} for {plan.model.fixed_is}"
    for key, peak in sorted(peaks.items(), key=lambda item: -item[1].bytes)[:1]:
        yield f"{peak.bytes} bytes of tensors are live at the peak of '{key}'"
        for layer, size, count in peak.holders:
            yield f"{layer} holds {size} of those, in {plural(count, 'tensor')}"


def summary(plan: Plan, trips: Mapping[str, int | None]) -> Iterator[str]:
    head = f"peak memory: {plan.usage.total} bytes of {plan.model.total_is}"
    if not plan.unlimited:
        yield f"{head}, with no extra work"
        return
    yield f"{head}, down from {plan.unlimited.total}"
    for key, routine in plan.model.signatures.items():
        before, after = (flops_in(routine, orders, trips) for orders in ({}, plan.orders))
        if repeats := _runs(routine, plan.orders) - _runs(routine, {}):
            share = (after - before) / max(before, 1)
            yield f"extra work in {key}: {plural(repeats, 'op')}, {share:.1%} more FLOPs"


def _runs(routine: Routine, orders: Orders) -> int:
    return sum(1 + sum(_runs(x, orders) for x in task.calls) for task in tasks_in_order(routine, orders))
