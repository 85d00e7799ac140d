"""What `compile` and `inspect` tell the user."""

import json
import sys
import threading

import numpy as np
import pytest
from inference_files import classifier
from runtimes import interpreters
from tflite_files import Model, counter, relu_gradient

import gradlower
from gradlower.cli import main, progress


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command on a model saved as m.tflite, and gives its status and all that it prints."""
    monkeypatch.chdir(tmp_path)

    def run(name, model, *words):
        (tmp_path / "m.tflite").write_bytes(model.bytes())
        return main([name, "m.tflite", *words]), "".join(capsys.readouterr())

    return run


def with_obstacles():
    model = relu_gradient()
    model.op("Detector", model.graph.outputs, [model.tensor([2])])
    model.flex("Frobnicate", model.graph.outputs, [model.tensor([2])])
    return model


def test_summary_counts_flex_ops_and_bytes(command, tmp_path):
    status, said = command("compile", relu_gradient(), "-o", "out.tflite")
    assert status == 0, said
    before, after = ((tmp_path / name).stat().st_size / 1000 for name in ("m.tflite", "out.tflite"))
    assert said.endswith(f" 0 Flex ops, {after:.1f} kB (before: 2 ops, 1 Flex op, {before:.1f} kB)\n")


def test_summary_names_dropped_signatures_and_custom_ops(command):
    model, saver = counter(), Model()
    model.op("Detector", [0], [])
    model.graph.outputs = [model.table.signatureDefs[0].outputs[0].tensorIndex]
    saver.table = model.table
    model.table.subgraphs.append(saver.graph)
    saver.flex("Save", [saver.input([], "string")], [])
    saver.sign("save", {"path": 0}, {})
    model.table.signatureDefs[1].subgraphIndex = 2
    status, said = command("compile", model, "-o", "out.tflite", "--weights-io")
    assert status == 0
    assert "dropped the signatures that use files (save)" in said
    assert "the application must register: Detector" in said
    assert "`gradlower compile --weights-io` succeeds" in command("inspect", model)[1]


@pytest.mark.parametrize(
    ("make", "reference"), [(relu_gradient, "the interpreter"), (counter, "the source on LiteRT")]
)
def test_verify_reports_the_largest_difference(command, make, reference):
    status, said = command("compile", make(), "-o", "out.tflite", "--verify")
    assert status == 0
    assert f"verified: the largest difference from {reference} is " in said


def test_verify_catches_a_wrong_rule_and_writes_nothing(command, tmp_path):
    (tmp_path / "wrong.rules").write_text("rule wrong: tf.ReluGrad(dy, x) => dy")
    status, said = command(
        "compile", relu_gradient(), "-o", "out.tflite", "--verify", "--patterns", "wrong.rules"
    )
    assert status == 1
    assert "error: the largest difference" in said and "in 'dx' of 'step'" in said
    assert not (tmp_path / "out.tflite").exists()


def test_verify_says_what_it_cannot_make_up(command):
    model = Model()
    model.op("SHAPE", [model.input([1], "string")], [model.tensor([1], "int32")])
    assert (
        "--verify cannot make up the input 't0'"
        in command("compile", model, "-o", "out.tflite", "--verify")[1]
    )


def test_batch_size_fixes_every_shape():
    interpreter = interpreters(gradlower.compile(relu_gradient().bytes(), batch_size=5))[0]
    assert not any(-1 in detail["shape_signature"] for detail in interpreter.get_tensor_details())
    assert list(interpreter.get_output_details()[0]["shape"]) == [5, 3]


@pytest.mark.parametrize(("size", "message"), [(5, "no input has an unknown leading size"), (0, "from 1 to")])
def test_batch_size_that_cannot_hold_is_refused(size, message):
    with pytest.raises(gradlower.InputError, match=message):
        gradlower.compile(counter().bytes(), batch_size=size)


def test_run_takes_a_signature_of_a_file(command):
    np.savez("in.npz", x=np.float32([10, 20]))
    assert command("run", counter(), "--signature", "add", "--inputs", "in.npz") == (
        0,
        "total: float32[2]\n[11. 22.]\n",
    )


def test_inspect_shows_signatures_and_variables(command):
    lines = command("inspect", counter())[1].splitlines()
    assert lines[:4] + lines[-6:] == [
        "signature add",
        "  input  x: float32[2]",
        "  output total: float32[2]",
        "  peak   24 bytes",
        "  work   2 FLOPs",
        "136 bytes of planned tensors",
        "1 variable with 2 values",
        "  total: float32[2]",
        "7 ops, of which litert lacks none",
        "`gradlower compile` succeeds",
    ]


def test_inspect_says_which_ops_can_be_lowered(command):
    status, said = command("inspect", with_obstacles(), "--json")
    report = json.loads(said)
    assert (status, report["compiles"], len(report["errors"])) == (0, False, 1)
    assert report["signatures"][0]["inputs"][0] == {"name": "dy", "dtype": "float32", "shape": [None, 3]}
    verdicts = {op["name"]: op["lowerable"] for op in report["unsupported_ops"]}
    assert verdicts == {"Detector": False, "FlexFrobnicate": False, "FlexReluGrad": True}


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only_and_clears_itself(monkeypatch, is_terminal):
    written, drawn = [], threading.Event()

    class Stream:
        isatty = staticmethod(lambda: is_terminal)
        write, flush = written.append, drawn.set

    monkeypatch.setattr(sys, "stderr", Stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.Progress(is_wanted=True):
        drawn.wait(30 if is_terminal else 0.05)
    text = "".join(written)
    assert ("reading: 0 s" in text and text.endswith("\r\x1b[K")) if is_terminal else not text


@pytest.mark.parametrize(("int8", "lacked"), [(False, ["tfl.fully_connected"]), (True, [])])
def test_inspect_does_not_blame_micros_ops_for_an_open_batch_size(command, int8, lacked):
    _, said = command("inspect", classifier(int8=int8), "--target", "micro", "--batch-size", "1", "--json")
    assert [op["name"] for op in json.loads(said)["unsupported_ops"]] == lacked
