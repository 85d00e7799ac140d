"""Quantised builtins, computed in float."""

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from inference_files import classifier, images

import gradlower
from gradlower.backends.tflite.passes.dequantizing import dequantize
from gradlower.backends.tflite.runner import invoke, litert


def on_reference_kernels(content, x):
    return invoke(litert(content, OpResolverType.BUILTIN_REF), [x])[0]


def test_floats_give_the_levels_that_the_kernels_give():
    source, x = classifier(int8=True).bytes(), images(20, int8=True)
    dequantize(module := gradlower.load(source))
    assert "stored" not in gradlower.to_text(module)
    got, wanted = gradlower.run(module, [x])["scores"], on_reference_kernels(source, x)
    assert got.dtype == np.int8
    assert np.ptp(wanted.astype(int)) > 100
    assert np.mean(got == wanted) > 0.8
    np.testing.assert_allclose(got, wanted, atol=4)
