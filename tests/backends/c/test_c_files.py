"""The two files as a program and as a person meets them."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from c_builds import STRICT
from runtimes import assert_close
from stateful import floats

import gradlower
from gradlower.cli import main

AWKWARD = ["class", "init", "state", "a-b", "a_b", "größe */ /* ??/", "9", "NAN", "size_t", "line\nbreak\\"]


def awkward_program():
    """Signatures, inputs, outputs and variables whose names are no identifiers, or the same one."""
    keys = ['"' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"' for name in AWKWARD]
    type, handle = "tensor<2xf32>", "tensor<!tf_type.resource<tensor<2xf32>>>"
    return "".join(
        f"""func.func @f{at}(%x: {type} {{tf_saved_model.index_path = [{key}]}})
            -> ({type} {{tf_saved_model.index_path = [{key}]}})
            attributes {{tf_saved_model.exported_names = [{key}]}} {{
          %v = "tf.VarHandleOp"() <{{container = "", shared_name = {key}}}> : () -> {handle}
          "tf.AssignAddVariableOp"(%v, %x) : ({handle}, {type}) -> ()
          %y = "tf.ReadVariableOp"(%v) : ({handle}) -> {type}
          return %y : {type}
        }}"""
        for at, key in enumerate(keys)
    )


def test_any_names_give_valid_c_and_cpp_and_two_models_link(tmp_path):
    for stem in ("net", '2 "née"'):
        gradlower.compile(awkward_program(), tmp_path / f"{stem}.c", target="c")
    os.rename(tmp_path / '2 "née".h', tmp_path / "other.h")
    (tmp_path / "main.cpp").write_text(
        '#include "net.h"\n#include "other.h"\nnet_state a; model_2_nu00e9e_state b;\n'
        "int main() { net_init(&a); model_2_nu00e9e_init(&b); return int(a.a_b[0] + b.a_b_1[1]); }"
    )
    for command in (
        ["gcc", *STRICT, "-c", "net.c"],
        ["g++", "-Wall", "-Wextra", "-Werror", "-x", "c++", '2 "née".c', "main.cpp", "-x", "none", "net.o"],
        ["./a.out"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    runner, x = gradlower.Runner(tmp_path / "net.c"), np.float32([1, 2])
    for name in AWKWARD:
        assert runner.call(name, **{name: x})[name].tolist() == [1, 2]
    assert set(runner.get_weights()) == set(AWKWARD)


def test_large_frozen_weights_are_stored_once_for_two_batch_sizes():
    w = tf.constant(np.random.default_rng(0).random([256, 256], np.float32))
    product = tf.function(lambda x: x @ w, autograph=False)
    signatures = {f"at{n}": product.get_concrete_function(tf.TensorSpec([n, 256])) for n in (1, 64)}
    assert gradlower.compile(signatures, target="c").count(b"[65536] =") == 1


def test_clang_accepts_the_whole_prelude():
    if not shutil.which("clang"):
        pytest.skip("clang is missing")
    headers = [f"-include{name}.h" for name in ("stdbool", "stdint", "math", "string")]
    prelude = os.path.join(os.path.dirname(gradlower.__file__), "backends", "c", "prelude.h")
    subprocess.run(["clang", *STRICT, *headers, "-fsyntax-only", "-xc", prelude], check=True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    keras, path = tf.keras, tmp_path_factory.mktemp("model") / "model.keras"
    keras.utils.set_random_seed(0)
    frozen = keras.layers.Dense(9, name="frozen", trainable=False)
    twins = [keras.layers.Dense(9, "relu", name=name) for name in ("first", "second")]
    model = keras.Sequential([keras.Input([5]), frozen, *twins, keras.layers.Dense(3)], name="net")
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.save(path)
    return path


def test_compile_verifies_and_explains_its_output(saved, tmp_path, capsys):
    sizes = ["--batch-size", "4", "--batch-size", "infer=1"]
    assert (
        main(["compile", str(saved), "--target", "c", "-o", str(tmp_path / "net.c"), "--verify", *sizes]) == 0
    )
    said, source = capsys.readouterr().err, (tmp_path / "net.c").read_text("utf-8")
    assert "verified: the largest difference from TensorFlow" in said
    assert re.search(r"state: \d+ bytes, scratch: \d+ bytes, constants: \d+ bytes", said)
    assert "frozen" not in (tmp_path / "net.h").read_text("utf-8")
    calls = [
        re.search(rf"/\* the layer '[^']*{name}'.*\n +(contract\d+)", source)[1]
        for name in ("first", "second")
    ]
    assert calls[0] == calls[1]


@pytest.mark.parametrize("weights_io", [False, True])
def test_a_checkpoint_moves_between_targets(saved, tmp_path, weights_io):
    gradlower.compile(saved, tmp_path / "net.c", target="c", batch_size=4, weights_io=weights_io)
    gradlower.compile(saved, tmp_path / "net.tflite", batch_size=4, weights_io=True)
    in_c, on_litert = (gradlower.Runner(tmp_path / name) for name in ("net.c", "net.tflite"))
    batch = {"x": floats(4, 5), "y": np.int32([0, 2, 1, 2])}
    for source, destination in ((in_c, on_litert), (on_litert, in_c)):
        source.call("train", **batch)
        destination.set_weights(source.get_weights())
        assert_close(*([runner.call("train", **batch)["loss"]] for runner in (source, destination)))
    before = in_c.get_weights()
    with pytest.raises(gradlower.InputError, match="a label is out of range"):
        in_c.call("train", **batch | {"y": np.int32([0, 3, 1, 2])})
    if not weights_io:
        with pytest.raises(gradlower.InputError, match=r"kernel' is a constant.*--weights-io"):
            in_c.set_weights({name: x + x for name, x in before.items()})
    np.testing.assert_equal(in_c.get_weights(), before)
    xs = [floats(4, 5, seed=seed) for seed in range(300)]
    with ThreadPoolExecutor(4) as threads:
        outputs = list(threads.map(lambda x: in_c.call("infer", x=x), xs))
    np.testing.assert_equal(outputs, [in_c.call("infer", x=x) for x in xs])


STEP = os.path.join(os.path.dirname(gradlower.__file__), "..", "examples", "digits", "step.mlir")


def test_the_same_source_gives_the_same_bytes(tmp_path):
    script = "import gradlower, sys; sys.stdout.buffer.write(gradlower.compile(sys.argv[1], target='c'))"
    elsewhere = subprocess.check_output([sys.executable, "-c", script, os.path.abspath(STEP)])
    assert elsewhere == gradlower.compile(STEP, target="c")


def test_both_files_appear_or_neither(tmp_path, capsys):
    (tmp_path / "net.h").mkdir()
    assert main(["compile", STEP, "--target", "c", "-o", str(tmp_path / "net.c")]) == 1
    assert main(["compile", STEP, "--target", "c", "-o", str(tmp_path / "net.tflite")]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["net.h"]
    assert "give the output a name such as net.c" in capsys.readouterr().err


def test_a_missing_compiler_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert main(["compile", STEP, "--target", "c", "-o", str(tmp_path / "net.c"), "--verify"]) == 1
    assert "cannot build with 'no-such-compiler" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_damaged_file_or_flag_is_an_error(tmp_path, monkeypatch):
    source = gradlower.compile(STEP, path := tmp_path / "net.c", target="c")
    with pytest.raises(gradlower.InputError, match="or use --target c"):
        gradlower.compile(STEP, path)
    for flags in ('"', "-fvisibility=hidden"):
        monkeypatch.setenv("CFLAGS", flags)
        with pytest.raises(gradlower.InputError, match="cannot build"):
            gradlower.Runner(path)
    path.write_bytes(source.replace(b'"f32"', b'"f33"'))
    with pytest.raises(gradlower.InputError, match="damaged"):
        gradlower.Runner(path)
