"""Keras models as sources, against Keras's own training step."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from devices import plain_devices
from keras import layers, optimizers
from keras_steps import RANDOM, Subclass, X, Y, keras_step, small
from runtimes import assert_close, interpreters

import gradlower


def assert_trains_like(model, x=X, y=Y, inputs=None, steps=4):
    content = gradlower.compile(model, weights_io=True)
    losses = [keras_step(model, x, y) for _ in range(steps)]
    for device in plain_devices(content):
        assert_close([device("train", **inputs or {"x": x, "y": y})["loss"] for _ in range(steps)], losses)
        assert_close([device("get_weights")["head/kernel"]], [model.get_layer("head").kernel.numpy()])
    return device


class Halving(optimizers.schedules.LearningRateSchedule):
    """Has no config."""

    def __call__(self, step):
        return 0.1 * 0.5 ** tf.cast(step, tf.float32)


def sparing_the_bias():
    optimizer = optimizers.AdamW(0.05, weight_decay=0.5)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    return optimizer


schedules = optimizers.schedules
OPTIMIZERS = {
    "sgd": lambda: optimizers.SGD(Halving(), 0.9, nesterov=True, clipvalue=0.1),
    "adam": lambda: optimizers.Adam(
        schedules.CosineDecay(0.01, 3, warmup_target=0.1, warmup_steps=2), clipnorm=0.2
    ),
    "amsgrad": lambda: optimizers.Adam(
        schedules.PiecewiseConstantDecay([1, 2], [0.1, 0.05, 0.01]), amsgrad=True
    ),
    "adamw": sparing_the_bias,
    "adamax": lambda: optimizers.Adamax(schedules.ExponentialDecay(0.1, 2, 0.5, True), global_clipnorm=0.2),
    "nadam": lambda: optimizers.Nadam(schedules.PolynomialDecay(0.1, 2, cycle=True)),
    "rmsprop": lambda: optimizers.RMSprop(
        schedules.InverseTimeDecay(0.05, 1, 0.5), momentum=0.5, centered=True
    ),
    "adagrad": lambda: optimizers.Adagrad(schedules.CosineDecayRestarts(0.1, 2)),
    "adadelta": lambda: optimizers.Adadelta(1.0, use_ema=True, ema_overwrite_frequency=2),
    "adafactor": lambda: optimizers.Adafactor(0.1),
    "ftrl": lambda: optimizers.Ftrl(0.1, l1_regularization_strength=0.01),
    "lion": lambda: optimizers.Lion(0.05, gradient_accumulation_steps=2),
    "accumulating_adam": lambda: optimizers.Adam(0.05, gradient_accumulation_steps=2),
    "lamb": lambda: optimizers.Lamb(0.05),
    "muon": lambda: optimizers.Muon(0.05),
    "schedule_free": lambda: optimizers.ScheduleFreeAdamW(0.05),
    "loss_scale": lambda: optimizers.LossScaleOptimizer(optimizers.SGD(0.1), dynamic_growth_steps=2),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers(name):
    assert_trains_like(small(OPTIMIZERS[name]()))


def test_layers_with_state_and_losses_of_their_own():
    hidden = layers.Dense(5, use_bias=False, kernel_regularizer="l2", activity_regularizer="l1")
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model = small("sgd", loss, hidden, layers.BatchNormalization(), layers.Dropout(0.3))
    device = assert_trains_like(model, y=np.array([0, 1, 1, 0, 1, 0], np.int32))
    assert_close([device("infer", x=X[:1])["output"]], [model(X[:1])])


def test_no_gradient_flows_through_an_assignment():
    assert_trains_like(small(optimizers.SGD(0.1), "mse", layers.SpectralNormalization(layers.Dense(3))))


def test_a_stateful_layer_carries_its_state_to_the_next_step():
    hidden = layers.Reshape((2, 2)), layers.SimpleRNN(3, stateful=True, name="memory")
    device = assert_trains_like(small("sgd", "mse", *hidden, batch_size=6))
    assert_close([device("get_weights")["memory/rnn_state"]], [hidden[1].states[0].numpy()])


def test_flat_labels_do_not_broadcast_against_a_column():
    model = keras.Sequential([keras.Input((4,)), layers.Dense(1, "sigmoid", name="head")])
    model.compile("sgd", "binary_crossentropy")
    assert_trains_like(model, y=np.float32([0, 1, 1, 0, 1, 0]))


def test_input_names_are_any_text():
    first, second = keras.Input((4,), name="größe"), keras.Input((4,), name="b c")
    model = keras.Model([first, second], layers.Dense(2, name="head")(first - 2 * second))
    model.compile("sgd", "mse")
    assert_trains_like(model, [X, X[::-1]], inputs={"x_größe": X, "x_b c": X[::-1], "y": Y})


def test_an_embedding_with_repeated_tokens():
    model = keras.Sequential([keras.Input((3,), dtype="int32"), layers.Embedding(7, 2), layers.Flatten()])
    model.add(layers.Dense(2, name="head"))
    model.compile(optimizers.Adam(0.05), "mse")
    assert_trains_like(model, x=RANDOM.integers(0, 7, (6, 3), np.int32))


def test_several_inputs_and_outputs_go_by_their_names():
    left, right = keras.Input((4,), name="left"), keras.Input((2,), name="right")
    joined = layers.concatenate([left, right])
    outputs = [layers.Dense(2, name="head")(joined), layers.Dense(3, "softmax", name="kind")(joined)]
    model = keras.Model([left, right], outputs)
    model.compile("sgd", ["mse", "sparse_categorical_crossentropy"], loss_weights=[1, 0.5])
    kinds = np.array([0, 1, 2, 0, 1, 2], np.int32)
    inputs = {"x_left": X, "x_right": Y, "y_head": Y, "y_kind": kinds}
    device = assert_trains_like(model, [X, Y], [Y, kinds], inputs)
    assert set(device("infer", x_left=X, x_right=Y)) == {"output_head", "output_kind"}
    assert not [name for name in device("get_weights") if name.endswith(("total", "count"))]


def test_a_subclass_takes_any_batch_size():
    model = Subclass()
    model(X[:1])
    model.compile("sgd", "mse")
    assert_trains_like(model)


def test_the_callers_model_is_not_changed():
    model = small("adam", "mse", layers.Dense(3, activity_regularizer="l1"))
    before = [variable.numpy() for variable in (*model.variables, *model.optimizer.variables)]
    gradlower.compile(model)
    assert not model.optimizer.built and not model.losses
    assert_close([variable.numpy() for variable in (*model.variables, *model.optimizer.variables)], before)


def test_a_file_gives_the_same_names_and_the_optimizers_progress(tmp_path):
    model = small("adam")
    keras_step(model, X, Y)
    model.save(tmp_path / "model.keras")
    weights = [
        plain_devices(gradlower.compile(source, weights_io=True))[0]("get_weights")
        for source in (model, tmp_path / "model.keras")
    ]
    slots = [f"optimizer/head/{w}/{slot}" for w in ("bias", "kernel") for slot in ("momentum", "velocity")]
    names = ["head/bias", "head/kernel", *slots, "optimizer/iteration", "optimizer/learning_rate"]
    assert list(weights[0]) == list(weights[1]) == names
    assert_close(weights[0].values(), weights[1].values())
    assert weights[1]["optimizer/iteration"] == 1


def test_a_file_is_loaded_in_safe_mode(tmp_path):
    small("sgd", "mse", layers.Lambda(lambda x: x)).save(tmp_path / "model.keras")
    with pytest.raises(gradlower.InputError, match=r"safe.mode"):
        gradlower.compile(tmp_path / "model.keras")


@pytest.mark.parametrize(("fixed", "asked", "size"), [(None, None, -1), (None, 5, 5), (3, None, 3)])
def test_batch_size(fixed, asked, size):
    content = gradlower.compile(small(batch_size=fixed), batch_size=asked)
    details = interpreters(content)[0].get_signature_runner("train").get_input_details()
    assert [list(details[name]["shape_signature"]) for name in "xy"] == [[size, 4], [size, 2]]


def test_refusals():
    def refuses(model, message, **options):
        with pytest.raises(gradlower.InputError, match=message):
            gradlower.compile(model, **options)

    refuses(model := Subclass(), "no weights yet")
    model(X)
    refuses(model, "no optimiser")
    model.compile("sgd", "mse")
    model.trainable = False
    refuses(model, "no trainable weights")
    refuses(small(batch_size=3), "fixes its batch size at 3", batch_size=4)


def test_keras_errors_come_without_terminal_codes():
    with pytest.raises(gradlower.InputError, match=r"\n'tête' is not a valid scope name"):
        gradlower.compile(small("sgd", "mse", layers.Dense(2, name="tête")))
