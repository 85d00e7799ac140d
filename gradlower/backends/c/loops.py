"""C's loops and blocks as lines of text, and the loops of a kernel."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from gradlower.backends.c.access import Loop

# A longer sum is added in blocks of about this many terms, which keeps its rounding error small.
_BLOCK = 512


class For(NamedTuple):
    name: str
    stop: int | str
    step: int | str = 1
    start: int | str = 0

    def __str__(self) -> str:
        name, advance = self.name, "++" if self.step == 1 else f" += {self.step}"
        if isinstance(self.stop, int):
            return f"for (int {name} = {self.start}; {name} < {self.stop}; {name}{advance})"
        # gcc drops the pragma of a loop whose condition holds a choice.
        return (
            f"for (int {name} = {self.start}, {name}_end = {self.stop}; {name} < {name}_end; {name}{advance})"
        )


class Nest(NamedTuple):
    """A kernel's body. Threads may share its outer loops, each of which walks all or part of a `Loop`."""

    outer: Sequence[tuple[For, Loop]]
    body: list[str]
    declarations: Sequence[str] = ()


def block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in body), "}"]


def nested(loops: Sequence[For], body: list[str], prefix: str = "") -> list[str]:
    """`prefix` goes before the innermost loop."""
    if not loops:
        return body
    *outer, last = loops
    return [*map(str, outer), *block(f"{prefix}{last}", body)]


def vectorized(loops: Sequence[For], body: list[str]) -> list[str]:
    return nested(loops, body, "VECTORIZED ")


class Sums(Protocol):
    """The text of some running sums, each under a name."""

    def start(self, name: str) -> list[str]: ...

    def add_term(self, name: str) -> list[str]: ...

    def add_part(self, name: str, part: str) -> list[str]: ...


def summing(loops: Sequence[For], sums: Sums) -> list[str]:
    """Leaves the sums in `total`. A long one is added in blocks, and in blocks of those."""
    return _summing(loops, [int(loop.stop) for loop in loops], sums, "total")


def _summing(loops: Sequence[For], trips: Sequence[int], sums: Sums, name: str) -> list[str]:
    if (terms := math.prod(trips)) <= 2 * _BLOCK:
        return sums.start(name) + nested(loops, sums.add_term(name))
    limit, part = max(_BLOCK, -(-terms // _BLOCK)), "part" if name == "total" else f"sub{name}"
    at = next(at for at in range(len(trips)) if math.prod(trips[at + 1 :]) <= limit)
    outer, (split, *inner), inner_trips = loops[:at], loops[at:], list(trips[at + 1 :])
    if (step := limit // math.prod(inner_trips)) > 1:
        first, is_even = f"{part}_at", isinstance(split.stop, int) and split.stop % step == 0
        stop = f"{first} + {step}" if is_even else f"LEAST({first} + {step}, {split.stop})"
        inner, inner_trips = [For(split.name, stop, start=first), *inner], [step, *inner_trips]
        split = For(first, split.stop, step, split.start)
    block = _summing(inner, inner_trips, sums, part) + sums.add_part(name, part)
    return sums.start(name) + nested([*outer, split], block)
