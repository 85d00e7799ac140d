"""Random Keras models, by each way in, against Keras's own training steps."""

import pytest
import tensorflow as tf
from devices import plain_devices
from oracle import flex_file
from random_models import random_model, step
from runtimes import assert_close

import gradlower
from gradlower.dialects.tensor import Tensor


def as_keras(model, batch, folder):
    return model


def as_saved_model(model, batch, folder):
    """As the LiteRT guide to training on a device has it."""
    specs = [tf.TensorSpec([model.input_shape[0], *x.shape[1:]], x.dtype) for x in batch]
    module = tf.Module()
    module.weights = [variable.value for variable in (*model.variables, *model.optimizer.variables)]
    train = tf.function(lambda x, y: {"loss": step(model, x, y)}, input_signature=specs, autograph=False)
    infer = tf.function(lambda x: {"output": model(x)}, input_signature=specs[:1], autograph=False)
    tf.saved_model.save(module, str(folder), {"train": train, "infer": infer})
    return folder


def as_flex_file(model, batch, folder):
    return flex_file(as_saved_model(model, batch, folder))


def check_model(seed, exports, folder):
    model, batches = random_model(seed)
    model.optimizer.build(model.trainable_weights)
    files = {export.__name__: gradlower.compile(export(model, batches[0], folder)) for export in exports}
    # Inference after each step shows what the step did to the weights and the moving averages.
    expected = [[step(model, tf.constant(x), tf.constant(y)), model(x)] for x, y in batches]
    for name, content in files.items():
        for device in plain_devices(content):
            for (x, y), wanted in zip(batches, expected, strict=True):
                assert_close(
                    [device("train", x=x, y=y)["loss"], device("infer", x=x)["output"]], wanted, name
                )


@pytest.mark.parametrize(("seed", "export"), [(0, as_keras), (1, as_saved_model), (3, as_flex_file)])
def test_random_model(seed, export, tmp_path):
    check_model(seed, [export], tmp_path)


def test_remembering_outcomes_changes_nothing(tmp_path, monkeypatch):
    model, batches = random_model(3)
    model.optimizer.build(model.trainable_weights)
    source = as_flex_file(model, batches[0], tmp_path)
    remembered = gradlower.compile(source)
    monkeypatch.setattr(Tensor, "canonical", property(lambda _: None))
    assert gradlower.compile(source) == remembered
