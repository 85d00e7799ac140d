"""Quantised builtins: computed in float, and kept on Micro."""

import re

import micro
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from inference_files import Net, classifier, images
from tflite_files import op_names

import gradlower
from gradlower.backends.tflite.passes.dequantizing import dequantize
from gradlower.backends.tflite.runner import invoke, litert
from gradlower.cli import main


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


def test_micro_keeps_its_int8_kernels_in_the_estimated_arena(tmp_path, capsys):
    (source := tmp_path / "model.tflite").write_bytes(classifier(int8=True).bytes())
    flags = ["--target", "micro", "--batch-size", "2", "-o", str(tmp_path / "micro.tflite")]
    assert main(["compile", str(source), *flags]) == 0
    arena = int(re.search(r"arena: (\d+)", capsys.readouterr().err)[1])
    content, x = (tmp_path / "micro.tflite").read_bytes(), images(2, int8=True)
    assert op_names(content) == op_names(source.read_bytes())
    np.testing.assert_array_equal(
        micro.run(content, [x], arena)[0], on_reference_kernels(source.read_bytes(), x)
    )


def test_micro_computes_in_float_what_it_has_no_int8_kernel_for():
    net = Net(int8=True)
    y = net.op(
        "SUM", [net.start([2, 6, 6, 2]), net.ints([1])], [net.activation([2, 6, 2])], schema.ReducerOptionsT()
    )
    net.dense(y, [2, 6, 3], "head")
    content, x = gradlower.compile(net.bytes(), target="micro"), images(2, int8=True)
    assert op_names(content) == ["DEQUANTIZE", "SUM", "QUANTIZE", "FULLY_CONNECTED"]
    np.testing.assert_allclose(micro.run(content, [x])[0], on_reference_kernels(net.bytes(), x), atol=1)
