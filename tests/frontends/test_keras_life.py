"""evaluate, sample weights, a model's own steps and load_weights, against Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from keras_steps import RANDOM, X, Y
from runtimes import assert_close

import gradlower

CLASSES, WEIGHTS = np.int32([0, 1, 2, 0, 1, 1]), np.float32([1, 2, 0, 0.5, 1, 3])
pytestmark = pytest.mark.filterwarnings("ignore:(the model|Gradients do not exist)")


@pytest.fixture
def compiled(tmp_path):
    def run(model, **options):
        output = tmp_path / ("m.c" if options.get("target") == "c" else "m.tflite")
        gradlower.compile(model, output, **options)
        return gradlower.Runner(output)

    keras.utils.set_random_seed(0)
    return run


def assert_like_step(got, model, method, *data):
    """Keras's own step runs eagerly, which is quicker than tracing it."""
    model.reset_metrics()
    logs = getattr(model, method)(
        keras.utils.pack_x_y_sample_weight(*tf.nest.map_structure(tf.constant, data))
    )
    assert got.keys() <= logs.keys() and (method == "train_step" or got.keys() == logs.keys())
    assert_close(got.values(), [np.asarray(logs[name]) for name in got])


def values(model):
    return [x.numpy() for x in (*model.variables, *model.optimizer.variables)]


def classifier(optimizer="adam"):
    base = layers.Dense(
        5, name="base", trainable=False, kernel_initializer=keras.initializers.Orthogonal(seed=1)
    )
    norm, head = layers.BatchNormalization(name="norm"), layers.Dense(3, "softmax", name="head")
    model = keras.Sequential([keras.Input((4,)), base, norm, head])
    top_2 = keras.metrics.SparseTopKCategoricalAccuracy(2)
    model.compile(
        optimizer, "sparse_categorical_crossentropy", metrics=[top_2], weighted_metrics=["accuracy"]
    )
    return model


@pytest.mark.parametrize("target", ["micro", "c"])
def test_a_model_trains_and_evaluates_with_weights_and_comes_home(target, compiled):
    if target == "micro":
        pytest.importorskip("tflite_micro")
    flags = dict.fromkeys(["evaluate", "sample_weights", "weights_io", "parameters_io"], True)
    device = compiled(model := classifier(), target=target, batch_size={"train": 6, "infer": 1}, **flags)
    batch = {"x": X, "y": CLASSES, "sample_weight": WEIGHTS}
    assert_like_step(device.call("train", **batch), model, "train_step", *batch.values())
    weights = device.get_weights()
    with pytest.raises(gradlower.InputError, match=r"run-time check|out of range"):
        device.call("train", **batch | {"y": CLASSES + 1})
    for _ in range(2):
        assert_like_step(device.call("evaluate", **batch), model, "test_step", *batch.values())
    np.testing.assert_equal(device.get_weights(), weights)

    gradlower.load_weights(home := classifier(), weights)
    assert_close(values(home), values(model))
    parameters = device.call("get_parameters")
    assert {name.partition("/")[0] for name in parameters} == {"norm", "head"} and len(parameters) == 6
    gradlower.load_weights(home := classifier(), parameters)
    assert_close([home(X[:1])], [device.call("infer", x=X[:1])["output"]])


def test_bad_weights_change_nothing():
    model = keras.Sequential([keras.Input((4,)), layers.Dense(2, name="head")])
    model.compile("sgd", "mse")
    good = {"head/kernel": np.ones((4, 2)), "head/bias": np.ones(2)}
    state = {"optimizer/iteration": 3, "optimizer/learning_rate": 0.5}
    before = values(model)
    for weights, message in [
        ({"head/kernel": good["head/kernel"]}, "lack 'head/bias'"),
        (good | {"optimizer/iteration": 3}, "lack 'optimizer/learning_rate'"),
        (good | {"head/bais": 1}, "no variable 'head/bais'"),
        (good | state | {"head/bias": np.ones(3)}, r"shape \[3\], and \[2\]"),
        (good | state | {"optimizer/iteration": 0.5}, "cannot hold"),
        ([1], "arrays by name"),
    ]:
        with pytest.raises(gradlower.InputError, match=message):
            gradlower.load_weights(model, weights)
        np.testing.assert_equal(values(model), before)
    model.trainable = False
    with pytest.raises(gradlower.InputError, match="hold nothing"):
        gradlower.load_weights(model, {})


def test_an_output_has_a_label_only_where_a_loss_or_a_metric_needs_it(compiled):
    x = keras.Input((4,))
    model = keras.Model(x, [layers.Dense(2, name="a")(x), layers.Dense(3, name="b")(x)])
    model.compile("sgd", ["mse", None], metrics={"b": ["sparse_categorical_accuracy"]})
    device = compiled(model, evaluate=True, parameters_io=True, example=(X, Y))
    assert_like_step(device.call("evaluate", x=X, y_a=Y, y_b=CLASSES), model, "test_step", X, [Y, CLASSES])
    device.call("train", x=X, y_a=Y)
    gradlower.load_weights(model, parameters := device.call("get_parameters"))
    assert list(parameters) == ["a/bias", "a/kernel"]
    assert_close([model(X)[0]], [device.call("infer", x=X)["output_a"]])


