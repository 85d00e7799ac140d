"""What each op on lists and optionals does to the traced values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from gradlower.dialects.dtypes import I64, VARIANT
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import Dim, IllTyped, Shape
from gradlower.dialects.tensor import Tensor
from gradlower.passes.control import lists, optionals
from gradlower.passes.control.emitter import Emitter
from gradlower.passes.control.values import ROWS, Known, Leaf, Unsupported, Value, Zeros, larger, number_of

NO_BOUND = (
    "the length of a list has no bound",
    "give the loop `maximum_iterations`, or the TensorArray a fixed `size`",
)


class VariantOp:
    """One op being traced. Each public method takes the op's operands and gives its results."""

    def __init__(self, emitter: Emitter, op: TableOp, defer: Callable[[Unsupported], None]) -> None:
        self._emitter, self._op, self._defer = emitter, op, defer

    def results(self, operands: Sequence[Value]) -> Sequence[Value]:
        found = _METHODS[self._op.name.removeprefix("tf.")](self, *operands)
        return [found] if isinstance(found, Value) else found

    def _tensor(self, value: Value) -> SSAValue:
        return self._emitter.tensor(value.leaf)

    def _value(self, tensor: SSAValue) -> Value:
        return Value.of(self._emitter.leaf(tensor))

    def _shape(self, operand: Value) -> Shape | None:
        """An `element_shape` operand, with -1 for each size that it does not tell."""
        tensor = self._emitter.describe(operand.leaf)
        if not tensor.is_static or not tensor.shape:
            return None
        return tuple(size if self._emitter.can_read(size) else -1 for size in tensor.sizes)

    def _size(self, count: Value, least: int) -> Dim:
        """A run-time count becomes the size of a tensor, from which later ops can read it."""
        return self._emitter.facts[self._emitter.formula("tally", self._tensor(count), least)].dims[0]

    def _ints(self, operand: Value, what: str) -> list[int]:
        if (tensor := self._emitter.describe(operand.leaf)).constant is None:
            raise Unsupported(f"{what} must be known at compile time", "use a TensorArray of a fixed size")
        return tensor.ints

    def _zeros_shape(self, own: Shape | None, hint: Shape | None, declared: Shape | None) -> list[Dim]:
        told = [shape for shape in (own, hint, declared) if shape is not None]
        usable = [[n for n in ns if n != -1 and self._emitter.can_read(n)] for ns in zip(*told, strict=False)]
        if not told or not all(usable):
            raise Unsupported(
                "it reads an item that was never set, and whose shape is not known",
                "give the TensorArray an `element_shape`",
            )
        return [sizes[0] for sizes in usable]

    def _item(self, item: Value, hint: Shape | None) -> Value:
        """An item that was read, with zeros for one that was never set."""
        declared, leaf = Tensor.of_type(self._op.results[-1].type), item.leaves.get((), Zeros(None))
        if declared.dtype is VARIANT or not isinstance(leaf, Zeros):
            return item
        shape = self._zeros_shape(leaf.shape, hint, declared.shape)
        return self._value(self._emitter.formula("zero_rows", [], shape, declared.dtype))

    def _buffer(self, list_: Value, hint: Shape | None) -> SSAValue:
        """All the rows, with those beyond the length."""
        rows = lists.flatten(self._emitter, list_).get((ROWS,), Zeros(None))
        reach, declared = lists.bound_of(list_).reach, Tensor.of_type(self._op.results[0].type)
        if not isinstance(rows, Zeros):
            return lists.buffer_of(self._emitter, rows, [reach])
        shape = self._zeros_shape(rows.shape, hint, declared.shape and declared.shape[1:])
        return self._emitter.formula("zero_rows", [reach], shape, declared.dtype)

    def _all_items(self, list_: Value) -> list[Value]:
        count = self._ints(Value.of(lists.length_of(list_)), "the list's length")[0]
        return [lists.read(self._emitter, list_, Known.number(index)) for index in range(count)]

    def empty(self, shape: Value, limit: Value) -> Value:
        """It has room for one item at least: LiteRT prepares a body's writes even if no step runs."""
        if isinstance(most := self._emitter.ceiling(limit.leaf), int):
            return lists.new_list(0, None, None if most < 0 else max(most, 1))
        return lists.new_list(0, None, self._size(limit, least=1) if most is None else most)

    def reserve(self, shape: Value, length: Value) -> Value:
        zeros, most = Zeros(self._shape(shape)), self._emitter.ceiling(length.leaf)
        if isinstance(most, int) and most < 0:
            raise IllTyped(f"cannot make a list of length {most}")
        if most is None:
            return lists.new_list(self._size(length, least=0), zeros)
        return lists.with_length(lists.new_list(most, zeros), length.leaf)

    def from_tensor(self, tensor: Value, shape: Value) -> Value:
        rows = self._tensor(tensor)
        if not self._emitter.facts[rows].dims:
            raise IllTyped("cannot make a list of a scalar")
        return lists.new_list(self._emitter.facts[rows].dims[0], rows)

    def length(self, list_: Value) -> Value:
        return Value.of(lists.length_of(list_))

    def element_shape(self, list_: Value) -> Value:
        shape, dtype = lists.element_shape(self._emitter, list_), self._op.attrs["shape_type"]
        sizes = -1 if shape is None else [size if self._emitter.can_read(size) else -1 for size in shape]
        return Value.of(Known.of(Tensor.of_sizes(sizes, dtype)))

    def push(self, list_: Value, item: Value) -> Value:
        return lists.push(self._emitter, list_, item)

    def pop(self, list_: Value, shape: Value) -> Sequence[Value]:
        rest, item = lists.pop(self._emitter, list_)
        return rest, self._item(item, self._shape(shape))

    def get(self, list_: Value, index: Value, shape: Value) -> Value:
        item = lists.read(self._emitter, list_, self._within(list_, index.leaf))
        return self._item(item, self._shape(shape))

    def _within(self, list_: Value, index: Leaf) -> Leaf:
        """The index, checked as the model runs wherever the list may end before its buffer does."""
        emitter, length = self._emitter, lists.length_of(list_)
        is_known = all(isinstance(number_of(x), int) for x in (index, length))
        if is_known or number_of(length) == lists.bound_of(list_).reach:
            return index
        return emitter.formula("checked_index", emitter.tensor(index), emitter.tensor(length))

    def set(self, list_: Value, index: Value, item: Value) -> Value:
        if not self._op.attrs["resize_if_index_out_of_bounds"]:
            return lists.write(self._emitter, list_, self._within(list_, index.leaf), item)
        if index.leaf == lists.length_of(list_):
            return self.push(list_, item)
        return lists.write(self._emitter, self._reaching(list_, index.leaf), index.leaf, item)

    def _reaching(self, list_: Value, index: Leaf) -> Value:
        """The list, made long enough to have this index."""
        emitter, reach = self._emitter, lists.bound_of(list_).reach
        if not isinstance(highest := emitter.ceiling(index), int):
            self._defer(Unsupported(*NO_BOUND))  # A later trace of the loop may know the index's range.
            highest = 0
        tensors = emitter.tensor(lists.length_of(list_)), emitter.tensor(index)
        length = emitter.leaf(emitter.formula("length_with_index", *tensors))
        return lists.with_length(
            lists.with_reach(emitter, self._cleared(list_), larger(reach, highest + 1)), length
        )

    def _cleared(self, list_: Value) -> Value:
        """The list with zeros beyond its length, where popped items may linger."""
        rows, length = list_.leaves.get((ROWS,), Zeros(None)), lists.length_of(list_)
        if not isinstance(number_of(length), int) and list_.items:
            return self._cleared(Value(lists.flatten(self._emitter, list_)))
        if not isinstance(rows, Zeros):
            buffer = lists.buffer_of(self._emitter, rows, [lists.bound_of(list_).reach])
            rows = self._emitter.formula("zeros_from_row", buffer, self._emitter.tensor(length))
        return Value({**list_.leaves, (ROWS,): rows}, list_.items)

    def resize(self, list_: Value, length: Value) -> Value:
        if (most := self._emitter.ceiling(length.leaf)) is None:
            self._defer(Unsupported(*NO_BOUND))
        reach = larger(lists.bound_of(list_).reach, most or 0)
        return lists.with_length(lists.with_reach(self._emitter, self._cleared(list_), reach), length.leaf)

    def stack(self, list_: Value, shape: Value) -> Value:
        length, promised = lists.length_of(list_), self._op.attrs["num_elements"]
        if promised >= 0 and isinstance(count := number_of(length), int) and count != promised:
            raise IllTyped(f"expects {promised} items, not {count}")
        buffer, rows = (
            self._buffer(list_, self._shape(shape)),
            promised if promised >= 0 else number_of(length),
        )
        if rows is None:
            return self._value(self._emitter.formula("first_rows", buffer, self._emitter.tensor(length)))
        return self._value(lists.buffer_of(self._emitter, buffer, [rows]))

    def gather(self, list_: Value, indices: Value, shape: Value) -> Value:
        buffer = self._buffer(list_, self._shape(shape))
        rows = self._emitter.formula("first_rows", buffer, self._emitter.tensor(lists.length_of(list_)))
        return self._value(self._emitter.op("tf.GatherV2", rows, self._tensor(indices), 0))

    def scatter(self, tensor: Value, indices: Value, shape: Value, length: Value | None = None) -> Value:
        if length is None or number_of(length.leaf) == -1:
            length = Value.of(Known.number(0))
        return self.scatter_into(self.reserve(shape, length), tensor, indices)

    def scatter_into(self, list_: Value, tensor: Value, indices: Value) -> Value:
        emitter, source = self._emitter, self.from_tensor(tensor, tensor)
        positions = lists.new_list(lists.bound_of(source).reach, self._tensor(indices))
        for item, position in zip(self._all_items(source), self._all_items(positions), strict=True):
            # Run-time indices cannot be followed beyond a list's end, so the program checks them.
            if number_of(index := position.leaf) is None and number_of(length := lists.length_of(list_)) != 0:
                index = emitter.formula("checked_index", emitter.tensor(index), emitter.tensor(length))
            else:
                list_ = self._reaching(list_, index)
            list_ = lists.write(emitter, list_, index, item)
        return list_

    def split(self, tensor: Value, shape: Value, lengths: Value) -> Value:
        sizes = self._ints(lengths, "the lengths")
        starts = np.cumsum([0, *sizes]).tolist()
        parts = (
            self._emitter.formula("slice_along", self._tensor(tensor), 0, *x)
            for x in zip(starts, sizes, strict=False)
        )
        return Value(lists.new_list(len(sizes), Zeros(None)).leaves, dict(enumerate(map(self._value, parts))))

    def concat(
        self, list_: Value, shape: Value | None = None, leading: Value | None = None
    ) -> Sequence[Value]:
        emitter, hint = self._emitter, self._shape(shape) if shape else self._op.attrs["element_shape"]
        if list_.items and len(list_.items) == number_of(lists.length_of(list_)):
            parts = [self._tensor(item) for item in self._all_items(list_)]
            counts = emitter.value([emitter.facts[part].dims[0] for part in parts], I64)
            return self._value(emitter.op("tf.ConcatV2", *parts, 0)), self._value(counts)
        rows = emitter.formula(
            "first_rows", self._buffer(list_, hint), emitter.tensor(lists.length_of(list_))
        )
        return [self._value(emitter.formula(name, rows)) for name in ("rows_end_to_end", "row_lengths")]

    def concat_lists(self, first: Value, second: Value) -> Value:
        items = [*self._all_items(first), *self._all_items(second)]
        return Value(lists.new_list(len(items), Zeros(None)).leaves, dict(enumerate(items)))

    def zeros_like(self, value: Value) -> Value:
        return lists.zeros_like(self._emitter, value)

    def add(self, *terms: Value) -> Value:
        return reduce(lambda first, second: lists.add(self._emitter, first, second), terms)

    def none(self) -> Value:
        return optionals.NONE

    def some(self, *values: Value) -> Value:
        return optionals.some([lists.flatten(self._emitter, value) for value in values])

    def has_value(self, optional: Value) -> Value:
        return Value.of(optionals.has_value(self._emitter, optional.leaves))

    def get_value(self, optional: Value) -> Sequence[Value]:
        declared = [Tensor.of_type(result.type) for result in self._op.results]
        return optionals.values_of(self._emitter, optional.leaves, declared)


