"""Builds the few `tfl` ops on shapes that the checks of a call are made of."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I32
from gradlower.dialects.operation import TableOp, create_op
from gradlower.dialects.sizes import Shape
from gradlower.dialects.tensor import Tensor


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
