"""Whole steps on the real TFLite Micro: modes, the arena estimate, the header, dropout and the op order."""

import re
import shutil
import subprocess

import keras
import micro
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers
from keras_steps import keras_step
from oracle import exported
from runtimes import assert_close

import gradlower
from gradlower.cli import main

BATCH = 8
MODELS = {
    "dense": lambda: ((20,), "adam", [layers.Dense(32, activation="relu")]),
    "convolutional": lambda: (
        (12, 12, 2),
        optimizers.SGD(0.05, momentum=0.9),
        [
            *(layers.Conv2D(4, 3, strides=2, padding="same", use_bias=False), layers.BatchNormalization()),
            *(layers.ReLU(), layers.DepthwiseConv2D(3), layers.MaxPooling2D(), layers.Flatten()),
        ],
    ),
    "recurrent": lambda: ((3, 4), "sgd", [layers.SimpleRNN(8)]),
}


def compiled(source, folder, monkeypatch, *flags):
    """The file and its header, from the command."""
    output, header = folder / "model.tflite", folder / "model.h"
    words = ["compile", source, "-o", output, "--target", "micro", "--header", header, *flags]
    monkeypatch.setattr("sys.argv", ["gradlower", *map(str, words)])
    assert not main()
    return output.read_bytes(), header.read_text()


def compiled_text(text, folder, monkeypatch, *flags):
    (folder / "model.mlir").write_text(text)
    return compiled(folder / "model.mlir", folder, monkeypatch, *flags)


def assert_tight(estimate, content, capfd):
    """Micro's total leaves out what its planner takes, so the measure is the least arena that loads."""
    assert micro.measured_arena(micro.interpreter(content, estimate), capfd) <= estimate
    with pytest.raises(RuntimeError, match="allocate"):
        micro.interpreter(content, int(estimate / 1.15))


@pytest.mark.parametrize("name", MODELS)
def test_one_file_trains_infers_and_moves_weights_in_its_estimated_arena(name, tmp_path, monkeypatch, capfd):
    keras.utils.set_random_seed(0)
    shape, optimizer, hidden = MODELS[name]()
    model = keras.Sequential([keras.Input(shape), *hidden, layers.Dense(3)])
    model.compile(optimizer, "mse")
    model.save(tmp_path / "model.keras")
    flags = "--batch-size", BATCH, "--weights-io"
    content, header = compiled(tmp_path / "model.keras", tmp_path, monkeypatch, *flags)
    estimate = int(re.search(r"estimated arena: (\d+) bytes", capfd.readouterr().err)[1])
    device, restarted = micro.Device(content, header), micro.Device(content, header)
    assert estimate == device.constants["ARENA_BYTES"]
    assert_tight(estimate, content, capfd)

    random = np.random.default_rng(0)
    for _ in range(5):
        x, y = (random.normal(size=(BATCH, *sizes)).astype(np.float32) for sizes in (shape, (3,)))
        assert_close([device("train", x=x, y=y)["loss"]], [keras_step(model, x, y)])
        device("infer", x=x)  # It must not disturb the weights.
    restarted("set_weights", **device("get_weights"))
    assert_close([restarted("infer", x=x)["output"]], [model(x).numpy()])
    assert restarted("train", x=x, y=y) == device("train", x=x, y=y)


def test_a_loop_runs_in_its_estimated_arena(tmp_path, monkeypatch, capfd):
    def iterate(x, count):
        return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, tf.tanh(y @ x)), (0, x))[1]

    inputs = np.linspace(-1, 1, 900, dtype=np.float32).reshape(30, 30), np.array(3, np.int32)
    content, header = compiled_text(exported(iterate, *inputs), tmp_path, monkeypatch)
    assert_tight(micro.Device(content, header).constants["ARENA_BYTES"], content, capfd)
    assert_close(micro.run(content, inputs), [iterate(*map(tf.constant, inputs)).numpy()])


