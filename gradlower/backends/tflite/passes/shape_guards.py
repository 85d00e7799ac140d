"""Makes a signature fail on an input of the wrong shape, where LiteRT would resize the input and run.

No builtin asserts, but CONCATENATION refuses operands that differ in rank or off its axis. So an empty tensor
of shape [0, *the input's shape] is joined to one of [0, *the declared shape]. LiteRT works all of this out
while it prepares the graph, so a wrong call runs no op, and a right one has nothing left to do.
"""

from __future__ import annotations

from xdsl.ir import SSAValue

from gradlower.backends.tflite.passes.raw_builder import RawBuilder
from gradlower.dialects.dtypes import I32
from gradlower.dialects.functions import inputs_of_any_shape, inputs_of_same_rows
from gradlower.dialects.sizes import Size
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation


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
