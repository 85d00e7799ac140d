"""The commands, rules and links that the manual shows. test_guide.py runs the guide's own code."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from inference_files import classifier

import gradlower
from gradlower.cli import _COMMANDS, main
from gradlower.dialects.tf import activations
from gradlower.rules.helpers import HELPERS
from gradlower.samples import elementwise

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FORWARD = """
func.func @forward(%x: tensor<2x2xf32>, %w: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = "tf.MatMul"(%x, %w) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = "tf.Tanh"(%0) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}
"""


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [text for kind, text in fenced if kind == language]


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [x for x in PAGES if blocks(x, language)], ids=lambda page: page.name
    )


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copy(ROOT / "examples" / "digits" / "step.mlir", folder)
    shapes = [(32, 64), (64, 64), (64,), (64, 10), (10,)]
    x, *weights = (np.ones(shape, np.float32) for shape in shapes)
    np.savez(folder / "in.npz", x, np.zeros(32, np.int32), *weights)
    (folder / "forward.mlir").write_text(FORWARD)
    (folder / "mine.rules").write_text("rule mine: tf.TanhGrad(y, dy) => dy * (1 - y) * (1 + y)")
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    model.compile("sgd", "mse")
    model.save(folder / "model.keras")
    gradlower.compile(model, folder / "model.tflite")
    (folder / "classifier.tflite").write_bytes(classifier().bytes())
    gradlower.trainable(folder / "classifier.tflite", folder / "train.tflite", loss="mse", layers="last:2")
    np.savez(folder / "trained.npz", **gradlower.Runner(folder / "train.tflite").get_weights())
    return folder


@pytest.fixture
def workspace(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def assert_succeeds(commands):
    done = subprocess.run(["sh", "-e", "-c", commands], capture_output=True, text=True)
    assert done.returncode == 0, f"{commands}\n{done.stdout}{done.stderr}"


@pages_with("sh")
def test_commands_succeed(page, workspace):
    assert_succeeds("".join(blocks(page, "sh")))


@pytest.mark.parametrize("command", _COMMANDS)
def test_the_example_in_each_help_succeeds(command, workspace, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    examples = re.findall(rf"^  gradlower {command} .*", capsys.readouterr().out, re.MULTILINE)
    assert examples
    assert all(main(example.split()[1:]) == 0 for example in examples)


def test_the_api_example_runs(workspace, capsys):
    exec(*blocks(ROOT / "docs" / "api.md", "python"))
    assert "output_0" in capsys.readouterr().out


def test_the_example_of_a_dialect_runs(workspace):
    exec(blocks(ROOT / "docs" / "extending.md", "python")[0], {})


def test_the_rows_and_samples_of_the_new_op_run_where_they_belong():
    _, rows, samples = blocks(ROOT / "docs" / "extending.md", "python")
    for block, module, table in ((rows, activations, "TABLE"), (samples, elementwise, "SAMPLES")):
        names = {**vars(module), table: getattr(module, table).copy()}
        exec(block, names)
        assert len(names[table]) == len(getattr(module, table)) + 2


def test_the_embedding_example_runs(capsys):
    runpy.run_path(ROOT / "examples" / "embedding.py")
    assert "Grad" not in capsys.readouterr().out.partition("\n")[2]


def test_the_digits_example_learns(capsys):
    runpy.run_path(ROOT / "examples" / "digits" / "train.py")
    assert float(re.search(r"test accuracy ([\d.]+)%", capsys.readouterr().out)[1]) > 90


def test_the_shifted_digits_gain_accuracy(capsys):
    runpy.run_path(ROOT / "examples" / "shifted_digits.py")
    centred, before, after = map(float, re.findall(r"([\d.]+)%$", capsys.readouterr().out, re.MULTILINE))
    assert before + 30 < min(centred, after)


def test_the_formulas_of_ones_own_train():
    rules = gradlower.load_rules(*blocks(ROOT / "docs" / "trainable.md", ""))
    assert gradlower.trainable(
        classifier().bytes(), loss="focal", optimizer="rmsprop", layers="last:1", rules=rules
    )


@pytest.mark.parametrize("name", ["README.md", "docs/rules.md", "docs/gradients.md", "docs/extending.md"])
def test_rules_load(name):
    for text in blocks(ROOT / name, ""):
        rules = gradlower.load_rules(text)
        assert [*rules, *rules.gradients(), *rules.ops]


def test_the_readme_shows_what_its_rule_gives():
    t = "tensor<2xf32>"
    op = f'%dx = "tf.TanhGrad"(%y, %dy) : ({t}, {t}) -> {t}'
    before = f"func.func @f(%y: {t}, %dy: {t}) -> {t} {{ {op} return %dx : {t} }}"
    lowered = gradlower.to_text(gradlower.lower(before))
    (shown,) = blocks(ROOT / "README.md", "mlir")
    assert [x.strip() for x in re.findall(r'(.*"tf\..*) : \(', lowered)] == shown.partition("// after\n")[
        2
    ].splitlines()


def test_the_stable_helpers_exist():
    table = (ROOT / "docs" / "rules.md").read_text("utf-8").partition("## Helpers")[2].partition("##")[0]
    names = {
        name
        for cell in re.findall(r"^\|(.*?)\|", table, re.MULTILINE)
        for name in re.findall(r"`(\w+)", cell)
    }
    assert names and names <= HELPERS.keys()


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    targets = {page: re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")) for page in PAGES}
    assert [
        (page.name, x) for page, links in targets.items() for x in links if not (page.parent / x).exists()
    ] == []
    assert {ROOT / link for link in targets[PAGES[0]]} >= set(PAGES[1:])
