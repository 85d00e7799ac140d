"""Gives a function that was exported at batch 1 any number of rows, each computed as if it were alone.

A value of the shape [a, b, ...] becomes [rows * a, b, ...]. Most builtins then work as they are. One that
uses its operand's leading axis is *lifted*: it gets [rows, a, b, ...], and its axes move up by one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.backends.tflite.passes.dequantizing import constant_before
from gradlower.backends.tflite.passes.quantised import located_copy
from gradlower.backends.tflite.schema.quantization import Quantization
from gradlower.dialects import row_named
from gradlower.dialects.functions import functions_of, input_names, output_names, returned, terminator
from gradlower.dialects.locations import at_op, location_of
from gradlower.dialects.operation import TableOp, create_op, in_family, op_name, set_type
from gradlower.dialects.state import distinct, placed
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.verbatim import keep_verbatim
from gradlower.errors import Diagnostic, LoweringError, note
from gradlower.rules.driver import erase
from gradlower.training.layers import RESHAPES


def _builtins(names: str) -> tuple[str, ...]:
    return tuple(f"tfl.{name}" for name in names.split())


POINTWISE = _builtins(
    "abs add add_n atan2 cast ceil cos dequantize div elu equal exp fake_quant floor floor_div floor_mod "
    "gelu greater greater_equal hard_swish leaky_relu less less_equal log logical_and logical_not logical_or "
    "logistic maximum minimum mul neg not_equal pow prelu quantize relu relu6 relu_0_to_1 relu_n1_to_1 round "
    "rsqrt select select_v2 sign sin sqrt square squared_difference sub tanh zeros_like"
)
WINDOWS = _builtins("average_pool_2d max_pool_2d l2_pool_2d resize_bilinear resize_nearest_neighbor")
_IMAGES = WINDOWS + _builtins(
    "conv_2d conv_3d depthwise_conv_2d depth_to_space space_to_depth local_response_normalization"
)
_TRANSPOSED = _builtins("transpose_conv conv_3d_transpose")
_ON_LAST_AXIS = _builtins("softmax log_softmax l2_normalization topk_v2")
# The operands that hold the data and the axes.
_AXIS_OPERANDS = {
    **dict.fromkeys(_builtins("sum mean reduce_max reduce_min reduce_prod reduce_all reduce_any"), (0, 1)),
    **dict.fromkeys(_builtins("arg_max arg_min cumsum reverse_v2"), (0, 1)),
    **{"tfl.split": (1, 0), "tfl.split_v": (0, 2)},
}
# For each operand with an entry for every axis, the entry that takes an axis whole.
_BY_AXIS: dict[str, dict[int, Any]] = {
    **{name: {1: [0, 0]} for name in _builtins("pad padv2 mirror_pad")},
    **{"tfl.tile": {1: 1}, "tfl.slice": {1: 0, 2: -1}, "tfl.strided_slice": {1: 0, 2: 0, 3: 1}},
}
_ROW_NORM = re.compile("(Layer|Group|Instance|RMS)Norm")


class _Unproven(Exception):
    """The argument says what the op does."""


@dataclass
class _Plan:
    """An op's new form."""

    data: Sequence[int]  # The operands that may have rows.
    lifts: bool = False
    constants: dict[int, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    rank: int = 0  # That of the result, where operands broadcast.
    repeats: bool = False  # Whether data without rows must be given them.


def give_rows(module: ModuleOp, function: FuncOp, rows: int, outputs: int) -> None:
    """Only the first `outputs` results must have the batch as their leading axis."""
    ports = zip(output_names(function)[:outputs], returned(function), strict=False)
    for name, value in (*zip(input_names(function), function.args, strict=True), *ports):
        if not (tensor := Tensor.of_type(value.type)).is_static or tensor.dims[:1] != (1,):
            message = f"cannot change the batch size to {rows}: '{name}' is {_sizes(tensor)}, and not one row"
            raise LoweringError(at_op(function, message, [_way_out()]))
    _Batch(module, rows).change_function(function, function.args)


def _way_out() -> Diagnostic:
    return note("leave out --batch-size and use --accumulate, or export the model with an open batch size")


def _sizes(tensor: Tensor) -> str:
    return "of unknown rank" if tensor.shape is None else str(list(tensor.shape))


def _shape(value: SSAValue) -> tuple[int, ...]:
    if not (tensor := Tensor.of_type(value.type)).is_static:
        raise _Unproven("has a size that is only known at run time")
    return tuple(map(int, tensor.dims))


def _numbers(value: SSAValue) -> Any:
    if not in_family(value.owner, "constant"):
        raise _Unproven("takes axes or sizes that are computed at run time")
    return value.owner.attrs["value"].array.tolist()


class _Batch:
    def __init__(self, module: ModuleOp, rows: int) -> None:
        self._module, self._rows = module, rows
        self.shapes: dict[SSAValue, tuple[int, ...]] = {}  # Of one row, for each value that has rows.

    def add(self, value: SSAValue, shape: tuple[int, ...]) -> SSAValue:
        self.shapes[value] = shape
        set_type(value, Tensor(Tensor.of_type(value.type).dtype, self._merged(shape)).type)
        return value

    def change_function(self, function: FuncOp, arguments: Sequence[SSAValue]) -> None:
        """Gives rows to these arguments, and so to all that depends on them."""
        for argument in arguments:
            self.add(argument, _shape(argument))
        for op in list(function.body.ops)[:-1]:
            try:
                if self.shapes.keys() & set(op.operands):
                    self._change(op)
            except _Unproven as fault:
                message = (
                    f"cannot change the batch size from 1 to {self._rows}: this '{op_name(op)}' {fault}, "
                    "so a row's result is not provably its own"
                )
                raise LoweringError(at_op(op, message, [_way_out()])) from None
        function.update_function_type()

    def _loop(self, op: TableOp) -> list[SSAValue]:
        """All rows take the same trips. Its two functions are copied, as other batch sizes need them too."""
        cond, body = (located_copy(functions_of(self._module)[op.attrs[x]]) for x in ("cond", "body"))
        carried = {at for at, x in enumerate(op.operands) if x in self.shapes}
        while not (reached := _results_reached(body, carried)) <= carried:
            carried |= reached
        if _results_reached(cond, carried):
            raise _Unproven("may end at another time for each row")
        for function in (cond, body):
            function.sym_name = StringAttr(
                distinct([*functions_of(self._module), function.sym_name.data])[-1]
            )
            self._module.body.block.add_op(function)
            self.change_function(function, [function.args[at] for at in sorted(carried)])
        for user in (op, terminator(body)):
            for at in (at for at in carried if user.operands[at] not in self.shapes):
                user.operands[at] = self._repeated(user.operands[at], user)
        body.update_function_type()
        names = {"cond": cond.sym_name.data, "body": body.sym_name.data}
        placed(twin := create_op(op.row, op.operands, names, op.result_types), op)
        return [self.add(x, _shape(x)) if x.index in carried else x for x in twin.results]

    def _change(self, op: Operation) -> None:
        if not isinstance(op, TableOp):
            raise _Unproven("is an op that gradlower does not know")
        if op.name == "tfl.shape":
            sizes = np.array(self.shapes[op.operands[0]], Tensor.of_type(op.results[0].type).dtype.numpy)
            results = [constant_before(op, sizes)]
        elif op.name in RESHAPES and op.operands[0] in self.shapes:
            results = [self._with_rows(op.operands[0], _shape(op.results[0]), op)]
        elif op.name == "tfl.while":
            results = self._loop(op)
        else:
            results = self._rebuilt(op, self._plan(op))
        for old, new in zip(op.results, results, strict=True):
            old.replace_all_uses_with(new)
        op.operands = []
        erase(op)

    def _rebuilt(self, op: TableOp, plan: _Plan) -> list[SSAValue]:
        operands = list(op.operands)
        for index, x in enumerate(op.operands):
            if index in plan.constants:
                operands[index] = constant_before(op, np.array(plan.constants[index], np.int32))
            elif index not in plan.data and x in self.shapes:
                raise _Unproven(f"takes a value that differs by row as operand {index}")
            elif index in plan.data and (x in self.shapes or plan.repeats):
                operands[index] = x = x if x in self.shapes else self._repeated(x, op)
                if plan.lifts:
                    ones = (1,) * (plan.rank - len(self.shapes[x]))
                    operands[index] = _shaped("tfl.reshape", x, (self._rows, *ones, *self.shapes[x]), op)
        shapes = list(map(_shape, op.results))
        lifted = (Tensor(Tensor.of_type(x.type).dtype, (self._rows, *_shape(x))).type for x in op.results)
        twin = create_op(op.row, operands, {**op.attrs, **plan.attributes}, list(lifted))
        twin.properties, twin.attributes = op.properties | twin.properties, dict(op.attributes)
        placed(twin, op)
        pairs = zip(twin.results, shapes, strict=True)
        return [self._with_rows(x, shape, op) if plan.lifts else self.add(x, shape) for x, shape in pairs]

    def _plan(self, op: TableOp) -> _Plan:
        name, result = op.name, _shape(op.results[0]) if op.results else ()
        shapes = [self.shapes.get(x, Tensor.of_type(x.type).shape or ()) for x in op.operands]
        if name in (*POINTWISE, "tfl.batch_matmul", "tfl.broadcast_to"):
            return self._broadcasting(op, shapes, result)
        if name in _IMAGES:
            return _Plan([0])
        if name in _TRANSPOSED:
            return _Plan([2], constants={0: self._merged(result)})
        if name == "tfl.fully_connected":
            return _Plan([0], lifts=len(result) < 2)
        if name in _ON_LAST_AXIS:
            return _Plan([0], _lifts(shapes[0], [-1]))
        if name in _AXIS_OPERANDS:
            data, at = _AXIS_OPERANDS[name]
            axes = np.array(_numbers(op.operands[at])) % len(shapes[data])
            listed = axes.ravel().tolist()
            lifts = _normalizes_rows(op, shapes[data], listed) or _lifts(shapes[data], listed)
            return _Plan([data], lifts, {at: axes + lifts})
        if name == "tfl.transpose":
            order = [axis % len(result) for axis in _numbers(op.operands[1])]
            return _Plan([0], True, {1: [0, *(axis + 1 for axis in order)]}) if order[0] else _Plan([0])
        if name in _BY_AXIS:
            return self._by_axis(op, shapes[0], result)
        if name in ("tfl.concatenation", "tfl.unpack", "tfl.pack", "tfl.one_hot"):
            adds_axis = name in ("tfl.pack", "tfl.one_hot")
            axis = op.attrs["axis"] % (len(shapes[0]) + adds_axis)
            lifts = axis == 0 if adds_axis else _lifts(shapes[0], [axis])
            parts = range(1 if name == "tfl.one_hot" else len(shapes))
            return _Plan(parts, lifts, attributes={"axis": axis + lifts}, repeats=True)
        if name in ("tfl.gather", "tfl.gather_nd", "tfl.embedding_lookup"):
            return self._lookup(op, shapes)
        raise _Unproven("is not known to treat each row alone")

    def _broadcasting(self, op: TableOp, shapes: Sequence[Any], result: tuple[int, ...]) -> _Plan:
        data = range(1 if op.name == "tfl.broadcast_to" else len(shapes))
        own = 2 if op.name == "tfl.batch_matmul" else 0  # The trailing axes, which do not broadcast.
        fits = [
            (len(shapes[at]), shapes[at][:1]) == (len(result), result[:1])
            if op.operands[at] in self.shapes
            else len(shapes[at]) < len(result) or shapes[at][:1] in ((), (1,))
            for at in data
        ]
        lifts = not all(fits) or 0 < own == len(result)
        if own == len(result) == 2 and op.operands[1] not in self.shapes and not op.attrs["adj_x"]:
            lifts = False
        plan = _Plan(data, lifts, rank=len(result))
        if op.name == "tfl.broadcast_to":
            plan.constants[1] = (self._rows, *result) if lifts else self._merged(result)
        return plan

    def _by_axis(self, op: TableOp, shape: Any, result: tuple[int, ...]) -> _Plan:
        given = {at: _numbers(op.operands[at]) for at in _BY_AXIS[op.name]}
        masks = {name: mask for name, mask in op.attrs.items() if name.endswith("_mask")}
        if (masks.get("ellipsis_mask", 0) | masks.get("new_axis_mask", 0)) & 1:
            lifts = True
        else:
            is_cut = masks.get("shrink_axis_mask", 0) & 1 or given.get(3, [1])[0] < 0
            lifts = bool(is_cut or result[:1] != shape[:1]) and _lifts(shape, [0])
        constants = {at: [whole, *given[at][not lifts :]] for at, whole in _BY_AXIS[op.name].items()}
        masks = {name: mask << lifts | (name in ("begin_mask", "end_mask")) for name, mask in masks.items()}
        return _Plan([0], lifts, constants, masks)

    def _lookup(self, op: TableOp, shapes: Sequence[Any]) -> _Plan:
        table, indices = (1, 0) if op.name == "tfl.embedding_lookup" else (0, 1)
        axis, batch = op.attrs.get("axis", 0) % len(shapes[table]), op.attrs.get("batch_dims", 0)
        if op.operands[table] not in self.shapes and axis == batch == 0:
            return _Plan([indices], lifts=len(shapes[indices]) < 1 + (op.name == "tfl.gather_nd"))
        if op.name == "tfl.gather" and batch >= 0:
            lifts = _lifts(shapes[0], [axis])
            if batch == 0 and op.operands[indices] not in self.shapes:
                return _Plan([0], lifts, attributes={"axis": axis + lifts})
            return _Plan([0, 1], True, attributes={"axis": axis + 1, "batch_dims": batch + 1}, repeats=True)
        if op.name == "tfl.gather_nd" and op.operands[indices] not in self.shapes:
            # Each row gets the same indices, after its own number.
            places = np.array(_numbers(op.operands[indices]))
            numbers = np.arange(self._rows).reshape(-1, *[1] * places.ndim) + 0 * places[..., :1]
            every = np.broadcast_to(places, (self._rows, *places.shape))
            return _Plan([0], True, {1: np.concatenate([numbers, every], -1)})
        raise _Unproven("picks from a row at places that the row decides")

    def _merged(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (self._rows * (shape[0] if shape else 1), *shape[1:])

    def _with_rows(self, value: SSAValue, shape: tuple[int, ...], before: Operation) -> SSAValue:
        return self.add(_shaped("tfl.reshape", value, self._merged(shape), before), shape)

    def _repeated(self, value: SSAValue, before: Operation) -> SSAValue:
        copies = _shaped("tfl.broadcast_to", value, (self._rows, *_shape(value)), before)
        return self._with_rows(copies, _shape(value), before)


def _results_reached(function: FuncOp, arguments: set[int]) -> set[int]:
    """The positions of the results that depend on the values of these arguments."""
    reached: set[SSAValue] = {function.args[at] for at in arguments}
    for op in function.body.ops:
        if op.name != "tfl.shape" and reached.intersection(op.operands):
            reached.update(op.results)
    return {at for at, x in enumerate(returned(function)) if x in reached}


def _lifts(shape: Sequence[object], axes: Sequence[int]) -> bool:
    """For an op that works along `axes`. A leading size of 1 is the batch, unless the next could be."""
    if (
        (lifts := any(axis % len(shape) == 0 for axis in axes))
        and shape[0] == 1
        and tuple(shape[1:2]) != (1,)
    ):
        raise _Unproven("works along the batch axis")
    return lifts


def _normalizes_rows(op: Operation, shape: Sequence[object], axes: Sequence[int]) -> bool:
    """litert-torch takes a layer norm's moments over the last axis and over a leading one of size 1."""
    is_named = bool(_ROW_NORM.search(str(location_of(op))))
    return {0, len(shape) - 1} <= set(axes) and (len(set(axes)) < len(shape) or is_named)


def _shaped(name: str, value: SSAValue, shape: tuple[int, ...], before: Operation) -> SSAValue:
    sizes, type = constant_before(before, np.array(shape, np.int32)), Tensor.of_type(value.type)
    op = create_op(row_named(name), [value, sizes], {}, [Tensor(type.dtype, shape).type])
    if Quantization.of(value):
        keep_verbatim(op)
    return placed(op, before)
