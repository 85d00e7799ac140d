"""Keras files, the settings of `compile`, and errors that name a layer."""

import json

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from devices import plain_devices
from keras import layers, optimizers
from keras.src.saving import serialization_lib
from keras_steps import X, Y, keras_step, small
from runtimes import assert_close, interpreters

import gradlower
from gradlower.backends.tflite.micro import TARGET
from gradlower.backends.tflite.modes import modes_of
from gradlower.cli import main
from gradlower.frontends.loading import load_requested, load_source
from gradlower.frontends.request import Request
from gradlower.passes.batch_size import BatchSizes
from gradlower.passes.compilation import Options


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("written", "name"), [("m.h5", "M.H5"), ("m.h5", "old.keras"), ("m.keras", "M.KERAS")]
)
def test_a_file_of_either_format_goes_on_training(written, name, tmp_path):
    keras_step(model := small("adam"), X, Y)
    model.save(tmp_path / written)
    device = plain_devices(gradlower.compile((tmp_path / written).rename(tmp_path / name)))[0]
    assert_close(
        [device("train", x=X, y=Y)["loss"] for _ in range(3)], [keras_step(model, X, Y) for _ in range(3)]
    )


def test_the_optimizer_state_of_keras_2_is_dropped_aloud(tmp_path):
    keras_step(model := small("adam"), X, Y)
    model.save(tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5", "a") as file:
        file.attrs["keras_version"] = "2.15.0"
    with pytest.warns(UserWarning, match="starts afresh"):
        content = gradlower.compile(tmp_path / "m.h5", weights_io=True)
    assert plain_devices(content)[0]("get_weights")["optimizer/iteration"] == 0


def test_the_spellings_of_keras_2(tmp_path):
    def saved(**settings):
        model.save(tmp_path / "m.h5")
        with h5py.File(tmp_path / "m.h5", "a") as file:
            config = json.loads(file.attrs["model_config"])
            _, convolution, rnn = (layer["config"] for layer in config["config"]["layers"])
            convolution.update(groups=1, kernel_regularizer=None)
            rnn.update(settings)
            file.attrs.update(keras_version="2.15.0", model_config=json.dumps(config))
        return tmp_path / "m.h5"

    model = keras.Sequential([keras.Input((4, 1)), layers.DepthwiseConv1D(2), layers.SimpleRNN(2)])
    content = gradlower.compile(saved(time_major=False, activation="hard_sigmoid"), signature="infer")
    with pytest.raises(gradlower.InputError, match=r"(?s)load it with tf_keras.*time_major"):
        gradlower.compile(saved(time_major=True))
    with pytest.raises(gradlower.InputError, match="several axes"):
        gradlower.compile(saved(axis=[1, 2]))
    model.layers[1].cell.activation = lambda x: tf.clip_by_value(x / 5 + 0.5, 0, 1)
    assert_close(plain_devices(content)[0]("infer", x=X[..., None])["output"], model(X[..., None]).numpy())


def test_safe_mode_holds_for_hdf5_even_where_the_process_turned_it_off(tmp_path):
    small("sgd", "mse", layers.Lambda(lambda x: x)).save(tmp_path / "layer.h5")
    small().save(tmp_path / "loss.h5")
    with h5py.File(tmp_path / "loss.h5", "a") as file, pytest.warns(UserWarning, match="lambda"):
        loss = keras.saving.serialize_keras_object(lambda y, p: y - p)
        file.attrs["training_config"] = json.dumps(json.loads(file.attrs["training_config"]) | {"loss": loss})
    for name in ("layer.h5", "loss.h5"):
        with serialization_lib.SafeModeScope(False), pytest.raises(gradlower.InputError, match="safe_mode"):
            gradlower.compile(tmp_path / name)


def test_infer_needs_no_optimizer_or_loss(tmp_path):
    model = small("sgd", lambda y, p: y - p)
    with pytest.warns(UserWarning, match="lambda"):
        model.save(tmp_path / "m.keras")
    for source in (tmp_path / "m.keras", keras.Sequential([keras.Input((4,)), *model.layers])):
        device = plain_devices(gradlower.compile(source, signature="infer"))[0]
        assert_close([device("infer", x=X)["output"]], [model(X)])


def averaging():
    return optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5)


@pytest.mark.parametrize("wrapper", [lambda x: x, optimizers.LossScaleOptimizer])
def test_finalize_ends_training_as_fit_does(wrapper):
    model = small(wrapper(averaging()))
    with pytest.warns(UserWarning, match="use_ema.*'finalize'"):
        content = gradlower.compile(model)
    untrained = model(X)
    model.fit(X, Y, epochs=3, shuffle=False, verbose=0)
    for device in plain_devices(content):
        device("finalize")
        assert_close([device("infer", x=X)["output"]], [untrained])
        for _ in range(3):
            device("train", x=X, y=Y)
        device("finalize")
        assert_close([device("infer", x=X)["output"]], [model(X)])


def test_finalize_is_the_last_mode_on_micro():
    micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    model = small(optimizers.Adam(0.1, use_ema=True, ema_momentum=0.5, gradient_accumulation_steps=2))
    module = load_requested(model, Request(batch_sizes=BatchSizes(6))).module
    compiled = TARGET.compile(module, None, Options(target=TARGET, weights_io=True))
    assert [mode.key for mode in modes_of(compiled.entries[0])] == [
        "infer",
        "train",
        "get_weights",
        "set_weights",
        "finalize",
    ]
    device = micro.Interpreter.from_bytes(bytes(TARGET.write(compiled)), arena_size=1 << 20)
    for mode in (1, 1, 1, 1, 1, 4, 0):
        for index, array in enumerate([np.int32([mode]), X, Y]):
            device.set_input(array, index)
        device.invoke()
    model.fit(X, Y, epochs=5, shuffle=False, verbose=0)
    assert_close([device.get_output(0)], [model(X)])


def test_dropped_settings_are_announced(tmp_path, capsys):
    model = small()
    model.compile(
        averaging(), "mse", metrics=["mae"], weighted_metrics=["mae"], steps_per_execution=2, run_eagerly=True
    )
    model.save(tmp_path / "m.keras")
    with pytest.warns(UserWarning) as caught:
        gradlower.compile(model)
    assert {warning.filename for warning in caught} == {__file__}
    assert main(["compile", str(tmp_path / "m.keras"), "-o", str(tmp_path / "m.tflite"), "--verify"]) == 0
    for said in (capsys.readouterr().err, " ".join(str(warning.message) for warning in caught)):
        assert all(
            x in said
            for x in ("metrics and weighted_metrics", "steps_per_execution", "run_eagerly", "use_ema")
        )


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_plain_model_has_no_notice_and_no_finalize():
    assert set(interpreters(gradlower.compile(small()))[0].get_signature_list()) == {"train", "infer"}


def test_an_error_names_the_layer():
    block = keras.Sequential([layers.Activation(tf.math.special.bessel_j0, name="odd")], name="block")
    with pytest.raises(gradlower.LoweringError, match=r"'tf.BesselJ0'.*(\n.*){3}the layer 'block/odd'"):
        gradlower.compile(small("sgd", "mse", layers.Dense(3), block))


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_untrained_hdf5_file_loses_nothing(tmp_path):
    small("adam").save(tmp_path / "m.h5")
    assert load_source(tmp_path / "m.h5").notices == []
