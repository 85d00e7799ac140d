"""Ops on sparse tensors, and the bags of table rows that `embedding_lookup_sparse` combines.

A sparse tensor is three operands: a row of indices for each entry, the entries' values, and the dense shape.
"""

from gradlower.dialects.dtypes import FLOAT, INTEGER, NUMBER, REAL
from gradlower.dialects.sizes import Dim, IllTyped, Shape, Size, same_shape
from gradlower.dialects.table import Row, op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.indexing import sorted_segments_shape


def _length(*vectors: Tensor) -> Dim:
    """The size of one or two vectors of integers, which must agree in it."""
    if vectors[0].dtype.kind != "int":
        raise IllTyped(f"its indices and sizes must be integers, not {vectors[0].dtype}")
    (length,) = same_shape(vectors[0].dims, vectors[-1].dims)
    return length


def _bags_shape(x: Tensor, indices: Tensor, ids: Tensor, count: Tensor | None = None) -> Shape:
    _length(indices, ids)
    return (*count.sizes, *x.dims[1:]) if count else sorted_segments_shape(x, ids)


def _used_rows_shapes(dy: Tensor, indices: Tensor, ids: Tensor, count: Tensor) -> list[Shape]:
    _length(indices, ids)
    rows = Size.fresh() if indices.constant is None else len(set(indices.ints))
    return [(rows, *dy.dims[1:]), (rows,)]


def _bags(combiner: str, takes: frozenset[str]) -> list[Row]:
    name, operands = f"SparseSegment{combiner}", "x, indices:int, ids:int"
    counted = f"{operands}, count:int"
    return [
        *op(name, f"{operands} -> T", _bags_shape, takes=takes, sparse_gradient=False),
        *op(f"{name}WithNumSegments", f"{counted} -> T", _bags_shape, takes=takes, sparse_gradient=False),
        *op(f"{name}Grad", f"{counted} -> T", _bags_shape, takes=takes),
        *op(f"{name}GradV2", "dy, indices:U, ids:int, count:int -> T, U", _used_rows_shapes, takes=FLOAT),
    ]


def _filled_shapes(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> list[Shape]:
    entries, rank = same_shape(indices.dims, (*values.dims, _length(shape)))
    filled = Size.fresh()
    return [(filled, rank), (filled,), (shape.sizes[0],), (entries,)]


def _reshaped_shapes(indices: Tensor, shape: Tensor, new_shape: Tensor) -> list[Shape]:
    entries, _ = same_shape(indices.dims, (indices.dims[0], _length(shape)))
    return [(entries, _length(new_shape)), new_shape.dims]


def _dense_shape(indices: Tensor, shape: Tensor, values: Tensor, default: Tensor) -> Shape:
    same_shape(shape.dims, indices.dims[1:] or (1,))
    if values.rank:
        same_shape(values.dims, indices.dims[:1] or (1,))
    if default.rank:
        raise IllTyped(f"its default must be a scalar, not {default}")
    return tuple(shape.sizes)


def _ctc_shapes(logits: Tensor, indices: Tensor, labels: Tensor, lengths: Tensor) -> list[Shape]:
    same_shape(indices.dims, (_length(labels), 2))
    frames, batch, classes = logits.dims
    return [same_shape((batch,), lengths.dims), (frames, batch, classes)]


TABLE = [
    _bags("Sum", REAL),
    _bags("Mean", FLOAT),
    _bags("SqrtN", FLOAT),
    op("SparseFillEmptyRows", "indices:U, values, shape:U, default -> U, T, bool, U", _filled_shapes),
    op(
        "SparseFillEmptyRowsGrad",
        "places:int, dy -> T, T",
        lambda places, dy: [places.dims, ()],
        takes=NUMBER,
    ),
    op("SparseReshape", "indices, shape, new_shape -> T, T", _reshaped_shapes, takes=INTEGER),
    op("SparseToDense", "indices:int, shape:int, values, default -> T", _dense_shape),
    op(
        "CTCLoss",
        "logits, indices:int, labels:i32, lengths:i32 -> T, T",
        _ctc_shapes,
        takes=FLOAT,
        ctc_merge_repeated=True,
        ignore_longer_outputs_than_inputs=False,
        preprocess_collapse_repeated=False,
    ),
]
