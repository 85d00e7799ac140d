"""Inputs that tell two programs apart: values at kinks and boundaries, and at other scales."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, cycle
from random import Random
from typing import TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from gradlower.checker.instances import Instance
from gradlower.dialects.dtypes import Array
from gradlower.dialects.operation import TableOp
from gradlower.rules.library import builtin_rules
from gradlower.rules.mentions import AnyRule, literals_in, matched_rows

Style: TypeAlias = Callable[[Array, Sequence[float], np.random.Generator], Array]

_LARGEST_KINK = 1e6
_LARGE = 30  # Exponentials of this still fit f32.
NOT_FINITE = (np.inf, -np.inf, np.nan, -0.0)


@cache
def kinks_of(rule: AnyRule) -> list[float]:
    """The numbers in a rule and in the meanings of the ops that it matches."""
    meanings = [meaning for row in matched_rows(rule) for meaning in builtin_rules("lower").for_op(row)]
    literals = [x for part in (rule, *meanings) for x in literals_in(part) if type(x) in (int, float)]
    numbers = sorted({float(abs(x)) for x in literals if abs(x) <= _LARGEST_KINK} | {0.5, 1.0})
    return [0.0, *numbers, *(-x for x in numbers if x)]


def input_sets(instance: Instance, kinks: Sequence[float], random: Random) -> Iterator[Sequence[Array]]:
    """The sample's own values, then an endless run of others in the same shapes."""
    styles = (_at_kinks, _near_kinks, _rescaled, _at_kinks)
    return chain([instance.inputs], _styled(instance, styles, kinks, random))


def smooth_input_sets(
    instance: Instance, kinks: Sequence[float], random: Random
) -> Iterator[Sequence[Array]]:
    """Inputs for numerical derivatives: on both sides of each kink, but not at one."""
    return _styled(instance, (_nudged, _near_kinks, _near_kinks), kinks, random)


def has_wide_range(array: Array) -> bool:
    """Whether extreme values apply. Half precision overflows at ordinary ones already."""
    return array.dtype in (np.float32, np.float64)


def extreme_input_sets(inputs: Sequence[Array], random: Random) -> Iterator[Sequence[Array]]:
    """One set for each extreme magnitude, which one input takes, or all. The others hold no zeros.

    Large is never set against tiny or zero: there every regrouping of a product overflows.
    """
    generator = np.random.default_rng(random.getrandbits(32))
    if not (floats := [index for index, array in enumerate(inputs) if has_wide_range(array)]):
        return
    largest = min(float(np.finfo(inputs[index].dtype).max) for index in floats)
    # Where an exponential overflows, a cube does, and a square does.
    large = [1.2 * np.log(largest), 1e4, largest**0.4, largest**0.65]
    for magnitude in (*large, *(1 / x for x in large[2:])):
        chosen = random.choice([floats, *([index] for index in floats)])
        arrays = list(inputs)
        for index in floats:
            array = inputs[index]
            spread = generator.choice([-1, 1], array.shape) * generator.uniform(1, 2, array.shape)
            values = spread * magnitude if index in chosen else np.where(array == 0, spread, array)
            arrays[index] = np.asarray(values, array.dtype)
        yield arrays


def _styled(
    instance: Instance, styles: Sequence[Style], kinks: Sequence[float], random: Random
) -> Iterator[Sequence[Array]]:
    generator = np.random.default_rng(random.getrandbits(32))
    is_data = list(map(_is_data, instance.block.args, instance.inputs))
    for style in cycle(styles):
        with np.errstate(all="ignore"):
            arrays = [
                np.asarray(style(array, kinks, generator)).astype(array.dtype) if varies else array
                for array, varies in zip(instance.inputs, is_data, strict=True)
            ]
        yield arrays


def _is_data(argument: SSAValue, array: Array) -> bool:
    """Whether an input may get new values. Indices and sizes keep those of the sample."""
    return array.dtype.kind not in "iub" or all(
        isinstance(op := use.operation, TableOp)
        and not op.row.families.isdisjoint(("unary", "binary", "reduction"))
        and op.row.operand_specs(len(op.operands))[use.index].element == "T"
        for use in argument.uses
    )


def _at_kinks(array: Array, kinks: Sequence[float], generator: np.random.Generator) -> Array:
    return np.where(generator.random(array.shape) < 0.6, generator.choice(kinks, array.shape), array)


def _near_kinks(array: Array, kinks: Sequence[float], generator: np.random.Generator) -> Array:
    distance = generator.choice([-1, 1], array.shape) * 10 ** generator.uniform(-4, 0.5, array.shape)
    return np.asarray(generator.choice(kinks, array.shape) + distance)


def _nudged(array: Array, kinks: Sequence[float], generator: np.random.Generator) -> Array:
    """The values moved off zeros and ties, where TensorFlow's gradients follow conventions."""
    return np.asarray(array + generator.uniform(1e-3, 1e-2, array.shape))


def _rescaled(array: Array, kinks: Sequence[float], generator: np.random.Generator) -> Array:
    return np.asarray(generator.uniform(-1, 1, array.shape) * generator.choice([0.01, _LARGE, _LARGE]))
