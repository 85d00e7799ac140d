"""Makes a signature fail on an input of the wrong shape, where LiteRT would resize the input and run.

No builtin asserts, but CONCATENATION refuses operands that differ in rank or off its axis. So an empty tensor
of shape [0, *the input's shape] is joined to one of [0, *the declared shape]. LiteRT works all of this out
while it prepares the graph, so a wrong call runs no op, and a right one has nothing left to do.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I32
from gradlower.dialects.functions import inputs_of_any_shape, inputs_of_same_rows
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.sizes import Shape, Size
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation


class RawBuilder:
    """Builds `tfl` ops without the driver, which would fold the shape of an input to its declared one."""

    def __init__(self, entry: FuncOp) -> None:
        self._location = entry.location
        self.ops: dict[object, TableOp] = {}

    def op(self, name: str, operands: Sequence[SSAValue], result: Tensor, **attributes: object) -> SSAValue:
        if (key := (name, *operands, *attributes.values())) not in self.ops:
            row = row_named(name)
            self.ops[key] = create_op(row, operands, row.complete(attributes), [result.type], self._location)
        return self.ops[key].results[0]

    def sizes(self, sizes: int | Sequence[int]) -> SSAValue:
        constant = Tensor.of(np.array(sizes, np.int32))
        if (key := repr(sizes)) not in self.ops:
            self.ops[key] = create_op(
                row_named("tfl.pseudo_const"), [], {"value": constant}, [constant.type], self._location
            )
        return self.ops[key].results[0]

    def shape(self, value: SSAValue) -> SSAValue:
        return self.op("tfl.shape", [value], Tensor(I32, (len(Tensor.of_type(value.type).shape or ()),)))

    def size(self, value: SSAValue, axis: int) -> SSAValue:
        return self.op("tfl.gather", [self.shape(value), self.sizes([axis])], Tensor(I32, (1,)))

    def joined(self, *vectors: SSAValue) -> SSAValue:
        length = sum(int(Tensor.of_type(vector.type).dims[0]) for vector in vectors)
        return self.op("tfl.concatenation", vectors, Tensor(I32, (length,)))

    def empty(self, sizes: SSAValue, shape: Shape) -> SSAValue:
        """Of integers, which XNNPACK leaves to the builtin kernels."""
        return self.op("tfl.fill", [sizes, self.sizes(0)], Tensor(I32, shape))


def guard_input_shapes(compilation: Compilation) -> None:
    """Makes each signature fail on an input of the wrong shape. Expects the final order of ops."""
    for entry in compilation.entries:
        builder, batched, free = RawBuilder(entry), inputs_of_same_rows(entry), inputs_of_any_shape(entry)
        for argument in entry.args:
            if argument not in free:
                given = _guard(builder, argument, batched[0] if argument in batched else argument)
                if argument in batched[:1]:
                    _guard_against_no_rows(builder, given)
        # Preparation stops at the first dynamic tensor, so the guards lead.
        first = next(op for op in entry.body.ops if op.name != "tfl.call_once")
        entry.body.block.insert_ops_before(list(builder.ops.values()), first)


def _guard(builder: RawBuilder, argument: SSAValue, batch: SSAValue) -> SSAValue:
    """An unknown leading size must be that of `batch`, and any other is free. Gives the empty tensor."""
    declared = Tensor.of_type(argument.type)
    shape, rank = (0, *declared.dims), declared.rank
    wanted = builder.sizes([0 if isinstance(size, Size) else size for size in shape])
    if not declared.is_static:
        places = [1 + rank + axis if isinstance(size, Size) else axis for axis, size in enumerate(shape)]
        if isinstance(shape[1], Size) and batch is not argument:
            places[1] = 2 + 2 * rank
        sizes = builder.joined(wanted, builder.sizes([0]), builder.shape(argument), builder.shape(batch))
        wanted = builder.op("tfl.gather", [sizes, builder.sizes(places)], Tensor(I32, (1 + rank,)))
    given = builder.empty(builder.joined(builder.sizes([0]), builder.shape(argument)), shape)
    builder.op("tfl.concatenation", [given, builder.empty(wanted, shape)], Tensor(I32, shape))
    return given


def _guard_against_no_rows(builder: RawBuilder, empty: SSAValue) -> None:
    """An empty batch has no mean, and crashes some kernels. Its first row is not one row."""
    if isinstance((tensor := Tensor.of_type(empty.type)).dims[1], Size):
        sizes = [0, 1] + [0] * (tensor.rank - 2)
        row, ones = Tensor(I32, tuple(sizes)), builder.sizes([1] * tensor.rank)
        first = builder.op(
            "tfl.strided_slice", [empty, builder.sizes([0] * tensor.rank), builder.sizes(sizes), ones], row
        )
        builder.op("tfl.concatenation", [first, builder.empty(builder.sizes(sizes), row.dims)], row)
