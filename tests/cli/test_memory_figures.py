"""What `inspect`, `compile` and `trainable` say of memory and work, and the picture of it."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from inference_files import Net, classifier

import gradlower
from gradlower.cli import main

SVG = "{http://www.w3.org/2000/svg}"
ROWS, WIDTH = 256, 8


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(list(map(str, words))), "".join(capsys.readouterr()))


def saved(net):
    Path("m.tflite").write_bytes(net.bytes())
    return "m.tflite"


def dense_layers(count, name="layer"):
    net = Net()
    x = given = net.start([ROWS, WIDTH])
    for at in range(count):
        x = net.dense(x, [ROWS, WIDTH], f"layer{at}", relu=True)
        net.graph.tensors[x].name = f"{name}{at}"
    net.sign("serving_default", {"x": given}, {"y": x})
    return net


def training_step():
    gradlower.trainable(dense_layers(10).bytes(), "step.tflite", loss="mse", optimizer="sgd", layers="all")
    return "step.tflite"


def test_the_figures_of_one_layer(command):
    report = json.loads(command("inspect", saved(dense_layers(1)), "--json")[1])
    (signature,), size = report["signatures"], 4 * ROWS * WIDTH
    assert (signature["peak_bytes"], report["memory"]["bytes"]) == (2 * size, 2 * size)
    assert signature["flops"] == 2 * ROWS * WIDTH * WIDTH
    assert {x["layer"]: x["bytes"] for x in signature["largest_tensors"]} == {
        "(inputs)": size,
        "layer0": size,
    }


@pytest.mark.parametrize("target", ["litert", "micro", "c"])
def test_a_loop_counts_as_often_as_it_runs(command, target):
    def flops(steps):
        Path("loop.mlir").write_text(LOOP.replace("STEPS", str(steps)))
        (signature,) = json.loads(command("inspect", "loop.mlir", "--json", "--target", target)[1])[
            "signatures"
        ]
        assert not signature["has_open_loops"]
        return signature["flops"]

    assert flops(2000) - flops(1000) == pytest.approx(1000 * 2 * 32**3, rel=0.01)


LOOP = """
!m = tensor<32x32xf32>
!i = tensor<i32>
func.func @main(%x: !m) -> !m {
  %zero = "tf.Const"() {value = dense<0> : !i} : () -> !i
  %0:2 = "tf.While"(%zero, %x) {cond = @cond, body = @body, is_stateless = true} : (!i, !m) -> (!i, !m)
  return %0#1 : !m
}
func.func private @cond(%i: !i, %x: !m) -> tensor<i1> {
  %steps = "tf.Const"() {value = dense<STEPS> : !i} : () -> !i
  %0 = "tf.Less"(%i, %steps) : (!i, !i) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @body(%i: !i, %x: !m) -> (!i, !m) {
  %one = "tf.Const"() {value = dense<1> : !i} : () -> !i
  %0 = "tf.AddV2"(%i, %one) : (!i, !i) -> !i
  %1 = "tf.MatMul"(%x, %x) : (!m, !m) -> !m
  return %0, %1 : !i, !m
}
"""


@pytest.mark.parametrize("target", ["micro", "c"])
def test_trainable_prints_the_peak_and_the_extra_work(command, target):
    output = "out.c" if target == "c" else "out.tflite"
    words = ["trainable", saved(dense_layers(10)), "-o", output, "--loss", "mse", "--layers", "all"]
    said = command(*words, "--target", target, "--memory", "1G")[1]
    whole = int(re.search(r"peak memory: (\d+) bytes .*, with no extra work", said)[1])
    status, said = command(*words, "--target", target, "--memory", whole - 10_000, "--verify")
    assert status == 0, said
    assert int(re.search(rf"peak memory: (\d+) bytes .*, down from {whole}", said)[1]) <= whole - 10_000
    assert re.search(r"extra work in train: \d+ ops?, [\d.]+% more FLOPs", said)


def test_the_plot_has_a_curve_with_the_budget_and_one_without(command):
    status, said = command("inspect", training_step(), "--memory", "80k", "--plot", "m.svg")
    assert status == 0 and "down from" in said, said
    curves = ElementTree.parse("m.svg").iter(f"{SVG}polygon")
    without, within = (min(map(int, re.findall(r",(\d+)", x.get("points")))) for x in curves)
    (budget,) = [x for x in ElementTree.parse("m.svg").iter(f"{SVG}line") if x.get("stroke-dasharray")]
    assert without < int(budget.get("y1")) <= within  # The axis points down.


def test_a_budget_out_of_reach_leaves_the_figures_without_it(command):
    report = json.loads(command("inspect", saved(dense_layers(1)), "--json", "--memory", "1k")[1])
    assert not report["compiles"] and "cannot fit" in report["errors"][0]
    assert report["memory"]["bytes"] == report["memory"]["bytes_without_budget"] > 1000


def test_names_stay_text_in_the_plot(command):
    name = '</text><b>a & "é"\x01'
    assert command("inspect", saved(dense_layers(1, name)), "--plot", "m.svg")[0] == 0
    picture = ElementTree.parse("m.svg")
    assert not [*picture.iter(f"{SVG}b")]
    assert any(name[:-1] in text.text for text in picture.iter(f"{SVG}text"))


def test_a_free_batch_size_leaves_no_figures(command):
    status, said = command("inspect", saved(classifier()))
    assert status == 0 and re.search("no figures for memory, .*--batch-size", said)
    status, said = command("inspect", "m.tflite", "--plot", "m.svg")
    assert status == 1 and "nothing to plot" in said and not Path("m.svg").exists()
    assert command("inspect", "m.tflite", "--plot", "m.svg", "--batch-size", 2)[0] == 0


def test_the_plot_is_svg(command):
    status, said = command("inspect", saved(classifier()), "--plot", "m.png")
    assert status == 1 and "memory.svg" in said
