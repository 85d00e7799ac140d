"""`--memory`: a program fits its budget on each runtime, and gives the same bits as without one."""

import re

import c_builds
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from stateful import floats

import gradlower
from gradlower.api.budgets import bytes_in
from gradlower.backends import target_named
from gradlower.backends.tflite.runner import micro
from gradlower.dialects.functions import entry_point
from gradlower.errors import InputError, LoweringError
from gradlower.passes.compilation import Options
from gradlower.passes.recomputation import unlimited_plan

on_each_target = pytest.mark.parametrize("target", ["litert", "micro", "c"])
X = floats(256, 8)


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")


def compiled(module, target, budget=None):
    backend = target_named(target)
    return backend.compile(module.clone(), "train", Options(target=backend, memory=budget))


def two_steps(compilation, module, inputs):
    """The outputs and the variables after each, on each runtime."""
    entry, runners = entry_point(module, "train"), compilation.target.runners(compilation).values()
    return [(runner.call(entry, inputs), dict(runner.variables)) for runner in runners for _ in range(2)]


def assert_fits(module, target, inputs, share):
    whole = compiled(module, target)
    budget = int(share * unlimited_plan(whole).usage.total)
    fitted = compiled(module, target, budget)
    assert any(len(order) > len(routine.tasks) for routine, order in fitted.memory.orders.items())
    assert fitted.memory.usage.total <= budget
    if target == "micro":
        micro(bytes(fitted.target.write(fitted)), budget)
    np.testing.assert_equal(two_steps(fitted, module, inputs), two_steps(whole, module, inputs))


def loaded(train):
    traced = tf.function(train, autograph=False).get_concrete_function(tf.TensorSpec(X.shape, name="x"))
    return gradlower.load({"train": traced})


@pytest.fixture(scope="module")
def chain():
    """TensorFlow builds its gradients. The weights change between the forward pass and the backward one."""
    weights = [tf.Variable(floats(8, 8, seed=at) - 0.5, name=f"w{at}") for at in range(10)]

    def train(x):
        with tf.GradientTape() as tape:
            for weight in weights:
                x = tf.tanh(x @ weight)
            loss = tf.reduce_mean(x * x)
        for weight in weights:
            weight.assign(weight * 0.5)
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(gradient)
        return loss

    return loaded(train)


@pytest.fixture(scope="module")
def convolutions():
    keras.utils.set_random_seed(0)
    x = given = keras.Input((16, 16, 4), 4)
    for _ in range(3):
        x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same")(x)))
    model = keras.Model(given, layers.GlobalAveragePooling2D()(x))
    model.compile("sgd", "mse")
    return gradlower.load(model)


@on_each_target
def test_a_keras_model_trains_the_same(convolutions, target):
    assert_fits(convolutions, target, [floats(4, 16, 16, 4), floats(4, 4)], 0.85)


@on_each_target
def test_a_random_op_gives_the_same_numbers_again(target):
    def train(x):
        """Only the noise can be dropped while the large product is there."""
        noise = tf.random.uniform(X.shape, seed=1)
        large = tf.matmul(noisy := x + noise, noisy, transpose_b=True)
        return noise * tf.reduce_sum(large @ floats(256, 2))

    assert_fits(loaded(train), target, [X], 0.99)


@on_each_target
def test_a_variable_is_read_as_it_was(chain, target):
    assert_fits(chain, target, [X], 0.8)


@on_each_target
def test_the_least_that_an_error_gives_can_be_had(chain, target):
    with pytest.raises(LoweringError, match=r"(?s)into 1000 bytes.*peak of 'train'.* holds") as caught:
        gradlower.compile(chain, target=target, memory="1k")
    least = int(re.search(r"the least found is (\d+)", str(caught.value))[1])
    assert compiled(chain, target, least).memory.usage.total <= least


@on_each_target
def test_an_ample_budget_changes_nothing(chain, target):
    assert gradlower.compile(chain, target=target, memory="1G") == gradlower.compile(chain, target=target)


def test_c_does_without_copies_for_speed_before_it_computes_again():
    w, x = tf.Variable(floats(256, 512)), floats(64, 256)
    product = tf.function(lambda x: x @ w, autograph=False).get_concrete_function(tf.TensorSpec(x.shape))
    (roomy,), (tight,) = (
        c_builds.run(product, [(None, [x])], memory=size, weights_io=True) for size in (None, "530k")
    )
    np.testing.assert_array_equal(tight, roomy)
    assert b"panel" in gradlower.compile(product, target="c", memory="2M", weights_io=True)


def test_a_budget_needs_every_size():
    traced = tf.function(tf.tanh, autograph=False).get_concrete_function(tf.TensorSpec([None, 2]))
    with pytest.raises(LoweringError, match="--batch-size"):
        gradlower.compile(traced, memory="1M")


def test_sizes():
    sizes = [4096, "4096", "256k", "256 kB", "1.5M", "64Ki", "2MiB", 1e6]
    assert list(map(bytes_in, sizes)) == [4096, 4096, 256_000, 256_000, 1_500_000, 65536, 2 << 20, 10**6]


@pytest.mark.parametrize("size", [0, -1, "", "k", "lots", "1T", True, float("nan"), float("inf"), [1]])
def test_what_is_no_size(size):
    with pytest.raises(InputError, match="such as 256k"):
        bytes_in(size)
