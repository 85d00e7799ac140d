"""What a person sees when text, arrays or output paths are a little unusual."""

import io

import numpy as np
import pytest

import gradlower
from gradlower.cli import main


def identity(type):
    return f"// A comment.\nfunc.func @f(%x: {type}) -> {type} {{\n  return %x : {type}\n}}\n"


@pytest.fixture
def program(tmp_path):
    (path := tmp_path / "f.mlir").write_text(identity("tensor<2xf32>"))
    return path


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_endings(ending):
    text = identity("tensor<f32>")
    assert str(gradlower.load(text.replace("\n", ending))) == str(gradlower.load(text))


def test_an_error_shows_no_control_character():
    with pytest.raises(gradlower.InputError) as caught:
        gradlower.load("\x1b[2J\0\n")
    assert "\ufffd[2J\ufffd" in str(caught.value)
    assert str(caught.value).replace("\n", "").isprintable()


def test_the_caret_allows_for_wide_characters():
    with pytest.raises(gradlower.RuleError) as caught:
        gradlower.load_rules("rule 勾配:\ttf.Neg(x) => y")
    assert str(caught.value).endswith("\n" + " " * 10 + "\t" + " " * 13 + "^")


def test_python_integers_take_the_declared_type():
    (result,) = gradlower.run(identity("tensor<2xui8>"), [[3, 255]]).values()
    assert (result.dtype, result.tolist()) == (np.uint8, [3, 255])


@pytest.mark.parametrize(
    ("type", "given", "message"),
    [
        ("i8", [300, 1], "300 out of bounds"),
        ("ui8", [-1, 1], "-1 out of bounds"),
        ("i32", [2**40, 1], "out of bounds"),
        ("i32", [0.5, 1], r"not float64\[2\]"),
        ("f32", [1.0, 2.0, 3.0], r"not float64\[3\]"),
        ("f32", [1.0, [2.0]], "uneven"),
    ],
)
def test_python_numbers_that_do_not_fit(type, given, message):
    with pytest.raises(gradlower.InputError, match=message):
        gradlower.run(identity(f"tensor<2x{type}>"), [given])


def test_an_encrypted_archive(program, tmp_path, capsys):
    np.savez(archive := io.BytesIO(), x=np.ones(2, np.float32))
    content = bytearray(archive.getvalue())
    content[content.index(b"PK\1\2") + 8] |= 1
    (inputs := tmp_path / "in.npz").write_bytes(content)
    assert main(["run", str(program), "--inputs", str(inputs)]) == 1
    assert "encrypted" in capsys.readouterr().err


def test_an_output_keeps_its_permissions_and_its_links(program, tmp_path):
    (private := tmp_path / "private.mlir").touch(0o600)
    (link := tmp_path / "link.mlir").symlink_to(private)
    assert main(["opt", str(program), "-o", str(link)]) == 0
    assert "@f" in private.read_text()
    assert private.stat().st_mode & 0o777 == 0o600


def test_opt_does_not_put_text_in_place_of_a_model(program, tmp_path, capsys):
    (model := tmp_path / "model.tflite").write_text("old")
    assert main(["opt", str(program), "-o", str(model)]) == 1
    assert "gradlower compile" in capsys.readouterr().err
    assert model.read_text() == "old"


def test_run_does_not_put_results_in_place_of_the_program(program, capsys):
    assert main(["run", str(program), "-o", str(program)]) == 1
    assert "would overwrite the program" in capsys.readouterr().err
    assert "@f" in program.read_text()


@pytest.mark.parametrize("unwritable", ["missing/file", "."])
@pytest.mark.parametrize("flags", [("-o", "--header"), ("--header", "-o")])
def test_the_model_and_its_header_appear_together(program, tmp_path, capsys, flags, unwritable):
    (old := tmp_path / "old").write_text("old")
    outputs = flags[0], str(old), flags[1], str(tmp_path / unwritable)
    assert main(["compile", str(program), "--target", "micro", *outputs]) == 1
    assert "cannot write" in capsys.readouterr().err
    assert old.read_text() == "old"
    assert set(tmp_path.iterdir()) == {program, old}


def test_running_a_function_of_two_blocks():
    with pytest.raises(gradlower.LoweringError, match="must be one block"):
        gradlower.run("func.func @f() {\n  return\n^other:\n  return\n}")


def test_a_rule_that_feeds_itself():
    rules = gradlower.load_rules("rule again: tf.Neg(x) => tf.Neg(tf.Sin(x))")
    text = identity("tensor<f32>").replace(
        "return %x", '%y = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32> return %y'
    )
    with pytest.raises(gradlower.RuleError, match="'again' matches its own result"):
        gradlower.lower(text, rules=rules)
