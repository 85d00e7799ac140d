"""An operand that is one number may come as a vector of one element, as older files have it."""

import numpy as np
import pytest
from runtimes import assert_close, interpreters, invoke

import gradlower
from gradlower.dialects import row_named
from gradlower.samples import generators
from gradlower.samples.draw import Draw, Sample

OPS = [name for name in generators() if any(slot.is_one_integer for slot in row_named(name).operands)]


@pytest.mark.parametrize("name", [*OPS, "tf.Range", "tf.Fill"])
def test_a_vector_of_one_element_counts_as_the_scalar(name):
    row, sample = row_named(name), generators()[name](Draw(0))
    operands = [
        (x[None] if isinstance(x, np.ndarray) else [x])
        if (slot.is_one_integer or name not in OPS) and (type(x) is int or getattr(x, "ndim", 1) == 0)
        else x
        for x, slot in zip(sample.operands, row.operand_specs(len(sample.operands)), strict=True)
    ]
    vectors = Sample(*operands, **sample.attributes)
    expected = list(gradlower.run(sample.program(row), sample.inputs).values())
    assert_close(gradlower.run(vectors.program(row), vectors.inputs).values(), expected)
    for runtime in interpreters(gradlower.compile(vectors.program(row))):
        assert_close(invoke(runtime, vectors.inputs), expected)


def test_a_longer_vector_is_an_error_of_the_verifier():
    program = """func.func @f(%x: tensor<2x3xf32>, %at: tensor<2xi32>) -> tensor<2x2xf32> {
      %axis = "tf.Const"() <{value = dense<[1, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
      %y = "tf.GatherV2"(%x, %at, %axis) : (tensor<2x3xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x2xf32>
      return %y : tensor<2x2xf32>
    }"""
    with pytest.raises(gradlower.InputError, match="operand 'axis' must be one number"):
        gradlower.compile(program)
