"""--parameters-io, --setter, --java and batch sizes by signature, on a program that is not Keras's."""

import numpy as np
import pytest

import gradlower
from gradlower.cli import main

F, ROWS, HANDLE = "tensor<f32>", "tensor<?xf32>", "tensor<!tf_type.resource<tensor<f32>>>"


def read(name):
    return f"""
      %{name}_h = "tf.VarHandleOp"() <{{shared_name = "net/{name}"}}> : () -> {HANDLE}
      %{name} = "tf.ReadVariableOp"(%{name}_h) : ({HANDLE}) -> {F}"""


def assign(name, value, op="Assign"):
    return f'"tf.{op}VariableOp"(%{name}_h, %{value}) : ({HANDLE}, {F}) -> ()'


def signature(key, arguments, result, *body):
    attributes = f'attributes {{tf_saved_model.exported_names = ["{key}"]}}'
    return f"func.func @of_{key}({arguments}) -> ({result}) {attributes} {{ {' '.join(body)} }}"


SCALED = f"""
  %sum = "tf.AddV2"(%weight, %frozen) : ({F}, {F}) -> {F}
  %y = "tf.Mul"(%x, %sum) : ({ROWS}, {F}) -> {ROWS}
  return %y : {ROWS}"""
# `fit` moves the weight by a velocity, which grows by the rate. `load` sets what does not train.
PROGRAM = "\n".join(
    [
        signature(
            "fit",
            f"%x: {ROWS}",
            ROWS,
            *map(read, ["weight", "frozen", "velocity", "rate"]),
            assign("velocity", "rate", "AssignAdd"),
            assign("weight", "velocity", "AssignAdd"),
            SCALED,
        ),
        signature("predict", f"%x: {ROWS}", ROWS, read("weight"), read("frozen"), SCALED),
        signature("speed", "", F, read("velocity"), f"return %velocity : {F}"),
        signature(
            "load",
            f"%v: {F}",
            "",
            read("frozen"),
            read("rate"),
            assign("frozen", "v"),
            assign("rate", "v"),
            "return",
        ),
    ]
)


@pytest.mark.parametrize("target", ["litert", "micro", "c"])
def test_the_added_signatures_reach_their_variables(target, tmp_path):
    if target == "micro":
        pytest.importorskip("tflite_micro")
    (source := tmp_path / "in.mlir").write_text(PROGRAM)
    output = tmp_path / ("m.c" if target == "c" else "m.tflite")
    flags = "--parameters-io --weights-io --setter rate --java --batch-size 3 --batch-size predict=1"
    assert main(["compile", str(source), "-o", str(output), "--target", target, *flags.split()]) == 0
    device = gradlower.Runner(output)
    device.call("load", v=10)
    device.call("set_rate", rate=2)
    for _ in range(2):
        device.call("fit", x=np.ones(3, np.float32))
    assert (
        device.call("get_parameters") == device.call("get_parameters_java", unused=[0]) == {"net/weight": 2}
    )
    device.call("set_parameters", **{"net/weight": 5})
    assert device.call("predict", x=[2])["output_0"] == [30]
    assert device.call("get_weights_java", unused=[0])["net/velocity"] == 4
    if target == "micro":
        assert list(device.signatures)[:6] == [
            "fit",
            "load",
            "predict",
            "speed",
            "get_weights",
            "set_weights",
        ]


def test_a_signature_that_is_left_out_still_counts(tmp_path):
    text = PROGRAM.replace('"net/frozen"', '"net/weight"')
    gradlower.compile(text, tmp_path / "m.tflite", signature="predict", parameters_io=True)
    assert list(gradlower.Runner(tmp_path / "m.tflite").call("get_parameters")) == ["net/weight"]


@pytest.mark.parametrize(
    ("program", "options", "message"),
    [
        (PROGRAM, {"setters": "rte"}, "no variable 'rte'.*did you mean 'rate'"),
        (PROGRAM.replace("net/frozen", "old/rate"), {"setters": "rate"}, "fits net/rate, old/rate"),
        (PROGRAM, {"setters": 3}, "a list of variables' names"),
        (PROGRAM, {"batch_size": {"predic": 1}}, "did you mean 'predict'"),
        (PROGRAM, {"batch_size": {"load": 1}}, "no input of 'load' has an unknown leading size"),
        (PROGRAM, {"batch_size": {"fit": 0}}, "whole number"),
        (PROGRAM, {"evaluate": True}, "--evaluate needs to know the loss"),
        (PROGRAM.replace("f32", "f64"), {"java": True}, "is f64, which LiteRT's Java API cannot pass"),
        (PROGRAM.replace("speed", "get_parameters"), {"parameters_io": True}, "already; leave out"),
        (
            PROGRAM.replace("speed", "infer").replace(assign("velocity", "rate", "AssignAdd"), ""),
            {"parameters_io": True},
            "finds no variable that 'infer' reads",
        ),
    ],
    ids=range(10),
)
def test_refusals(program, options, message):
    with pytest.raises(gradlower.GradlowerError, match=message):
        gradlower.compile(program, **options)
