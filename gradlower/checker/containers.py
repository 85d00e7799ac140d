"""Samples of ops on variables, lists and optionals, whose operands take a few ops to set up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.dialects.func import ReturnOp
from xdsl.ir import SSAValue

from gradlower.checker.instances import MAIN, Draft, Instance
from gradlower.dialects import row_named, rows_of
from gradlower.dialects.dtypes import DTYPES, RESOURCE, VARIANT, Array
from gradlower.dialects.functions import functions_of
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.table import Row
from gradlower.dialects.tensor import Tensor
from gradlower.samples.draw import Draw, Generator, Sample

_ROWS, _ITEM = 3, [2, 2]
_WHOLE = [_ROWS, *_ITEM]


@dataclass(frozen=True)
class _Held:
    """An operand that holds `array`, by way of the op `maker`."""

    maker: str
    array: Array


def _variable(draw: Draw) -> _Held:
    return _Held("tf.AssignVariableOp", draw.floats(_WHOLE, 1, 2))


def _list(draw: Draw) -> _Held:
    return _Held("tf.TensorListFromTensor", draw.floats(_WHOLE))


def _optimizer(row: Row) -> Generator:
    """An optimizer op's sample: variables, then scalars, but for the gradient and its indices."""
    rows = _ROWS - ("Sparse" in row.name)

    def operand(draw: Draw, name: str, element: str) -> Any:
        if element == "resource":
            return _variable(draw)
        if element == "int":
            return np.array(draw.shuffled(_ROWS)[:rows] if name == "indices" else 3, np.int64)
        return draw.floats([rows, *_ITEM]) if name == "gradient" else draw.floats([], 0.1, 0.9)

    return lambda draw: Sample(*(operand(draw, spec.name, spec.element) for spec in row.operands))


def _at_rows(draw: Draw, *index_shape: int) -> Sample:
    return Sample(_variable(draw), draw.indices(index_shape, _ROWS), draw.nonzero([2, *_ITEM]))


def _scattered(draw: Draw) -> tuple[Array, list[int]]:
    return draw.floats([2, *_ITEM]), draw.shuffled(_ROWS)[:2]


def _lengths(*lengths: int) -> Array:
    return np.array(lengths, np.int64)


_SAMPLES: dict[str, Generator] = {
    "ReadVariableOp VariableShape VarIsInitializedOp DisableCopyOnRead": lambda draw: Sample(_variable(draw)),
    "AssignVariableOp AssignAddVariableOp AssignSubVariableOp": lambda draw: Sample(
        _variable(draw), draw.floats(_WHOLE)
    ),
    "ResourceGather ResourceGatherNd": lambda draw: Sample(_variable(draw), draw.indices([3, 2], 2)),
    "ResourceScatterUpdate ResourceScatterAdd ResourceScatterSub ResourceScatterMul ResourceScatterDiv "
    "ResourceScatterMin ResourceScatterMax": lambda draw: _at_rows(draw, 2),
    "ResourceScatterNdUpdate ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdMin "
    "ResourceScatterNdMax": lambda draw: _at_rows(draw, 2, 1),
    "ResourceStridedSliceAssign": lambda draw: Sample(_variable(draw), [0], [3], [2], draw.floats(_ITEM)),
    "RngReadAndSkip": lambda draw: Sample(
        _Held("tf.AssignVariableOp", np.array([-300, 5, 7], np.int64)), 1, np.array(2, np.uint64)
    ),
    "TensorListFromTensor": lambda draw: Sample(draw.floats(_WHOLE), _ITEM),
    "TensorListStack TensorListPopBack": lambda draw: Sample(_list(draw), _ITEM),
    "TensorListGetItem": lambda draw: Sample(_list(draw), draw.integer(0, _ROWS - 1), _ITEM),
    "TensorListSetItem": lambda draw: Sample(_list(draw), draw.integer(0, _ROWS), draw.floats(_ITEM)),
    "TensorListPushBack": lambda draw: Sample(_list(draw), draw.floats(_ITEM)),
    "TensorListResize": lambda draw: Sample(_list(draw), draw.integer(1, _ROWS + 2)),
    "TensorListGather": lambda draw: Sample(_list(draw), draw.indices([4], _ROWS), _ITEM),
    "TensorListScatter": lambda draw: Sample(*_scattered(draw), _ITEM),
    "TensorListScatterV2": lambda draw: Sample(*_scattered(draw), _ITEM, draw.pick(-1, _ROWS + 1)),
    "TensorListScatterIntoExistingList": lambda draw: Sample(_list(draw), *_scattered(draw)),
    "TensorListSplit": lambda draw: Sample(draw.floats([4, 2]), [-1, 2], _lengths(2, 2)),
    "TensorListConcat TensorListLength ZerosLike": lambda draw: Sample(_list(draw)),
    "TensorListConcatV2": lambda draw: Sample(_list(draw), _ITEM, _lengths()),
    "AddN": lambda draw: Sample(_list(draw), _list(draw)),
    "OptionalFromValue": lambda draw: Sample(draw.floats(_ITEM)),
    "OptionalGetValue OptionalHasValue": lambda draw: Sample(
        _Held("tf.OptionalFromValue", draw.floats(_ITEM))
    ),
}
SAMPLES = {
    **{f"tf.{name}": generator for names, generator in _SAMPLES.items() for name in names.split()},
    **{
        name: _optimizer(row)
        for name, row in rows_of("tf").items()
        if {"variable", "training"} <= row.families
    },
}


