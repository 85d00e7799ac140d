"""Makes a signature fail on an input of the wrong shape, where LiteRT would resize the input and run.

No builtin asserts, but CONCATENATION refuses operands that differ in rank or off its axis. So an empty tensor
of shape [0, *the input's shape] is joined to one of [0, *the declared shape]. LiteRT works all of this out
while it prepares the graph, so a wrong call runs no op, and a right one has nothing left to do.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ArrayAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I32
from gradlower.dialects.functions import SAME_ROWS, SHAPE_LIKE_ANY
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.sizes import Shape, Size
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation


def guard_input_shapes(compilation: Compilation) -> None:
    """Makes each signature fail on an input of the wrong shape."""
    for entry in compilation.entries:
        _guard(entry)


def _guard(entry: FuncOp) -> None:
    """Expects the ops in their final order: preparation stops at the first dynamic tensor."""
    listed = entry.attributes.get(SAME_ROWS)
    batched = [entry.args[x.value.data] for x in listed] if isinstance(listed, ArrayAttr) else []
    guards = _Guards(entry)
    for argument in entry.args:
        is_free = entry.arg_attrs and SHAPE_LIKE_ANY in entry.arg_attrs.data[argument.index].data
        if not is_free or Tensor.of_type(argument.type).is_static:  # A reshape of fixed sizes may be gone.
            guards.check(argument, batched[0] if argument in batched else argument)
    first = next(op for op in entry.body.ops if op.name != "tfl.call_once")
    entry.body.block.insert_ops_before(list(guards.ops.values()), first)


class _Guards:
    """Builds `tfl` ops directly, since the driver would fold the shape of an input to its declared one."""

    def __init__(self, entry: FuncOp) -> None:
        self._location = entry.location
        self.ops: dict[object, TableOp] = {}

    def check(self, argument: BlockArgument, batch: BlockArgument) -> None:
        """An unknown leading size must be that of `batch`, and any other unknown size is free."""
        declared = Tensor.of_type(argument.type)
        shape, rank = (0, *declared.dims), declared.rank
        wanted = self._sizes([0 if isinstance(size, Size) else size for size in shape])
        if not declared.is_static:
            source = [
                (1 + rank + axis if isinstance(size, Size) else axis) for axis, size in enumerate(shape)
            ]
            if isinstance(shape[1], Size) and batch is not argument:
                source[1] = 2 + 2 * rank
            found = self._joined(wanted, self._sizes([0]), self._shape(argument), self._shape(batch))
            wanted = self._op("tfl.gather", [found, self._sizes(source)], (1 + rank,))
        given = self._joined(self._sizes([0]), self._shape(argument))
        self._op("tfl.concatenation", [self._empty(given, shape), self._empty(wanted, shape)], shape)

    def _shape(self, argument: SSAValue) -> SSAValue:
        return self._op("tfl.shape", [argument], (Tensor.of_type(argument.type).rank,))

    def _joined(self, *vectors: SSAValue) -> SSAValue:
        length = sum(int(Tensor.of_type(vector.type).dims[0]) for vector in vectors)
        return self._op("tfl.concatenation", vectors, (length,))

    def _empty(self, sizes: SSAValue, shape: Shape) -> SSAValue:
        """Of integers, which XNNPACK leaves to the builtin kernels."""
        return self._op("tfl.fill", [sizes, self._sizes(0)], shape)

    def _sizes(self, sizes: int | Sequence[int]) -> SSAValue:
        array = np.array(sizes, np.int32)
        return self._op("tfl.pseudo_const", [], array.shape, value=Tensor.of(array).canonical)

    def _op(self, name: str, operands: Sequence[SSAValue], shape: Shape, **attributes: object) -> SSAValue:
        if (key := (name, *operands, *attributes.values())) not in self.ops:
            row = row_named(name)
            types = [Tensor(I32, shape).type]
            self.ops[key] = create_op(row, operands, row.complete(attributes), types, self._location)
        return self.ops[key].results[0]
