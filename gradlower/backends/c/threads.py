"""What threads share: which kernels, and how a long sum is cut so that each has a part that it can cache.

The parts are fixed when the file is written, so every run adds in the same order.
"""

from __future__ import annotations

import math

from gradlower.backends.c.access import Access
from gradlower.backends.c.graph import Buffer, Emitter, Kind, Ref
from gradlower.backends.c.register_tiles import CACHE_BYTES

SHARED_STEPS = 1 << 14  # Fewer do not pay for waking the threads.
_MOST_PARTS = 4
_FEWEST_TERMS = 512


def parts_of_sum(result: Buffer, steps: int, outermost: int, reused_bytes: int) -> int:
    """Into how many parts to cut the outermost summed axis, which is mostly the batch.

    A thread then adds up the rows that it has just computed. That pays if the parts are small beside them.
    It also pays if they are small beside operands that are read many times and do not fit the cache.
    """
    terms = steps // result.count
    is_long = steps >= SHARED_STEPS and terms >= max(result.count // 2, _FEWEST_TERMS)
    is_large = terms >= 2 * _FEWEST_TERMS and reused_bytes >= max(
        2 * CACHE_BYTES, 4 * _MOST_PARTS * result.bytes
    )
    return math.gcd(outermost, _MOST_PARTS) if (is_long or is_large) and result.dtype.kind == "float" else 1


def total_of(emitter: Emitter, partial: Ref, parts: int) -> Ref:
    """Maps add the parts up, so that they fuse with what follows."""
    if parts == 1:
        return partial
    count = partial.access.count // 2
    halves = [Ref(partial.buffer, Access.of([count], [1], offset)) for offset in (0, count)]
    sums = emitter.add(Kind.MAP, halves, Buffer(partial.buffer.dtype, count).whole, "add")
    return total_of(emitter, sums, parts // 2)