def container_instance(row: Row, draw: Draw) -> Instance:
    draft, sample = Draft(), SAMPLES[row.name](draw)
    operands = [_operand(draft, given, f"v{at}") for at, given in enumerate(sample.operands)]
    item = Tensor(draw.dtype)
    like = [
        Tensor(VARIANT, (), holds=item)
        if spec.element == "variant"
        else Tensor(DTYPES.get(spec.element, item.dtype))
        for spec in row.results
    ]
    if row.name.startswith("tf.TensorListConcat"):
        like[0] = Tensor(draw.dtype, (_ROWS * _ITEM[0], *_ITEM[1:]))
    attributes = {name: draw.dtype for name in ("dtype", "element_dtype") if name in row.attributes}
    return draft.finish(draft.op(row, operands, attributes, like))


def _operand(draft: Draft, given: Any, name: str) -> SSAValue:
    if not isinstance(given, _Held):
        return (
            draft.input(given) if isinstance(given, np.ndarray) else draft.constant(np.array(given, np.int32))
        )
    maker, content = row_named(given.maker), draft.input(given.array)
    tensor = draft.facts[content]
    if not maker.results:
        like = [Tensor(RESOURCE, (), holds=tensor)]
        (handle,) = draft.op(row_named("tf.VarHandleOp"), [], {"shared_name": name}, like).results
        draft.op(maker, [handle, content], {}, [])
        return handle
    item_shape = [draft.constant(np.array(_ITEM, np.int32))][: len(maker.operands) - 1]
    like = [Tensor(VARIANT, (), holds=replace(tensor, shape=tuple(_ITEM)))]
    return draft.op(maker, [content, *item_shape], {}, like).results[0]


def unpacked(instance: Instance) -> Instance:
    """The program with each list or optional among its results replaced by the tensor that it holds."""
    instance = instance.copy()
    end = instance.block.last_op
    assert isinstance(end, ReturnOp)
    for index, result in enumerate(end.operands):
        if (tensor := Tensor.of_type(result.type)).dtype is VARIANT and tensor.holds:
            ops = _unpacking(result, Tensor(tensor.holds.dtype), "Optional" in instance.op.name)
            instance.block.insert_ops_before(ops, end)
            end.operands[index] = ops[-1].results[0]
    functions_of(instance.module)[MAIN].update_function_type()
    return instance


def _unpacking(container: SSAValue, content: Tensor, is_optional: bool) -> Sequence[TableOp]:
    if is_optional:
        get = row_named("tf.OptionalGetValue")
        return [create_op(get, [container], get.complete({}), [content.type])]
    unknown, stack = Tensor.of(np.array(-1, np.int32)), row_named("tf.TensorListStack")
    item_shape = create_op(row_named("tf.Const"), [], {"value": unknown}, [unknown.type])
    attributes = stack.complete({"element_dtype": content.dtype})
    return [item_shape, create_op(stack, [container, *item_shape.results], attributes, [content.type])]
