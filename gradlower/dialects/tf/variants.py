"""Tensor lists and optionals. At run time each is a 0-d object array that holds one of the classes here."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from gradlower.dialects.attributes import AttributeSpec, Kind
from gradlower.dialects.dtypes import Array, DType
from gradlower.dialects.table import Row, op
from gradlower.dialects.tf.elementwise import first_shape


@dataclass(frozen=True, eq=False)
class TensorList:
    items: tuple[Array | None, ...]  # An item that was never set reads as zeros.
    # The checker compares lists by their items alone: a rule need not keep these two hints.
    element_shape: Array = field(compare=False)  # -1 for an unknown size, or a scalar for an unknown rank.
    limit: int = field(default=-1, compare=False)

    def shape(self, hint: Array) -> list[int]:
        """The shape of the zeros that stand for an unset item."""
        shapes = [x.tolist() for x in (self.element_shape, hint) if x.ndim]
        shapes += [list(item.shape) for item in self.items if item is not None][:1]
        sizes = [max(column) for column in zip(*shapes, strict=True)]
        if not shapes or -1 in sizes:
            raise ValueError("the shape of the list's elements is not known")
        return sizes

    def read(self, index: int, hint: Array, dtype: DType) -> Array:
        if not 0 <= index < len(self.items):
            raise IndexError(f"index {index} is not in a list of {len(self.items)} elements")
        item = self.items[index]
        return np.zeros(self.shape(hint), dtype.numpy) if item is None else item


@dataclass(frozen=True, eq=False)
class Optional:
    values: tuple[Array, ...] | None


def boxed(content: object) -> Array:
    box = np.empty((), object)
    box[()] = content
    return box


def _list(handle: Array) -> TensorList:
    if not isinstance(content := handle.item(), TensorList):
        raise TypeError("expected a tensor list")
    return content


def _new_list(items: Any, element_shape: Array, limit: int = -1) -> Array:
    return boxed(TensorList(tuple(items), element_shape, limit))


def _with_items(handle: Array, items: Any) -> Array:
    return boxed(replace(_list(handle), items=tuple(items)))


def _rows(tensor: Array) -> tuple[Array, ...]:
    return tuple(tensor[index, ...] for index in range(len(tensor)))


def _unset(count: int) -> tuple[None, ...]:
    if count < 0:
        raise ValueError(f"a list cannot have {count} elements")
    return (None,) * count


def _push(handle: Array, item: Array) -> Array:
    if len((content := _list(handle)).items) == content.limit:
        raise ValueError(f"the list is full at {content.limit} elements")
    return _with_items(handle, (*content.items, item))


def _pop(handle: Array, hint: Array, element_dtype: DType) -> tuple[Array, Array]:
    items = _list(handle).items
    return _with_items(handle, items[:-1]), _list(handle).read(len(items) - 1, hint, element_dtype)


def _get(handle: Array, index: Array, hint: Array, element_dtype: DType) -> Array:
    return _list(handle).read(index.item(), hint, element_dtype)


def _set(handle: Array, index: Array, item: Array, resize_if_index_out_of_bounds: bool) -> Array:
    if not resize_if_index_out_of_bounds and index >= (length := len(_list(handle).items)):
        raise IndexError(f"index {index} is not in a list of {length} elements")
    return _scatter_into(handle, item[None], index.reshape(1))


def _scatter_into(handle: Array, tensor: Array, indices: Array) -> Array:
    if (indices < 0).any():
        raise IndexError(f"index {indices.min()} is negative")
    items = list(_list(handle).items)
    items += [None] * (indices.max(initial=-1) + 1 - len(items))
    for index, row in zip(indices.tolist(), _rows(tensor), strict=True):
        items[index] = row
    return _with_items(handle, items)


def _scatter(tensor: Array, indices: Array, element_shape: Array, count: Any = 0) -> Array:
    return _scatter_into(_new_list(_unset(max(int(count), 0)), element_shape), tensor, indices)


def _gather(handle: Array, indices: Array, hint: Array, element_dtype: DType) -> Array:
    items = [_list(handle).read(index, hint, element_dtype) for index in indices.tolist()]
    return np.stack(items) if items else np.zeros([0, *_list(handle).shape(hint)])


def _stack(handle: Array, hint: Array, element_dtype: DType) -> Array:
    return _gather(handle, np.arange(len(_list(handle).items)), hint, element_dtype)


def _concat(handle: Array, hint: Array, leading: Array, element_dtype: DType) -> tuple[Array, Array]:
    content, parts = _list(handle), []
    for index, item in enumerate(content.items):
        if item is None and leading.size:
            item = np.zeros([leading[index], *content.shape(hint)[1:]], element_dtype.numpy)
        parts.append(content.read(index, hint, element_dtype) if item is None else item)
    return np.concatenate(parts), np.array([len(part) for part in parts])


def _joined(first: Array, second: Array) -> Array:
    return _with_items(first, _list(first).items + _list(second).items)


def _split(tensor: Array, element_shape: Array, lengths: Array) -> Array:
    if lengths.sum() != len(tensor):
        raise ValueError(f"the lengths {lengths.tolist()} do not add up to {len(tensor)}")
    return _new_list(np.split(tensor, np.cumsum(lengths))[:-1], element_shape)


def _resize(handle: Array, size: Array) -> Array:
    return _with_items(handle, (_list(handle).items + _unset(size.item()))[: size.item()])


def _get_value(optional: Array) -> Any:
    if (values := optional.item().values) is None:
        raise ValueError("the optional has no value")
    return values


def _zeros_like(x: Array) -> Array:
    if not x.dtype.hasobject:
        return np.zeros_like(x)
    if isinstance(content := x.item(), Optional):
        return boxed(Optional(content.values and tuple(map(_zeros_like, content.values))))
    return _with_items(x, (item if item is None else _zeros_like(item) for item in content.items))


def _add(x: Any, y: Any) -> Any:
    if x is None or y is None:
        return y if x is None else x
    if not x.dtype.hasobject:
        return np.asarray(x + y)
    if isinstance(content := x.item(), Optional):
        return boxed(Optional(content.values and tuple(map(_add, content.values, _get_value(y)))))
    return _with_items(x, (_add(*pair) for pair in zip(content.items, _list(y).items, strict=True)))


def _op(names: str, signature: str, kernel: Any, shape: Any = None, **attributes: Any) -> list[Row]:
    return op(names, signature, shape, kernel, families="variant", **attributes)


def _maker(name: str, operands: str, kernel: Any, **attributes: Any) -> list[Row]:
    """The op gives one list or optional."""
    return _op(name, f"{operands} -> variant", kernel, lambda *operands: (), **attributes)


# Set while control flow is lowered: the branch that the op stands in.
_SIDE = AttributeSpec(Kind.INT, 0, quiet=True)
_LIST, _SHAPE = "list:variant", "element_shape:int"
TABLE = [
    _maker("EmptyTensorList", f"{_SHAPE}, limit:i32", lambda shape, n: _new_list((), shape, n.item())),
    _maker("TensorListReserve", f"{_SHAPE}, length:i32", lambda shape, n: _new_list(_unset(n.item()), shape)),
    _maker("TensorListFromTensor", f"tensor:any, {_SHAPE}", lambda x, shape: _new_list(_rows(x), shape)),
    _maker("TensorListScatter", f"tensor:any, indices:i32, {_SHAPE}", _scatter),
    _maker("TensorListScatterV2", f"tensor:any, indices:i32, {_SHAPE}, length:i32", _scatter),
    _maker("TensorListScatterIntoExistingList", f"{_LIST}, tensor:any, indices:i32", _scatter_into),
    _maker("TensorListSplit", f"tensor:any, {_SHAPE}, lengths:i64", _split),
    _maker("TensorListPushBack", f"{_LIST}, item:any", _push),
    _op("TensorListPopBack", f"{_LIST}, {_SHAPE} -> variant, element_dtype", _pop),
    _maker("TensorListSetItem", f"{_LIST}, index:i32, item:any", _set, resize_if_index_out_of_bounds=False),
    _op("TensorListGetItem", f"{_LIST}, index:i32, {_SHAPE} -> element_dtype", _get),
    _op("TensorListGather", f"{_LIST}, indices:i32, {_SHAPE} -> element_dtype", _gather),
    _op("TensorListStack", f"{_LIST}, {_SHAPE} -> element_dtype", _stack, num_elements=-1),
    _op(
        "TensorListConcat",
        f"{_LIST} -> element_dtype, i64",
        lambda handle, element_shape, element_dtype: _concat(
            handle, np.array(-1 if element_shape is None else element_shape), np.zeros(0), element_dtype
        ),
        element_shape=AttributeSpec(Kind.SHAPE, None),
    ),
    _op("TensorListConcatV2", f"{_LIST}, {_SHAPE}, leading:i64 -> element_dtype, i64", _concat),
    _op("TensorListConcatLists", "first:variant, second:variant -> variant", _joined, first_shape),
    _maker("TensorListResize", f"{_LIST}, length:i32", _resize),
    _op("TensorListLength", f"{_LIST} -> i32", lambda handle: len(_list(handle).items), lambda handle: ()),
    _op("TensorListElementShape", f"{_LIST} -> shape_type", lambda handle: _list(handle).element_shape),
    _maker("OptionalNone", "", lambda: boxed(Optional(None))),
    _maker("OptionalFromValue", "*values:any", lambda xs: boxed(Optional(tuple(xs))), side=_SIDE),
    _op("OptionalHasValue", "optional:variant -> bool", lambda x: x.item().values is not None, lambda x: ()),
    _op("OptionalGetValue", "optional:variant -> *", _get_value, side=_SIDE),
    # What ZerosLike and AddN mean on a list or an optional. TensorFlow has no ops of these names.
    _op("_VariantZerosLike", "x:variant -> variant", _zeros_like, first_shape),
    _maker("_VariantAddN", "*terms:variant", lambda terms: reduce(_add, terms)),
]
