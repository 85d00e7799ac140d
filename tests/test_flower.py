"""The Flower client, and the example app with a real server on loopback."""

import os
import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import gradlower

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
pytest.importorskip("flwr", reason="pip install 'gradlower[flower]'")
from gradlower.flower import Client, initial_parameters

ROOT = Path(__file__).parents[1]
V1 = ROOT / "tests" / "fixtures" / "v1"
ROUNDS = 6


def averaged_by_hand(model, shards):
    devices = [(gradlower.Runner(model), np.random.default_rng(seed), x) for seed, x in enumerate(shards)]
    parameters = gradlower.Runner(model).call("get_parameters")
    for _ in range(ROUNDS):
        trained = []
        for runner, random, shard in devices:
            runner.call("set_parameters", **parameters)
            for order in (random.permutation(len(shard["x"])) for _ in range(2)):
                for rows in np.split(order, range(32, len(order), 32)):
                    runner.call("train", x=shard["x"][rows], y=shard["y"][rows])
            trained.append(runner.call("get_parameters"))
        sizes = [len(shard["x"]) for shard in shards]
        parameters = {
            name: np.average([x[name] for x in trained], 0, sizes).astype(np.float32) for name in parameters
        }
    return parameters


def test_the_example_gives_federated_averaging_without_tensorflow(tmp_path, monkeypatch, capfd):
    example = {x: runpy.run_path(f"{ROOT}/examples/federated/{x}.py")[x] for x in ("prepare", "run")}
    example["prepare"](tmp_path)
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('a device imported TensorFlow')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    example["run"](tmp_path, ROUNDS)

    shards = [dict(np.load(path)) for path in sorted(tmp_path.glob("shard_*.npz"))]
    expected, found = (
        averaged_by_hand(tmp_path / "digits.tflite", shards),
        np.load(tmp_path / "parameters.npz"),
    )
    assert len({len(shard["x"]) for shard in shards}) == 3 and found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, atol=1e-4)
    runner = gradlower.Runner(tmp_path / "digits.tflite")
    runner.call("set_parameters", **found)
    whole = runner.call("evaluate", **{x: np.concatenate([s[f"test_{x}"] for s in shards]) for x in "xy"})
    loss, accuracy = re.findall(r"test loss (\S+)  accuracy (\S+)%", capfd.readouterr().out)[-1]
    assert float(loss) == pytest.approx(whole["loss"], abs=1e-4) and float(accuracy) > 85


def data(rows, y_type):
    random = np.random.default_rng(0)
    return {"x": random.normal(size=(rows, 3)).astype("f"), "y": random.integers(0, 2, rows).astype(y_type)}


@pytest.mark.skipif(not find_spec("tflite_micro"), reason="no wheel for this platform")
def test_a_file_with_only_weights_and_fixed_batches():
    model = V1 / "micro.tflite"
    runner, initial = gradlower.Runner(model), initial_parameters(model)
    shard = data(7, runner.signatures["train"].inputs["y"].dtype)
    client = Client(model, shard, seed=3)
    assert runner.get_weights().keys() - initial.keys() == {"optimizer/iteration"}

    trained, count, _ = client.fit([x.astype(float) for x in initial.values()], {})
    order = np.random.default_rng(3).permutation(7)
    for rows in (order[:4], [*order[4:], order[0]]):
        runner.call("train", **{name: x[rows] for name, x in shard.items()})
    assert count == 7 and np.isfinite(client.evaluate(trained, {})[0])
    for name, value in client.runner.get_weights().items():
        np.testing.assert_array_equal(value, runner.get_weights()[name])
    with pytest.raises(gradlower.InputError, match="the server sent 1 arrays"):
        client.fit(trained[:1], {})
    with pytest.raises(gradlower.InputError, match="batches of 4, not 8"):
        Client(model, shard, batch_size=8)
    with pytest.raises(gradlower.InputError, match=r"'x' must be float32\[\?, 3\], not float64\[7, 3\]"):
        Client(model, shard | {"x": shard["x"].astype(float)})
    with pytest.raises(gradlower.InputError, match="'x' has 7, 'y' has 6"):
        Client(model, shard | {"y": shard["y"][1:]})


def test_padding_a_fixed_batch_does_not_change_the_evaluation(tmp_path):
    model, path = runpy.run_path(f"{V1}/source.py")["classifier"](), tmp_path / "model.tflite"
    model.compile("sgd", model.loss, metrics=["accuracy"])
    gradlower.compile(model, path, batch_size=4, parameters_io=True, evaluate=True)
    for rows in (3, 9):
        shard = data(rows, np.int32)
        loss, count, metrics = Client(path, shard).evaluate(list(initial_parameters(path).values()), {})
        expected = model.evaluate(shard["x"], shard["y"], verbose=0, return_dict=True)
        assert (count, {"loss": loss, **metrics}) == (rows, pytest.approx(expected, abs=1e-5))
