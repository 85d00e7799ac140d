"""A call with inputs of the wrong shape fails, changes no variable, and leaves the interpreter usable."""

from functools import cache

import keras
import numpy as np
import pytest
import tensorflow as tf
from devices import plain_devices
from runtimes import assert_close

import gradlower


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@cache
def classifier(batch_size):
    keras.utils.set_random_seed(0)
    layers = [
        keras.Input((4,)),
        keras.layers.BatchNormalization(),
        keras.layers.Dropout(0.2),
        keras.layers.Dense(3, name="head"),
    ]
    model = keras.Sequential(layers)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return gradlower.compile(model, weights_io=True, batch_size=batch_size)


def assert_refused(content, signature, wrong, right, message="failed to prepare"):
    for device, untouched in zip(plain_devices(content), plain_devices(content), strict=True):
        for _ in range(2):
            for _ in range(2):
                with pytest.raises(RuntimeError, match=message):
                    device(signature, **right | wrong)
            assert_close(device("get_weights").values(), untouched("get_weights").values())
            assert_close(device(signature, **right).values(), untouched(signature, **right).values())


@pytest.mark.parametrize("shape", [(4, 2), (4, 5), (4, 10), (3, 4), (12,), (1, 4, 3)], ids=str)
def test_weights_of_another_shape(shape):
    weights = {name: x + 1 for name, x in plain_devices(classifier(8))[0]("get_weights").items()}
    assert_refused(classifier(8), "set_weights", {"head/kernel": ones(*shape)}, weights)


@pytest.mark.parametrize(
    ("batch_size", "x", "y"),
    [
        *((8, (5, 4), (5,)), (8, (8, 4), (1,)), (8, (8, 4), (8, 1)), (8, (4, 8), (8,)), (8, (8, 4), ())),
        *(
            (None, (8, 1), (8,)),
            (None, (8, 4), (1,)),
            (None, (1, 4), (8,)),
            (None, (4,), (1,)),
            (None, (0, 4), (0,)),
        ),
    ],
    ids=str,
)
def test_a_batch_of_another_shape(batch_size, x, y):
    wrong, right = ({"x": ones(*a), "y": ones(*b, dtype=np.int32)} for a, b in ((x, y), ((8, 4), (8,))))
    assert_refused(classifier(batch_size), "train", wrong, right)


@pytest.mark.parametrize("batch_size", [8, None])
def test_a_label_out_of_range(batch_size):
    right = {"x": ones(8, 4), "y": ones(8, dtype=np.int32)}
    assert_refused(classifier(batch_size), "train", {"y": right["y"] + 2}, right, "GATHER")


def test_a_file_that_is_compiled_again_keeps_its_checks():
    content, right = gradlower.compile(classifier(None)), {"x": ones(8, 4), "y": ones(8, 1, dtype=np.int32)}
    assert_refused(content, "train", {"y": ones(1, dtype=np.int32)}, right)


@pytest.mark.parametrize(
    ("declared", "accepted"),
    [
        ([], [()]),
        ([1], [(1,)]),
        ([None], [(0,), (1,), (4,)]),
        ([None, 4], [(0, 4), (2, 4)]),
        ([2, None, None], [(2, 4, 1), (2, 1, 3)]),
    ],
    ids=str,
)
def test_only_unknown_sizes_are_free(declared, accepted):
    content = gradlower.compile({"f": tf.function(tf.tanh).get_concrete_function(tf.TensorSpec(declared))})
    for device in plain_devices(content):
        for shape in [(), (0,), (1,), (4,), (0, 4), (2, 4), (4, 2), (1, 1), (2, 4, 1), (2, 1, 3), (1, 2, 4)]:
            if shape in accepted:
                assert_close(device("f", x=ones(*shape)).values(), [np.tanh(ones(*shape))])
            else:
                with pytest.raises(RuntimeError, match="failed to prepare"):
                    device("f", x=ones(*shape))
