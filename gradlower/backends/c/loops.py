"""C's loops and blocks as lines of text, and the loops of a kernel."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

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
        return f"for (int {name} = {self.start}, end = {self.stop}; {name} < end; {name}{advance})"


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


def is_long_sum(loops: Sequence[For]) -> bool:
    return math.prod(int(loop.stop) for loop in loops) > 2 * _BLOCK


def summed_in_blocks(loops: Sequence[For], start: list[str], add: list[str], finish: list[str]) -> list[str]:
    """The loops of a long sum, with `start` and `finish` round each block of terms."""
    sizes = [int(loop.stop) for loop in loops]
    limit = max(_BLOCK, math.isqrt(math.prod(sizes)))
    at = next(at for at in range(len(sizes)) if math.prod(sizes[at + 1 :]) <= limit)
    outer, (split, *inner) = loops[:at], loops[at:]
    if (step := limit // math.prod(sizes[at + 1 :])) > 1:
        inner.insert(0, For(split.name, f"first + BLOCK({split.stop}, first, {step})", start="first"))
        split = For("first", split.stop, step)
    return nested([*outer, split], [*start, *nested(inner, add), *finish])
