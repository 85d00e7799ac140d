"""The gradient of every op in the sample table: against TensorFlow's, or else a numerical derivative."""

import os
import re
from itertools import islice

import numpy as np
import pytest
import tensorflow as tf
from oracle import kernel_tensors
from runtimes import assert_close, interpreters, invoke

import gradlower
from gradlower.autodiff import numerical
from gradlower.autodiff.numerical import is_inexact
from gradlower.dialects import row_named, rows_of
from gradlower.dialects.dtypes import C64, COMPLEX, F32, INEXACT, NUMBER
from gradlower.dialects.table import Effect
from gradlower.passes.compilation import Options
from gradlower.rules.library import builtin_rules
from gradlower.samples import generators
from gradlower.samples.draw import Draw, Sample, ShapeOf

CASES = int(os.environ.get("GRADLOWER_SEEDS", "1"))
NO_GRADIENT = {"tf.PreventGradient", "tf.TensorListConcatLists", "tf.Unique"}
# TensorFlow's own gradient is not the derivative here, so the numerical one is the reference.
DEPARTURES = {
    "FusedBatchNorm": "it ignores the statistics",
    "SoftmaxCrossEntropyWithLogits": "it ignores how the second result depends on the labels",
    "CTCLoss": "it ignores the second result",
    "TensorScatterUpdate": "it credits overwritten rows",
    "DynamicStitch": "it credits overwritten rows",
    "ImageProjectiveTransform": "it warps by the inverse transform",
    "RFFT": "it ignores that the operand may be cropped",
    "Cumprod": "it gives a zero no gradient",
    "SegmentSumV2": "it has no gradient, and only an XLA kernel",
    "AvgPool3DGrad": "it is not the derivative under SAME where a stride exceeds the window",
    "Conv3DBackprop": "its shape function mixes up two dilations",
}
# On complex numbers it leaves out a conjugate, or takes Sign for a step.
COMPLEX_DEPARTURES = "MulNoNan|SegmentProd|Sign|SquaredDifference|Xdivy|Xlog"
# The operands in which an op is piecewise constant.
STEPS = {
    "tf.FakeQuantWithMinMaxArgsGradient": (1,),
    "tf.FakeQuantWithMinMaxVarsGradient": (1, 2, 3),
    "tf.FakeQuantWithMinMaxVarsPerChannelGradient": (1, 2, 3),
    "tf.MaxPoolGrad": (0, 1),
}


def sample_of(name, seed, dtype, batch):
    if name == "tf.Range":  # Its own samples count in integers.
        return Sample(*(np.array(x, np.float32) for x in (0.25, seed + 2, 0.5)))
    return generators()[name](Draw(seed, C64 if row_named(name).takes == COMPLEX else dtype, batch))


def can_carry_a_gradient(row):
    def is_float(slot):
        if slot.element in ("T", "U"):
            return bool(row.takes & INEXACT)
        return slot.element in ("any", "variant", "f32", "DstT", "Tout", "element_dtype")

    is_plain = row.effect is Effect.NONE and not row.name.startswith("tf._")
    return is_plain and any(map(is_float, row.operands)) and any(map(is_float, row.results))


DIFFERENTIABLE = {name for name, row in rows_of("tf").items() if can_carry_a_gradient(row)} - NO_GRADIENT
OPS = sorted(DIFFERENTIABLE & generators().keys())


def is_float_array(x):
    return isinstance(x, np.ndarray) and is_inexact(x)


def cases(name, dtype):
    """Samples that map floats to floats, each with its program at any batch size and upstream gradients."""
    for seed in range(1, 20 + CASES):
        sample, other = (sample_of(name, seed, dtype, batch) for batch in (3, 2))
        if any(map(is_float_array, sample.operands)):
            program = sample.program(row_named(name), other)
            if upstream := upstream_for(program, sample):
                yield sample, program, upstream


def upstream_for(program, sample):
    results = filter(is_inexact, gradlower.run(program, sample.inputs).values())
    return [Draw(7, C64 if y.dtype.kind == "c" else F32).floats(y.shape) for y in results]


def tensorflow_gradients(name, sample, upstream):
    """One for each float array among the operands: None where TensorFlow has none to offer."""
    with tf.GradientTape() as tape:
        tensors = kernel_tensors(row_named(name), sample, lambda x: is_inexact(x.numpy()) and tape.watch(x))
    inputs, results = ([x for x in group if is_inexact(np.asarray(x))] for group in tensors)
    try:
        gradients = tape.gradient(results, inputs, list(map(tf.constant, upstream)))
    except (LookupError, tf.errors.OpError):
        gradients = [None] * len(inputs)
    return [None if x is None else np.asarray(tf.convert_to_tensor(x)) for x in gradients]


def assert_is_derivative(forward, sample, upstream, position, gradient):
    point = list(map(numerical.widened_array, sample.inputs))
    direction = numerical.random_like(gradient, np.random.default_rng(0))
    direction *= point[position] != 0  # Zeros are kinks, which test_grad.py takes to TensorFlow.
    change = numerical.directional_derivative(forward, point, position, direction)
    scale = 1 + float(np.linalg.norm(gradient))
    expected = pytest.approx(numerical.inner_product(upstream, change), abs=5e-5 * scale)
    assert numerical.inner_product([gradient], [direction]) == expected, f"operand {position}"


def test_every_op_that_can_carry_a_gradient_has_a_rule():
    assert {
        name for name in DIFFERENTIABLE if not builtin_rules("gradients").gradients(row_named(name))
    } == set()


def assert_right(name, dtype, departures, on_litert):
    departs = any(re.search(pattern, name) for pattern in departures)
    found = list(islice(cases(name, dtype), CASES))
    assert found, "no sample has a gradient"
    for sample, program, upstream in found:
        arrays = [x for x in sample.operands if isinstance(x, np.ndarray | ShapeOf)]
        positions = [index for index, x in enumerate(arrays) if is_float_array(x)]
        backward, arguments = gradlower.grad(program, wrt=positions), sample.inputs + upstream
        gradients = list(gradlower.run(backward, arguments).values())
        expected = [None] * len(gradients) if departs else tensorflow_gradients(name, sample, upstream)
        for position, gradient, wanted in zip(positions, gradients, expected, strict=True):
            if wanted is not None:
                assert_close([gradient], [wanted], f"operand {position}")
            elif name == "tf.StopGradient" or position in STEPS.get(name, ()):
                # Differences cannot tell: one is zero by decree, and the other's samples lie on steps.
                assert not gradient.any()
            else:
                forward = numerical.as_function(program, "main", Options())
                assert_is_derivative(forward, sample, upstream, position, gradient)
        for runtime in interpreters(gradlower.compile(backward)) if on_litert else ():
            assert_close(invoke(runtime, arguments), gradients, "LiteRT")


@pytest.mark.parametrize("name", OPS)
def test_gradient_is_right_and_runs_on_litert_at_any_batch_size(name):
    assert_right(name, F32, DEPARTURES, on_litert=not re.search("Complex|Conj$|Real$|Imag$|Angle|FFT", name))


@pytest.mark.parametrize("name", [name for name in OPS if row_named(name).takes in (INEXACT, NUMBER)])
def test_complex_gradient_is_right(name):
    assert_right(name, C64, [*DEPARTURES, COMPLEX_DEPARTURES], on_litert=False)
