"""The layers of a dense network: activations, biases and losses, with their gradient ops."""

from gradlower.dialects.attributes import choice
from gradlower.dialects.dtypes import FLOAT, INEXACT, NUMBER, REAL
from gradlower.dialects.sizes import IllTyped, Shape, same_size
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.elementwise import broadcast, common_shape, unary
from gradlower.dialects.tf.layout import with_size

_DATA_FORMAT = choice("NHWC", "NCHW")


def _channel_axis(x: Tensor, data_format: str) -> int:
    if x.rank < 2:
        raise IllTyped(f"needs a tensor of rank 2 or more, not {x}")
    return 1 if data_format == "NCHW" else x.rank - 1


def _bias_add_shape(x: Tensor, bias: Tensor, data_format: str) -> Shape:
    axis = _channel_axis(x, data_format)
    return with_size(x.dims, axis, same_size(x.dims[axis], *bias.dims_of_rank(1, "bias")))


def _softmax_shape(logits: Tensor) -> Shape:
    if logits.rank == 0:
        raise IllTyped("needs a tensor of rank 1 or more")
    return logits.dims


def _cross_entropy_shapes(logits: Tensor, labels: Tensor) -> list[Shape]:
    shape = Tensor(logits.dtype, broadcast(logits, labels)).dims_of_rank(2, "logits")
    return [shape[:1], shape]


def _sparse_cross_entropy_shapes(logits: Tensor, labels: Tensor) -> list[Shape] | None:
    if logits.shape is None:
        return None
    rows, classes = logits.dims_of_rank(2, "logits")
    rows = same_size(rows, *labels.dims_of_rank(1, "labels"))
    return [(rows,), (rows, classes)]


TABLE = [
    unary("Relu Relu6", takes=REAL),
    unary("Elu Selu Softplus Softsign", takes=FLOAT),
    unary("LeakyRelu", takes=FLOAT, alpha=0.2),
    op("Softmax LogSoftmax", "logits -> T", _softmax_shape, takes=FLOAT),
    op("BiasAdd", "x, bias -> T", _bias_add_shape, takes=NUMBER, data_format=_DATA_FORMAT),
    op(
        "SigmoidGrad TanhGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad",
        "y, dy -> T",
        common_shape,
        takes=INEXACT,
    ),
    op("ReluGrad Relu6Grad", "dy, x -> T", common_shape, takes=REAL),
    op("SoftplusGrad SoftsignGrad", "dy, x -> T", common_shape, takes=FLOAT),
    op("LeakyReluGrad", "dy, x -> T", common_shape, takes=FLOAT, alpha=0.2),
    op("EluGrad SeluGrad", "dy, y -> T", common_shape, takes=FLOAT),
    op(
        "BiasAddGrad",
        "dy -> T",
        lambda dy, data_format: (dy.dims[_channel_axis(dy, data_format)],),
        takes=NUMBER,
        data_format=_DATA_FORMAT,
    ),
    op("SoftmaxCrossEntropyWithLogits", "logits, labels -> T, T", _cross_entropy_shapes, takes=FLOAT),
    op(
        "SparseSoftmaxCrossEntropyWithLogits",
        "logits, labels:int -> T, T",
        _sparse_cross_entropy_shapes,
        takes=FLOAT,
    ),
]
