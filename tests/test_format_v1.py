"""What the first release wrote or read still works. Never regenerate the files in fixtures/v1.

They came from source.py: the two .mlir files from `opt`, the two models from `compile --weights-io`
(with `--batch-size 4` for Micro), and micro_constants.h from `--header`.
"""

import re
from pathlib import Path

import micro
import numpy as np
import pytest
from devices import plain_devices
from fixtures.v1 import source
from runtimes import assert_close, interpreters

import gradlower
from gradlower.checker.checking import QUICK, Checker
from gradlower.cli import main

V1 = Path(__file__).parent / "fixtures" / "v1"
X = np.sin(np.arange(12, dtype=np.float32)).reshape(4, 3)
Y = np.int32([0, 1, 1, 0])
CONSTANTS = (V1 / "micro_constants.h").read_text()


def stored(name):
    return (V1 / name).read_bytes()


@pytest.fixture(scope="module")
def losses():
    """Of two steps in Keras."""
    model = source.classifier()
    return [np.float32(model.train_on_batch(X, Y)), np.float32(model.train_on_batch(X, Y))]


@pytest.fixture(scope="module")
def keras_file(tmp_path_factory):
    source.classifier().save(path := tmp_path_factory.mktemp("v1") / "classifier.keras")
    return path


@pytest.mark.parametrize(("name", "count"), [("mine.rules", 9), ("mine.td", 2)])
def test_stored_rules_fire_and_are_right(name, count):
    rules = gradlower.load_rules(V1 / name)
    checker = Checker(rules, [], fast_math=False)
    checker.effort = QUICK
    verdicts = list(map(checker.verdict, checker.subjects))
    assert (len(verdicts), rules.warnings) == (count, [])
    assert [str(verdict) for verdict in verdicts if not verdict.passed] == []


@pytest.mark.parametrize("rules", [(), ("mine.rules",), ("mine.td",)])
@pytest.mark.parametrize("name", ["loop_tf.mlir", "loop_tfl.mlir"])
def test_stored_ir_runs_and_compiles(name, rules):
    rules, loop = gradlower.load_rules(*(V1 / x for x in rules)), source.Loop()
    calls = [{"x": np.float32([0.3, -0.8]), "count": np.array(count, np.int32)} for count in (3, 1)]
    expected = [loop.step(**inputs) for inputs in calls]

    def assert_same(got, wanted):
        assert_close([got[key] for key in wanted], wanted.values())

    assert_same(gradlower.run(V1 / name, calls[0], rules=rules), expected[0])
    for device in plain_devices(gradlower.compile(V1 / name, rules=rules)):
        for inputs, wanted in zip(calls, expected, strict=True):
            assert_same(device("step", **inputs), wanted)


@pytest.mark.parametrize("is_recompiled", [False, True])
def test_the_stored_litert_model_trains_as_it_is_and_recompiled(is_recompiled, losses):
    content = stored("litert.tflite")
    for device in plain_devices(gradlower.compile(content) if is_recompiled else content):
        start = device("get_weights")
        assert_close([device("train", x=X, y=Y)["loss"] for _ in losses], losses)
        device("set_weights", **start)
        assert_close([device("train", x=X, y=Y)["loss"]], losses[:1])


def test_run_reads_the_stored_litert_model(losses):
    results = gradlower.run(V1 / "litert.tflite", {"x": X, "y": Y}, signature="train")
    assert_close(results.values(), losses[:1])


def interface(content):
    """The names, types and shapes of each signature's inputs and outputs."""
    interpreter = interpreters(content)[0]
    runners = {key: interpreter.get_signature_runner(key) for key in interpreter.get_signature_list()}
    return {
        key: [
            [(name, x["dtype"], x["shape_signature"].tolist()) for name, x in details.items()]
            for details in (runner.get_input_details(), runner.get_output_details())
        ]
        for key, runner in runners.items()
    }


def test_the_source_gives_the_same_signatures_and_takes_old_weights(keras_file, losses):
    old, new = stored("litert.tflite"), gradlower.compile(keras_file, weights_io=True)
    assert interface(new) == interface(old)
    for before, after in zip(plain_devices(old), plain_devices(new), strict=True):
        before("train", x=X, y=Y)
        after("set_weights", **before("get_weights"))
        assert_close([after("train", x=X, y=Y)["loss"]], losses[1:])


def old_firmware(content):
    return micro.Device(content, f"{CONSTANTS}#define MODEL_ARENA_BYTES {1 << 20}")


@pytest.mark.parametrize("is_recompiled", [False, True])
def test_the_stored_micro_model_trains_as_it_is_and_recompiled(is_recompiled, losses):
    content = stored("micro.tflite")
    device = old_firmware(gradlower.compile(content, target="micro") if is_recompiled else content)
    assert_close([device("train", x=X, y=Y)["loss"] for _ in losses], losses)


def test_the_source_gives_the_same_modes_and_positions_on_micro(keras_file, losses, tmp_path):
    output, header = tmp_path / "model.tflite", tmp_path / "model.h"
    flags = ["--target", "micro", "--batch-size", "4", "--weights-io", "--header", str(header)]
    assert main(["compile", str(keras_file), "-o", str(output), *flags]) == 0
    assert (
        re.findall(r"#define MODEL_(?:MODE|\w+_IN|\w+_OUT)_.*", header.read_text()) == CONSTANTS.splitlines()
    )
    before, after = old_firmware(stored("micro.tflite")), old_firmware(output.read_bytes())
    before("train", x=X, y=Y)
    after("set_weights", **before("get_weights"))
    assert_close([after("train", x=X, y=Y)["loss"]], losses[1:])
