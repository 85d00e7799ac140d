"""`gradlower.Runner` on files for LiteRT and for Micro."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import gradlower

V1 = Path(__file__).parents[1] / "fixtures" / "v1"
NO_MICRO = pytest.mark.skipif(not find_spec("tflite_micro"), reason="no wheel for this platform")
TARGETS = ["litert", pytest.param("micro", marks=NO_MICRO)]


def batch(runner, rows=4):
    random, (x, y) = np.random.default_rng(0), (runner.signatures["train"].inputs[name] for name in "xy")
    return {
        "x": random.normal(size=(rows, *x.shape[1:])).astype(x.dtype),
        "y": random.integers(0, 2, (rows, *y.shape[1:])).astype(y.dtype),
    }


def assert_same(weights, others):
    assert weights.keys() == others.keys()
    for name, value in weights.items():
        np.testing.assert_array_equal(value, others[name], strict=True)


@NO_MICRO
def test_a_checkpoint_moves_between_targets():
    litert, micro = (gradlower.Runner(V1 / f"{target}.tflite") for target in ("litert", "micro"))
    assert (
        litert.signatures.keys()
        == micro.signatures.keys()
        == {"infer", "train", "get_weights", "set_weights"}
    )
    assert [x.signatures["infer"].inputs["x"].shape[0] for x in (litert, micro)] == [None, 4]
    data = batch(litert)
    losses = [litert.call("train", **data)["loss"] for _ in range(5)]
    assert losses[-1] < losses[0]
    micro.set_weights(litert.get_weights())
    assert_same(micro.get_weights(), litert.get_weights())
    expected = litert.call("infer", x=data["x"])["output"]
    for x in (data["x"].tolist(), np.asfortranarray(data["x"]), data["x"].astype(">f4")):
        np.testing.assert_allclose(micro.call("infer", x=x)["output"], expected, atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_a_wrong_call_changes_nothing(target):
    runner = gradlower.Runner(V1 / f"{target}.tflite")
    before, data = runner.get_weights(), batch(runner)
    x, y, (name, *_) = data["x"], data["y"], before
    zeros = {key: np.zeros_like(value) for key, value in before.items()}
    for call, message in [
        (lambda: runner.call("trian", **data), "did you mean 'train'"),
        (lambda: runner.call("train", x=x), "the input 'y' is missing"),
        (lambda: runner.call("train", **data, z=x), "there is no input 'z'"),
        (lambda: runner.call("train", x=x.astype(float), y=y), "not float64"),
        (lambda: runner.call("train", x=x[..., None], y=y), "the input 'x' must be"),
        (lambda: runner.call("train", x=np.full(x.shape, 1e300).tolist(), y=y), "overflow"),
        (lambda: runner.set_weights({name: zeros[name]}), "is missing"),
        (lambda: runner.set_weights(zeros | {name: zeros[name][None]}), f"the weight '{name}' must be"),
        (lambda: runner.set_weights(list(zeros.values())), "takes a mapping"),
    ]:
        with pytest.raises(gradlower.InputError, match=message):
            call()
    assert_same(runner.get_weights(), before)
    with pytest.raises(gradlower.GradlowerError, match="run-time check"):
        runner.call("train", x=x, y=y + 1000)
    assert np.isfinite(runner.call("train", **data)["loss"])


def test_a_plain_function_and_files_that_are_no_models(tmp_path):
    text = """func.func @twice(%x: tensor<?xf32>) -> tensor<?xf32> {
      %0 = "tf.AddV2"(%x, %x) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      return %0 : tensor<?xf32>
    }"""
    content = gradlower.compile(text, path := tmp_path / "twice.tflite")
    runner = gradlower.Runner(path)
    ((key, signature),) = runner.signatures.items()
    (result,) = runner.call(key, **dict.fromkeys(signature.inputs, (1, 2.5))).values()
    np.testing.assert_array_equal(result, np.float32([2, 5]), strict=True)
    with pytest.raises(gradlower.InputError, match="--weights-io"):
        runner.get_weights()
    path.write_bytes(content[:100])
    for bad, message in [
        (path, "cut short"),
        (tmp_path / "absent.tflite", "cannot read"),
        ("model.keras", "gradlower compile"),
        (content, "takes the path"),
    ]:
        with pytest.raises(gradlower.InputError, match=message):
            gradlower.Runner(bad)


@NO_MICRO
def test_a_file_of_one_signature_runs_on_its_own_runtime(tmp_path):
    t = "tensor<2xi64>"
    text = f'func.func @f(%x: {t}) -> {t} {{ %0 = "tf.AddV2"(%x, %x) : ({t}, {t}) -> {t} return %0 : {t} }}'
    gradlower.compile(text, path := tmp_path / "f.tflite", target="micro")
    assert gradlower.Runner(path).call("f", x=[-3, 4])["output_0"].tolist() == [-6, 8]
    with pytest.raises(gradlower.InputError, match="32-bit"):
        gradlower.Runner(path).call("f", x=[1 << 40, 0])
