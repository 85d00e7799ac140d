"""Stores new weights and ranges in the form that a source file has for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation, SSAValue

from gradlower.backends.tflite.passes.dequantizing import DEQUANTIZE, QUANTIZE, constant_before, is_quantised
from gradlower.backends.tflite.schema import dialect as tfl
from gradlower.backends.tflite.schema.quantization import Quantization, reals_of, with_elements
from gradlower.dialects.dtypes import F32, Array
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, create_op, set_type
from gradlower.dialects.state import placed
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError
from gradlower.training.layers import FORMS
from gradlower.training.ranges import rescaling_ops

_MOST_BIAS = 1 << 30  # In levels. It leaves the accumulator room for the products.
_LEAST_SCALE = 1e-12
_HEADROOM = 1.25  # A range that grew was last measured before the last update.


def widen_ranges(ops: Sequence[Operation], ranges: Array) -> set[SSAValue]:
    """Gives the last rescaling ops' results these ranges, and returns the values whose levels change."""
    rescaling = rescaling_ops(ops)
    wanted: dict[SSAValue, Array] = {
        op.results[0]: x for op, x in zip(list(rescaling)[-len(ranges) :], ranges, strict=True)
    }
    # An op such as a pool or a concatenation needs one scale for its operands and its result.
    groups: dict[SSAValue, set[SSAValue]] = {value: {value} for value in wanted}
    followers = set[SSAValue]()
    for op in (op for op in ops if is_quantised(op) and op not in rescaling and op.name != QUANTIZE):
        for result in filter(Quantization.of, op.results):
            element = Tensor.of_type(result.type).dtype
            if tied := [x for x in op.operands if Tensor.of_type(x.type).dtype is element]:
                followers.add(result)
                group = {result}.union(*(groups.get(x, {x}) for x in tied))
                groups |= dict.fromkeys(group, group)
    changed = set[SSAValue]()
    for group in {id(group): group for group in groups.values()}.values():
        how, seen = Quantization.of(next(iter(group))), [wanted[x] for x in group if x in wanted]
        is_free = all(
            x in wanted or x in followers or getattr(x.owner, "name", "") == QUANTIZE for x in group
        )
        if how and seen and is_free:
            (low, high), step = how.range, how.scale.item()
            if beyond := [x * _HEADROOM for x in np.ravel(seen) if not low - step <= x <= high + step]:
                dtype = _fitted(how, np.array([low, high, *beyond]), how.element == "INT16").dtype
                for value in group:
                    set_type(value, with_elements(value, dtype))
                changed |= group
    return changed


def store_weights(op: TableOp, new: Mapping[int, Array]) -> None:
    """Replaces these operands. An integer bias is stored anew in any case: its scale follows two others."""
    form = FORMS[op.name][0]
    data = Quantization.of(op.operands[2 if form.kind == "transposed" else 0])
    kernel = Quantization.of(op.operands[form.kernel])
    bias = None
    if form.bias is not None and form.bias < len(op.operands) and data and kernel:
        bias = new[form.bias] if form.bias in new else reals_of(op.operands[form.bias])
    if bias is None:
        for index, reals in new.items():
            op.operands[index] = _stored_like(op.operands[index], reals, op)
        return
    assert data and kernel and form.bias
    filter = new[form.kernel] if form.kernel in new else reals_of(op.operands[form.kernel])
    assert filter is not None
    kernel = _fitted(kernel, filter) if form.kernel in new else kernel
    least = np.abs(bias) / (data.scale.item() * _MOST_BIAS)
    scale = np.maximum(kernel.scale, least if kernel.scale.size > 1 else least.max()).astype(np.float32)
    sums = Quantization.of(op.operands[form.bias])
    element = sums.element if sums else "INT64" if data.element == "INT16" else "INT32"
    sums = Quantization(element, scale * data.scale, np.zeros(1, np.int64))
    for index, how, x in ((form.kernel, replace(kernel, scale=scale), filter), (form.bias, sums, bias)):
        op.operands[index] = _named_like(op.operands[index], _levels(how, x, op))


def _stored_like(old: SSAValue, reals: Array, user: Operation) -> SSAValue:
    maker, how, dtype = old.owner, Quantization.of(old), Tensor.of_type(old.type).dtype
    how = how and _fitted(how, reals)
    if isinstance(maker, TableOp) and maker.name in (QUANTIZE, DEQUANTIZE):
        twin = maker.clone()
        twin.operands[0] = _stored_like(maker.operands[0], reals, maker)
        set_type(twin.results[0], Tensor(how.dtype if how else dtype, reals.shape).type)
        return placed(twin, maker)
    if how:
        return _named_like(old, _levels(how, reals, user))
    numbers = (dtype if dtype.is_numeric else F32).numpy  # A bias that the source left out has no type.
    if np.abs(reals).max(initial=0) > np.finfo(numbers).max:
        raise InputError(at_op(user, f"a trained weight of this op is too large for the file's {dtype}"))
    return _named_like(old, constant_before(user, reals.astype(numbers)))


def _fitted(old: Quantization, reals: Array, is_symmetric: bool | None = None) -> Quantization:
    """The same scheme, over the range of `reals`."""
    rows = np.moveaxis(reals, old.axis, 0) if old.scale.size > 1 else reals[None]
    rows = rows.reshape(len(rows), -1).astype(np.float64)
    lows, highs, (lowest, highest) = rows.min(1, initial=0), rows.max(1, initial=0), old.limits
    if is_symmetric is None:
        is_symmetric = lowest < 0 and not old.zero_point.any()
    steps = np.maximum(-lows, highs) / highest if is_symmetric else (highs - lows) / (highest - lowest)
    scale = np.where(steps > _LEAST_SCALE, steps, max(steps.max(), _LEAST_SCALE))
    zero_point = np.zeros(len(rows)) if is_symmetric else np.round(lowest - lows / scale)
    return replace(old, scale=scale.astype(np.float32), zero_point=zero_point.astype(np.int64))


def _levels(how: Quantization, reals: Array, user: Operation) -> SSAValue:
    content = tfl.ConstBytes(how.packed(how.levels(reals)))
    return placed(create_op(tfl.STORED, [], {"value": content}, [Tensor(how.dtype, reals.shape).type]), user)


def _named_like(old: SSAValue, new: SSAValue) -> SSAValue:
    if isinstance(old.owner, Operation) and isinstance(new.owner, Operation):
        new.owner.attributes = dict(old.owner.attributes)
    return new
