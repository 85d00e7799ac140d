"""A dense network's ops in every float type, and at zeros, infinities and NaN, against TensorFlow."""

import itertools

import numpy as np
import pytest
from oracle import kernel_results
from runtimes import assert_close

import gradlower
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import BF16, C64, C128, F16, F32, F64
from gradlower.samples import generators
from gradlower.samples.draw import Draw, Sample

FROM_OUTPUT = ["SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad"]
OF_ACTIVATIONS = [
    "ReluGrad",
    "Relu6Grad",
    "LeakyReluGrad",
    "EluGrad",
    "SeluGrad",
    "SoftplusGrad",
    "SoftsignGrad",
]
ACTIVATIONS = ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign", "Sigmoid", "Tanh"]
LAYERS = ["BiasAdd", "BiasAddGrad", "MatMul", "Softmax", "LogSoftmax", "Mean"]
LOSSES = ["SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"]
FLOATS = [F16, BF16, F32, F64]
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, 6.0, -6.0, 95.0, -95.0, np.inf, -np.inf, np.nan]


def assert_lowers_exactly(name, sample, each):
    row = row_named(f"tf.{name}")
    lowered = gradlower.to_text(gradlower.lower(sample.program(row), simplify=True))
    assert "Grad" not in lowered
    assert_close(gradlower.run(lowered, sample.inputs).values(), kernel_results(row, sample), name, each)


@pytest.mark.parametrize("dtype", FLOATS, ids=repr)
@pytest.mark.parametrize("name", FROM_OUTPUT + OF_ACTIVATIONS + ACTIVATIONS)
def test_edge_values(name, dtype):
    columns = zip(*itertools.product(EDGES, repeat=len(row_named(f"tf.{name}").operands)), strict=True)
    assert_lowers_exactly(
        name, Sample(*(np.array(column).astype(dtype.numpy) for column in columns)), each=True
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=repr)
@pytest.mark.parametrize("name", LAYERS + LOSSES)
def test_layers_in_every_float_type(name, dtype):
    for seed in range(3):
        assert_lowers_exactly(name, generators()[f"tf.{name}"](Draw(seed, dtype)), each=False)


@pytest.mark.parametrize("dtype", [C64, C128], ids=repr)
@pytest.mark.parametrize("name", FROM_OUTPUT)
def test_complex_gradients(name, dtype):
    values = np.array([1 + 2j, -0.5j, 3, -1 - 1j], dtype.numpy)
    y, dy = np.meshgrid(values, np.append(values, dtype.numpy.type(0)))
    assert_lowers_exactly(name, Sample(y, dy), each=True)


@pytest.mark.parametrize("dtype", [C64, C128], ids=repr)
@pytest.mark.parametrize("name", ["MatMul", "BatchMatMulV2", "BiasAdd", "BiasAddGrad", "SquaredDifference"])
def test_complex_layers(name, dtype):
    for seed in range(6):
        assert_lowers_exactly(name, generators()[f"tf.{name}"](Draw(seed, dtype)), each=False)


def test_cross_entropies_at_extreme_logits():
    logits = np.array([[1e4, -1e4, 0], [0, -np.inf, 1], [np.inf, 0, 1], [np.nan, 0, 1]], np.float32)
    assert_lowers_exactly(LOSSES[0], Sample(logits, np.eye(3, dtype=np.float32)[[1, 0, 0, 2]]), each=True)
    assert_lowers_exactly(LOSSES[1], Sample(logits, np.array([1, 0, 0, 2])), each=True)


def test_dense_cross_entropy_broadcasts_one_column_of_logits():
    draw = Draw(0)
    assert_lowers_exactly(LOSSES[0], Sample(draw.floats([3, 1]), draw.floats([3, 4])), each=False)


def test_a_label_out_of_range_is_an_error():
    sample = Sample(np.zeros((2, 3), np.float32), np.array([0, 3], np.int32))
    with pytest.raises(gradlower.InputError, match=r"index 3 is not in \[0, 3\)"):
        gradlower.run(sample.program(row_named(f"tf.{LOSSES[1]}")), sample.inputs)
