"""Damaged text, arrays and files end in a GradlowerError, and never in another exception."""

import contextlib
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest

import gradlower
from gradlower.api import outputs as files
from gradlower.cli import main

ROOT = Path(__file__).parents[2]
STEP = ROOT / "examples" / "digits" / "step.mlir"
ROUNDS = int(os.environ.get("GRADLOWER_FUZZ_ROUNDS", "150"))
TOKEN = re.compile(r'"[^"\n]*"|[\w.%#@!]+|\s+|.')
ODD_TOKENS = ["-1", "0", "99999999999999999999", "1e999", "?", "*", "[]", '""', "none", "é", "\0", "(" * 2000]
DOUBLE = """
func.func @double(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %0 = "tf.AddV2"(%x, %x) : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}
"""


def mutations(text):
    """Seeded: tokens swapped for similar or odd ones, dropped or repeated, or the end cut off."""
    tokens = TOKEN.findall(text)
    places = [index for index, token in enumerate(tokens) if not token.isspace()]
    for seed in range(ROUNDS):
        rng, changed = random.Random(seed), list(tokens)
        for at in rng.sample(places, rng.choice([1, 1, 2])):
            similar = [
                x
                for x in tokens
                if x[0] == tokens[at][0] or x[0].isalpha() == tokens[at][0].isalpha() is True
            ]
            changed[at] = rng.choice([*rng.choices(similar, k=4), rng.choice(ODD_TOKENS), "", tokens[at] * 2])
        yield "".join(changed[: rng.choice(places)] if seed % 20 == 0 else changed) + "\n"


def count_refusals(action, texts):
    refusals = 0
    for text in texts:
        try:
            action(text)
        except gradlower.GradlowerError as error:
            refusals += bool(str(error))
    return refusals


def test_damaged_ir():
    assert 0 < count_refusals(gradlower.compile, mutations(STEP.read_text())) < ROUNDS


def test_damaged_rules():
    module = gradlower.load(STEP)
    rules = "\n".join(
        (ROOT / "patterns" / name).read_text() for name in ("lower/losses.rules", "simplify/layout.rules")
    )
    texts = mutations(re.sub("#.*", "", rules))
    assert (
        0 < count_refusals(lambda x: gradlower.lower(module, rules=gradlower.load_rules(x)), texts) < ROUNDS
    )


def test_a_chain_longer_than_pythons_recursion_limit_needs_no_recursion():
    chain = "".join(f'%{i + 1} = "tf.Neg"(%{i}) : (!t) -> !t\n' for i in range(3000))
    module = gradlower.load(f"!t = tensor<f32>\nfunc.func @f(%0: !t) -> !t {{\n{chain}return %3000 : !t\n}}")
    assert gradlower.run(gradlower.lower(module, simplify=True), [2.0]) == {"output_0": 2}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "the input 'x' is missing"),
        ({"y": np.ones((1, 2), np.float32)}, "the input 'x' is missing"),
        ({"x": np.ones((1, 2), np.float32), "y": 1}, "there is no input 'y'"),
        ({"x": np.ones((1, 3), np.float32)}, "must be tensor<?x2xf32>, not float32[1, 3]"),
        ({"x": np.ones((1, 2))}, "must be tensor<?x2xf32>, not float64[1, 2]"),
        ({"x": np.array([print], object)}, "not an .npz file of numeric arrays"),
    ],
)
def test_wrong_arrays(arrays, message, tmp_path, capsys):
    (tmp_path / "f.mlir").write_text(DOUBLE)
    np.savez(tmp_path / "in.npz", **arrays)
    with contextlib.chdir(tmp_path):
        assert main(["run", "f.mlir", "--inputs", "in.npz", "-o", "out.npz"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n", "not UTF-8"),
        (b"\x89HDF\r\n", "as a .keras file"),
        (DOUBLE.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_file_of_another_kind(content, message, tmp_path):
    (tmp_path / "f.mlir").write_bytes(content)
    with pytest.raises(gradlower.InputError, match=message):
        gradlower.load(tmp_path / "f.mlir")


def test_an_unwritable_output(tmp_path):
    for output in (tmp_path / "absent" / "out.tflite", tmp_path):
        with pytest.raises(gradlower.InputError, match="cannot write"):
            gradlower.compile(DOUBLE, output)


def test_ctrl_c_while_writing_leaves_the_old_file_and_no_other(tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    (output := tmp_path / "out.tflite").write_text("old")
    monkeypatch.setattr(files.Path, "replace", interrupt)
    assert main(["compile", str(STEP), "-o", str(output)]) == 1
    assert "interrupted" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_rules_must_be_loaded_first():
    with pytest.raises(gradlower.InputError, match="rules come from load_rules"):
        gradlower.lower(DOUBLE, rules="mine.rules")
