"""An output replaces an input only with that input's own format, and `-` is standard output."""

import io
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import gradlower
from gradlower.cli import main

NEGATE = """
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
"""
RULE = "rule twice: tf.Square(x) => x * x\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("saved/variables").mkdir(parents=True)
    texts = {"f.mlir": NEGATE, "f.txt": NEGATE, "my.rules": RULE, "rules.txt": RULE}
    for name in ("m.keras", "m.H5", "saved/saved_model.pb", "saved/variables/variables.index", "blob"):
        texts[name] = "weights"
    for name, text in texts.items():
        Path(name).write_text(text)
    Path("model.bin").write_bytes(gradlower.compile(NEGATE))
    np.savez("in.npz", x=np.ones(2, np.float32))
    links = {"link.tflite": "m.keras", "link.mlir": "model.bin", "saved/variables/variables.data": "blob"}
    for link, file in links.items():
        Path(link).symlink_to(tmp_path / file)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("compile m.keras -o m.keras", "the program"),
        ("compile m.keras -o link.tflite", "the program"),
        ("compile f.txt -o saved/../f.txt", "the program"),
        ("compile model.bin -o link.mlir", "the program"),
        ("compile saved -o saved/saved_model.pb", "the program"),
        ("compile saved/saved_model.pb -o saved/variables/variables.index", "the program"),
        ("compile saved -o blob", "the program"),
        ("compile f.mlir --patterns rules.txt -o rules.txt", "a rule file"),
        ("compile f.mlir -o my.rules", "a .rules file"),
        ("compile f.mlir -o m.H5", "a .H5 file"),
        ("compile f.mlir --target micro -o new.tflite --header f.mlir", "the program"),
        (
            "compile f.mlir --target micro -o new.tflite --header rules.txt --patterns rules.txt",
            "a rule file",
        ),
        ("opt model.bin -o model.bin", "the program"),
        ("opt f.mlir --patterns rules.txt -o rules.txt", "a rule file"),
        ("grad model.bin -o link.mlir", "the program"),
        ("grad f.mlir --patterns rules.txt -o rules.txt", "a rule file"),
        ("run saved -o saved/variables/variables.index", "the program"),
        ("run f.mlir --inputs in.npz --patterns rules.txt -o rules.txt", "a rule file"),
    ],
)
def test_a_command_destroys_no_input(command, lost, capsys):
    before = contents()
    assert main(shlex.split(command)) == 1
    assert f"would overwrite {lost}" in capsys.readouterr().err
    assert contents() == before


def test_the_function_destroys_no_input(monkeypatch):
    before, rules = contents(), gradlower.load_rules("rules.txt")
    with monkeypatch.context() as patch:
        patch.chdir("saved")
        for program, output in [(Path("../m.keras"), "../m.keras"), (NEGATE, "../rules.txt")]:
            with pytest.raises(gradlower.InputError, match="would overwrite"):
                gradlower.compile(program, output, rules=rules)
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "compile model.bin -o model.bin",
        "compile f.mlir -o f.mlir",
        "opt f.txt -o f.txt",
        "grad f.mlir -o f.mlir",
        "run f.mlir --inputs in.npz -o in.npz",
    ],
)
def test_an_input_is_replaced_by_its_own_format(command):
    output = Path(command.split()[-1])
    old = output.stat().st_ino
    assert main(command.split()) == 0
    assert output.stat().st_ino != old


def test_a_dash_is_standard_output(capsysbinary):
    assert main(["compile", "f.mlir", "-o", "-"]) == 0
    assert capsysbinary.readouterr().out == gradlower.compile("f.mlir")
    assert main(["run", "f.mlir", "--inputs", "in.npz", "-o", "-"]) == 0
    assert np.load(io.BytesIO(capsysbinary.readouterr().out))["output_0"].tolist() == [-1, -1]
    assert not Path("-").exists()


def test_a_terminal_gets_no_binary_data(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["compile", "f.mlir", "-o", "-"]) == 1
    out, err = capsys.readouterr()
    assert not out
    assert "redirect standard output" in err