def test_weights_are_updated_one_after_the_other(capfd):
    """The source computes all eight gradients, then all the updates."""
    module = tf.Module()
    module.weights = [tf.Variable(tf.eye(64), name=f"w{layer}") for layer in range(8)]

    @tf.function(input_signature=[tf.TensorSpec([1, 64])], autograph=False)
    def train(x):
        with tf.GradientTape() as tape:
            for weight in module.weights:
                x = tf.tanh(x @ weight)
        for weight, gradient in zip(module.weights, tape.gradient(x, module.weights), strict=True):
            weight.assign_sub(0.1 * gradient)
        return x

    module.train = train
    arena = micro.measured_arena(micro.interpreter(gradlower.compile(module, target="micro")), capfd)
    assert arena < (8 + 5) * 64 * 64 * 4  # The variables, and a few copies of one.


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_header_compiles_and_holds_the_file(tmp_path, monkeypatch):
    source = exported(lambda größe, w: tf.cumsum(größe @ w), *[tf.TensorSpec([2, 2])] * 2)
    content, _ = compiled_text(source, tmp_path, monkeypatch)
    (tmp_path / "main.cc").write_text("""
        #include <cstdint>
        #include <cstdio>
        #include "model.h"
        struct Resolver {
          int count = 0;
          int AddBatchMatMul() { return ++count, 0; }
          int AddCumSum() { return ++count, 0; }
          int AddTranspose() { return ++count, 0; }
        } resolver;
        int main() {
          fwrite(model_data, 1, sizeof model_data, stdout);
          bool ok = model_register_ops(resolver) && resolver.count == MODEL_OP_COUNT && MODEL_IN_W == 1;
          return !ok || reinterpret_cast<uintptr_t>(model_data) % 16;
        }""")
    subprocess.run(["c++", "-Wall", "-Werror", "main.cc", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout == content


def test_a_shape_that_depends_on_values_is_refused():
    source = exported(lambda x: tf.reduce_sum(tf.boolean_mask(x, x > 0)), tf.TensorSpec([3]))
    with pytest.raises(gradlower.LoweringError, match=r"micro has no 'tfl\.where'"):
        gradlower.compile(source, target="micro")


def correlation(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1])


COUNT = 1 << 15
NOISE = 4.5 / np.sqrt(COUNT)  # Four and a half standard deviations of a correlation.


def test_dropout_masks_have_the_right_statistics(tmp_path, monkeypatch, capfd):
    source = exported(lambda seed: tf.random.stateless_uniform([COUNT], seed), tf.TensorSpec([2], tf.int32))
    content, _ = compiled_text(source, tmp_path, monkeypatch)
    assert "not from Philox" in capfd.readouterr().err
    seeds = [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [2**31 - 1, 65536]]
    draws = [micro.run(content, [np.int32(seed)])[0] for seed in seeds]
    for index, u in enumerate(draws):
        assert u.min() >= 0 and u.max() < 1
        # Numbers, and pairs of neighbours, in 256 bins: chi-squared is 255 with a deviation of 22.6.
        for bins in (u * 256).astype(int), (u[::2] * 16).astype(int) * 16 + (u[1::2] * 16).astype(int):
            counts = np.bincount(bins, minlength=256)
            assert 155 < np.sum((counts - counts.mean()) ** 2 / counts.mean()) < 355
        assert all(correlation(u < 0.3, np.roll(u, lag) < 0.3) < NOISE for lag in (1, 2, 3, 64, 256, 4096))
        assert all(correlation(u, other) < NOISE for other in draws[:index])
    np.testing.assert_array_equal(micro.run(content, [np.int32(seeds[0])])[0], draws[0])


def test_stateful_ops_draw_anew_on_each_call_and_apart_from_each_other():
    def draw():
        dropped = [tf.nn.dropout(tf.ones([COUNT]), 0.25) for _ in range(2)]
        return *dropped, tf.random.normal([COUNT]), tf.random.uniform([COUNT], -2, 3, tf.int32)

    tf.random.set_seed(None)
    device, calls = micro.interpreter(gradlower.compile(exported(draw), target="micro")), []
    for _ in range(2):
        device.invoke()
        calls += [device.get_output(index) for index in range(4)]
        first, second, normal, whole = calls[-4:]
        assert all(abs(np.mean(kept == 0) - 0.25) < NOISE / 2 for kept in (first, second))
        assert abs(normal.mean()) < NOISE and abs(normal.std() - 1) < NOISE
        np.testing.assert_allclose(np.bincount(whole + 2) / COUNT, [0.2] * 5, atol=NOISE / 2)
    assert all(correlation(a, b) < NOISE for index, a in enumerate(calls) for b in calls[:index])


def test_reads_and_writes_keep_their_order():
    """Each old value is used long after its variable has changed, in this function or in a branch."""

    class Swapping(tf.Module):
        def __init__(self):
            self.a, self.b = (tf.Variable(tf.fill([512], n), name=f"v{n}") for n in (1.0, 2.0))

        @tf.function(input_signature=[tf.TensorSpec([512])], autograph=False)
        def step(self, x):
            a, b = self.a.read_value(), self.b.read_value()
            self.a.assign(x)
            tf.cond(x[0] > 0, lambda: self.b.assign(self.a * 3), self.b.read_value)
            for _ in range(12):
                x = tf.sin(x)
            return x + a + 10 * b + 100 * self.b

    reference = Swapping()
    device = micro.interpreter(gradlower.compile(Swapping(), target="micro"))
    for x in np.float32([[4], [-5], [6]]) * np.ones(512, np.float32):
        device.set_input(x, 0)
        device.invoke()
        assert_close([device.get_output(0)], [reference.step(x).numpy()])


def test_verify_reaches_each_mode(tmp_path, monkeypatch, capfd):
    model = keras.Sequential([keras.Input((4,), 2), layers.Dense(3)])
    model.compile("adam", "mse")
    model.save(tmp_path / "model.keras")
    compiled(tmp_path / "model.keras", tmp_path, monkeypatch, "--weights-io", "--batch-size", 2, "--verify")
    assert re.search(r"mode 1 runs train: .*\nverified: ", capfd.readouterr().err, re.S)