def test_a_row_weighs_all_its_steps_and_evaluate_keeps_the_state(compiled):
    rnn = layers.SimpleRNN(2, return_sequences=True, stateful=True)
    noise = layers.Lambda(lambda x: x + 1e-6 * tf.random.uniform(tf.shape(x)))
    model = keras.Sequential([keras.Input((2, 1), 2), noise, rnn])
    model.compile("sgd", "mse")
    device = compiled(model, signature="evaluate", sample_weights=True, weights_io=True)
    x, y = RANDOM.random((2, 2, 1), np.float32), RANDOM.random((2, 2, 2), np.float32)
    before, logs = device.get_weights(), device.call("evaluate", x=x, y=y, sample_weight=WEIGHTS[:2])
    np.testing.assert_equal(device.get_weights(), before)
    assert_like_step(logs, model, "test_step", x, y, WEIGHTS[:2, None])


class Gan(keras.Model):
    """Has two optimisers, a metric of its own and no call."""

    def __init__(self):
        super().__init__()
        self.generator = keras.Sequential([keras.Input((3,)), layers.Dense(4, name="out")], name="g")
        self.critic = keras.Sequential([keras.Input((4,)), layers.Dense(1, name="out")], name="d")
        self.seeds, self.tracker = keras.random.SeedGenerator(1), keras.metrics.Mean(name="mean_loss")
        self.compile()
        self.g_optimizer, self.d_optimizer = keras.optimizers.SGD(0.1, 0.9), keras.optimizers.SGD(0.2, 0.5)

    def train_step(self, real):
        noise = keras.random.uniform((ops.shape(real)[0], 3), seed=self.seeds)
        for part, optimizer, sign in (
            (self.critic, self.d_optimizer, 1),
            (self.generator, self.g_optimizer, -1),
        ):
            self.critic.trainable = part is self.critic
            with tf.GradientTape() as tape:
                loss = sign * ops.mean(ops.tanh(self.critic(self.generator(noise))) - self.critic(real))
            optimizer.apply(tape.gradient(loss, part.trainable_weights), part.trainable_weights)
            self.tracker.update_state(loss)
        return {"mean_loss": self.tracker.result()}


def test_a_gan_compiles_as_it_is(compiled):
    with pytest.warns(UserWarning, match=r"train has x as float32\[\?, 4\]"):
        device = compiled(model := Gan(), weights_io=True)
    assert not model.d_optimizer.built and model.critic.trainable
    assert "optimizer/d_optimizer/d/out/kernel/momentum" in device.get_weights()
    for _ in range(2):
        assert_like_step(device.call("train", x=X), model, "train_step", X)
    assert_close([device.call("infer_generator", x=X[:, :3])["output"]], [model.generator(X[:, :3])])
    gradlower.load_weights(home := Gan(), device.get_weights())
    for _ in range(2):
        assert_like_step(device.call("train", x=X), home, "train_step", X)


class Distiller(keras.Model):
    def __init__(self):
        super().__init__()
        self.teacher, self.student = (
            keras.Sequential([keras.Input((4,)), layers.Dense(3, name="out")], name=name) for name in "ts"
        )

    def call(self, x):
        return self.student(x)

    @tf.function
    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(x, y, self.student(x)) + ops.mean(
                (self.student(x) - self.teacher(x)) ** 2
            )
        weights = self.student.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return self.compute_metrics(x, y, self.student(x)) | {"loss": loss}


def test_a_distiller_takes_labels_and_trains_only_its_student(compiled):
    model = Distiller()
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    device = compiled(model, evaluate=True, parameters_io=True)
    assert_like_step(device.call("train", x=X, y=CLASSES), model, "train_step", X, CLASSES)
    assert_like_step(device.call("evaluate", x=X, y=CLASSES), model, "test_step", X, CLASSES)
    assert list(device.call("get_parameters")) == ["s/out/bias", "s/out/kernel"]


def test_a_step_that_learns_from_a_metric_gets_a_warning(compiled):
    class Baseline(keras.Sequential):
        def train_step(self, x):
            self.mean.update_state(x)
            self.weights[1].assign_add(self.mean.result() * ops.ones(2))

    model = Baseline([keras.Input((4,)), layers.Dense(2)])
    model.mean = keras.metrics.Mean()
    model.compile()
    with pytest.warns(UserWarning, match="learns from a metric"):
        compiled(model, example=(X,))


def test_weights_do_not_fall_on_the_steps_where_those_are_as_many_as_the_rows(compiled):
    model = keras.Sequential([keras.Input((6, 2)), layers.Dense(2)])
    model.compile("sgd", lambda y, predicted: ops.mean((y - predicted) ** 2, -1))
    with pytest.raises(gradlower.InputError, match=r"does not take sample_weight as float32\[6\]"):
        compiled(model, batch_size=6, sample_weights=True)
