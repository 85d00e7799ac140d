"""How far rounding can move a result of one call, for `--verify`.

Rounding inside a program acts like a small change of its inputs. So a difference that is more than a fixed
share of the result is held against how far the source's own result moves under such changes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.ir import Operation

from gradlower.dialects.dtypes import Array
from gradlower.dialects.tensor import Tensor

SINGLE = 2**-23
_EPSILONS = {"bf16": 2**-7, "f16": 2**-10, "quant": 2**-10, "f32": SINGLE, "c64": SINGLE}
_NUDGES = 8
# A gradient that is really zero holds nothing but rounding. Its size depends on the order of a runtime's
# sums, and an optimiser squares it.
_NOISE_SHARE, _NOISE_MARGIN = 0.25, 1e4


class Result(NamedTuple):
    """An output, or a variable with the value that it had before the call."""

    value: Array
    before: Array | None = None

    @property
    def is_integer(self) -> bool:
        return self.value.dtype.kind in "biu"

    @property
    def change(self) -> Array:
        return widened(self.value) - (0 if self.before is None else widened(self.before))


Nudge: TypeAlias = Callable[[Array], Array]


@dataclass
class Allowance:
    """What one output or variable may differ by. It only grows from call to call."""

    epsilon: float
    scale: float = 0.0  # The largest value of an output, or the largest change of a variable.
    noise: float = 0.0

    def fixed(self, wanted: Result) -> float:
        """Half the digits of a float. Only integers that may stand for quantised floats can be inexact."""
        self.scale = max(self.scale, largest(wanted.change))
        share = self.scale * math.sqrt(self.epsilon) / 2
        if wanted.is_integer:
            return share * (wanted.value.itemsize <= 2)
        # An output of zeros has no scale, and narrow types lose small values altogether.
        has_floor = wanted.before is None and (not self.scale or self.epsilon > SINGLE)
        return max(share, self.noise, self.epsilon if has_floor else 1e-30)

    def measured(self, wanted: Result, above: Result, below: Result, margin: float) -> float:
        """The allowance that follows from the source's results under a nudge and under its opposite."""
        if not wanted.value.shape == above.value.shape == below.value.shape:
            return 0.0
        spread = self.beyond_storage(above.change - below.change, wanted)
        if not wanted.is_integer and np.linalg.norm(spread) > _NOISE_SHARE * np.linalg.norm(wanted.change):
            self.noise = max(self.noise, _NOISE_MARGIN * largest(spread))
        return max(self.noise, margin * largest(spread))

    def beyond_storage(self, difference: Array, wanted: Result) -> Array:
        """The part of a difference above the last digits of a weight, to which a small update is rounded."""
        last_digits = 2 * self.epsilon * np.abs(widened(wanted.value)) * (not wanted.is_integer)
        return np.asarray(np.maximum(np.abs(difference) - last_digits, 0))


def epsilon_of(op: Operation) -> float:
    """The machine epsilon of the coarsest type in which an op computes."""
    names = {Tensor.of_type(value.type).dtype.name for value in op.results or op.operands}
    return max((x for part, x in _EPSILONS.items() if any(part in name for name in names)), default=2**-52)


def sensitivities(
    run: Callable[[Nudge], Mapping[str, Result]], epsilon: float
) -> Iterator[tuple[Mapping[str, Result], Mapping[str, Result], float]]:
    """The results under opposite nudges, and the margin that scales their distance to a runtime's rounding.

    Small nudges show noise. Large ones cross every kink, such as a ReLU's, that rounding could cross.
    """
    most = epsilon**-0.25
    for seed, units in enumerate(np.geomspace(1, most, _NUDGES)):
        above, below = (run(_nudge(seed, sign * units * epsilon)) for sign in (1, -1))
        yield above, below, max(most / units, 2)


def _nudge(seed: int, share: float) -> Nudge:
    random = np.random.default_rng(seed)

    def nudged(x: Array) -> Array:
        if x.dtype.kind not in "fcV":  # V is bfloat16.
            return x
        wide = widened(x)  # A whole number may be a count or an index, and was never rounded.
        factor = 1 + share * random.standard_normal(x.shape) * (wide != np.round(wide))
        return np.asarray(wide * factor).astype(x.dtype)

    return nudged


def widened(x: Array) -> Array:
    return np.asarray(x, complex if x.dtype.kind == "c" else float)


def largest(x: Array) -> float:
    """The largest finite magnitude."""
    return float(np.abs(x).max(initial=0, where=np.isfinite(x)))
