"""Samples of elementwise ops and of the layers of a dense network."""

from __future__ import annotations

import math

import numpy as np

from gradlower.dialects.dtypes import BOOL, C64, C128, F32, F64, I32, Array
from gradlower.samples.draw import Draw, Generator, Sample


def unary(low: float = -3, high: float = 3) -> Generator:
    return lambda draw: Sample(draw.floats(draw.shape(), low, high))


def broadcasting_shapes(draw: Draw) -> list[list[int]]:
    shape = draw.shape()
    return [shape, draw.broadcastable(shape)][:: draw.pick(1, -1)]


def _binary(draw: Draw) -> Sample:
    first, second = broadcasting_shapes(draw)
    return Sample(draw.floats(first), draw.nonzero(second))


def _power(draw: Draw) -> Sample:
    first, second = broadcasting_shapes(draw)
    return Sample(draw.floats(first, 0.2, 3), draw.floats(second))


def _with_zeros(draw: Draw, at: int, low: float) -> Sample:
    """Half of one operand's elements are 0."""
    shapes = broadcasting_shapes(draw)
    operands = [draw.nonzero(shapes[0]), draw.floats(shapes[1], low, 3)]
    operands[at][draw.bools(shapes[at])] = 0
    return Sample(*operands)


def _maybe_not_finite(draw: Draw) -> Sample:
    x = draw.floats(draw.shape())
    for special in (math.inf, -math.inf, math.nan):
        x[draw.indices(x.shape, 5) == 0] = special
    return Sample(x)


def _between_poles(draw: Draw) -> Array:
    shape = draw.shape()
    return np.asarray(draw.floats(shape, 0.1, 0.9) + draw.indices(shape, 12) - 4).astype(draw.dtype.numpy)


def _cast(draw: Draw) -> Sample:
    return Sample(draw.floats(draw.shape()), DstT=draw.pick(F32, I32, BOOL), Truncate=draw.flag())


def _clip(draw: Draw) -> Sample:
    shape = draw.shape()
    bounds = draw.pick(shape, [])
    return Sample(draw.floats(shape), draw.floats(bounds, -1, 0), draw.floats(bounds, 0, 1))


def _part_of_complex(draw: Draw) -> Sample:
    return Sample(draw.floats(draw.shape()), Tout=F64 if draw.dtype is C128 else F32)


def _comparison(draw: Draw) -> Sample:
    return Sample(*(draw.indices(shape, 3).astype(draw.dtype.numpy) for shape in broadcasting_shapes(draw)))


def _select_v2(draw: Draw) -> Sample:
    shape = draw.shape()
    return Sample(
        draw.bools(draw.broadcastable(shape)), draw.floats(shape), draw.floats(draw.broadcastable(shape))
    )


def _select(draw: Draw) -> Sample:
    shape = draw.shape()
    return Sample(draw.bools(draw.pick(shape, shape[:1], [])), draw.floats(shape), draw.floats(shape))


def _alike(draw: Draw, count: int, high: float = 2) -> Sample:
    shape = draw.shape()
    return Sample(*(draw.floats(shape, -high, high) for _ in range(count)))


def _from_output(draw: Draw) -> Sample:
    shape = draw.shape()
    return Sample(draw.nonzero(shape), draw.floats(shape))


def _biased(draw: Draw, with_bias: bool) -> Sample:
    shape, layout = draw.shape(2, 5), draw.pick("NHWC", "NCHW")
    bias = [draw.floats([shape[1 if layout == "NCHW" else -1]])] if with_bias else []
    return Sample(draw.floats(shape), *bias, data_format=layout)


def _cross_entropy(draw: Draw) -> Sample:
    shape = [draw.batch, draw.integer(2, 5)]
    labels = draw.floats(draw.pick(shape, shape, [1, shape[1]]), 0.1, 1)
    return Sample(draw.floats(shape, -4, 4), (labels / labels.sum(-1, keepdims=True)).astype(labels.dtype))


def _sparse_cross_entropy(draw: Draw) -> Sample:
    classes = draw.integer(1, 5)
    labels = draw.indices([draw.batch], classes).astype(draw.pick("int32", "int64"))
    return Sample(draw.floats([draw.batch, classes], -4, 4), labels)


SAMPLES: dict[str, Generator] = {
    "Neg Abs Sign Floor Ceil Round Exp Expm1 Sin Cos Tanh Sigmoid Square Conj": unary(),
    "Relu Relu6 Elu Selu Softplus Softsign": unary(-8, 8),
    "LeakyRelu": lambda draw: Sample(draw.floats(draw.shape()), alpha=draw.pick(0.2, 0.01, 1.5, -0.5)),
    "Sqrt Rsqrt Log": unary(0.2, 4),
    "Log1p": unary(-0.8, 4),
    "Reciprocal Inv": lambda draw: Sample(draw.nonzero(draw.shape())),
    "Cast": _cast,
    "Add AddV2 Sub Mul Div RealDiv FloorDiv FloorMod Maximum Minimum SquaredDifference": _binary,
    "Pow": _power,
    "Equal NotEqual Less LessEqual Greater GreaterEqual": _comparison,
    "ToBool": lambda draw: Sample(draw.pick(draw.bools, draw.floats)(draw.shape(0, 1))),
    "LogicalNot": lambda draw: Sample(draw.bools(draw.shape())),
    "LogicalAnd LogicalOr": lambda draw: Sample(*map(draw.bools, broadcasting_shapes(draw))),
    "SelectV2": _select_v2,
    "Select": _select,
    "AddN": lambda draw: _alike(draw, draw.integer(1, 4)),
    "Softmax LogSoftmax": lambda draw: Sample(draw.floats(draw.shape(2), -4, 4)),
    "SigmoidGrad TanhGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad": _from_output,
    "ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad SoftsignGrad": lambda draw: _alike(draw, 2, 8),
    "LeakyReluGrad": lambda draw: Sample(*_alike(draw, 2).operands, alpha=draw.pick(0.2, 0.01, 1.5)),
    "BiasAdd": lambda draw: _biased(draw, with_bias=True),
    "BiasAddGrad": lambda draw: _biased(draw, with_bias=False),
    "SoftmaxCrossEntropyWithLogits": _cross_entropy,
    "SparseSoftmaxCrossEntropyWithLogits": _sparse_cross_entropy,
    "Atan Sinh Cosh Asinh Erf Erfc Rint": unary(),
    "Asin Acos Atanh Tan": unary(-0.95, 0.95),
    "Lgamma Digamma": lambda draw: Sample(_between_poles(draw)),
    "Polygamma": lambda draw: Sample(draw.pick(0, 1, 1, 2, 3), _between_poles(draw)),
    "Acosh": unary(1.1, 5),
    "Atan2 Mod TruncateMod TruncateDiv": _binary,
    "DivNoNan MulNoNan": lambda draw: _with_zeros(draw, 1, 0.3),
    "Xdivy Xlogy Xlog1py": lambda draw: _with_zeros(draw, 0, 0.3),
    "IsNan IsInf IsFinite": _maybe_not_finite,
    "CheckNumerics CheckNumericsV2": lambda draw: Sample(draw.floats(draw.shape()), message="loss"),
    "ClipByValue": _clip,
    "Real Imag ComplexAbs Angle": _part_of_complex,
    "Complex": lambda draw: Sample(*_alike(draw, 2).operands, Tout=C128 if draw.dtype is F64 else C64),
}