_METHODS: dict[str, Callable[..., Value | Sequence[Value]]] = {
    "EmptyTensorList": VariantOp.empty,
    "TensorListReserve": VariantOp.reserve,
    "TensorListFromTensor": VariantOp.from_tensor,
    "TensorListLength": VariantOp.length,
    "TensorListElementShape": VariantOp.element_shape,
    "TensorListPushBack": VariantOp.push,
    "TensorListPopBack": VariantOp.pop,
    "TensorListGetItem": VariantOp.get,
    "TensorListSetItem": VariantOp.set,
    "TensorListResize": VariantOp.resize,
    "TensorListStack": VariantOp.stack,
    "TensorListGather": VariantOp.gather,
    "TensorListScatter": VariantOp.scatter,
    "TensorListScatterV2": VariantOp.scatter,
    "TensorListScatterIntoExistingList": VariantOp.scatter_into,
    "TensorListSplit": VariantOp.split,
    "TensorListConcat": VariantOp.concat,
    "TensorListConcatV2": VariantOp.concat,
    "TensorListConcatLists": VariantOp.concat_lists,
    "ZerosLike": VariantOp.zeros_like,
    "_VariantZerosLike": VariantOp.zeros_like,
    "AddN": VariantOp.add,
    "_VariantAddN": VariantOp.add,
    "OptionalNone": VariantOp.none,
    "OptionalFromValue": VariantOp.some,
    "OptionalHasValue": VariantOp.has_value,
    "OptionalGetValue": VariantOp.get_value,
}


def is_variant_op(op: TableOp) -> bool:
    if op.name in ("tf.ZerosLike", "tf.AddN"):
        return Tensor.of_type(op.results[0].type).dtype is VARIANT
    return "variant" in op.row.families
