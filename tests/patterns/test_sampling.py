"""Categorical draws and shuffles have the right distribution on every runtime."""

import itertools
import math

import micro
import numpy as np
import pytest
import tensorflow as tf
from oracle import exported
from runtimes import interpreters, invoke

import gradlower
from gradlower.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*but other values")
LOGITS = np.float32([[0, 1, -np.inf, 2, -1], [1000, np.nan, 1001, np.inf, -np.inf], [-1e4] * 5])


def assert_distributed(counts, probabilities):
    """Pearson's test, at a bound that the right distribution passes but once in a million."""
    possible = probabilities > 0
    assert not counts[~possible].any()
    expected, freedom = counts.sum() * probabilities[possible], possible.sum() - 1
    assert np.sum((counts[possible] - expected) ** 2 / expected) < freedom + 7 * math.sqrt(2 * freedom) + 15


def calls_on_each_runtime(function, x, calls):
    """For each runtime, the results of successive calls, each with a seed of its own."""
    seeds = [np.int32([call, 7]) for call in range(calls)]
    content = gradlower.compile(exported(function, tf.TensorSpec([None, *x.shape[1:]], x.dtype), seeds[0]))
    for interpreter in interpreters(content):
        yield np.array([invoke(interpreter, [x, seed])[0] for seed in seeds])
    device = micro.interpreter(gradlower.compile(exported(function, x, seeds[0]), target="micro"))

    def call(seed):
        device.set_input(x, 0)
        device.set_input(seed, 1)
        device.invoke()
        return device.get_output(0)

    yield np.array(list(map(call, seeds)))


DRAWS = {
    "stateful": lambda logits, seed: tf.random.categorical(logits, 1000, seed=1),
    "stateless": lambda logits, seed: tf.random.stateless_categorical(logits, 1000, seed, tf.int32),
}
SHUFFLES = {
    "stateful": lambda x, seed: tf.random.shuffle(x, seed=1),
    "stateless": lambda x, seed: tf.random.experimental.stateless_shuffle(x, seed),
}


@pytest.mark.parametrize("kind", DRAWS)
def test_classes_are_drawn_by_their_weight(kind):
    weights = tf.nn.softmax(np.where(np.isfinite(LOGITS), LOGITS, -np.inf)).numpy()
    for draws in calls_on_each_runtime(DRAWS[kind], LOGITS, 20):
        for row, probabilities in enumerate(weights):
            assert_distributed(np.bincount(draws[:, row].ravel(), minlength=5), probabilities)
        # Rows are independent, and so are calls.
        for other, probabilities in (draws[:10, 0], weights[0]), (draws[10:, 2], weights[2]):
            pairs = np.bincount((5 * draws[:10, 2] + other).ravel(), minlength=25)
            assert_distributed(pairs, np.outer(weights[2], probabilities).ravel())


@pytest.mark.parametrize("kind", SHUFFLES)
def test_every_order_is_equally_likely(kind):
    x = np.int32([[0, 10], [1, 11], [2, 12], [3, 13]])
    for shuffled in calls_on_each_runtime(SHUFFLES[kind], x, 1200):
        orders = itertools.permutations(x)
        counts = np.array([(shuffled == order).all((1, 2)).sum() for order in orders])
        assert counts.sum() == len(shuffled)
        assert_distributed(counts, np.full(24, 1 / 24))


@pytest.mark.parametrize("function", [DRAWS["stateless"], SHUFFLES["stateful"]])
def test_verify_compares_with_the_same_draws(function, tmp_path, capsys):
    module = tf.Module()
    module.draw = tf.function(
        function, [tf.TensorSpec([9, 5]), tf.TensorSpec([2], tf.int32)], autograph=False
    )
    tf.saved_model.save(module, str(tmp_path), module.draw)
    assert main(["compile", str(tmp_path), "-o", str(tmp_path / "draw.tflite"), "--verify"]) == 0
    assert "verified: the largest difference from the interpreter" in capsys.readouterr().err
