"""What a Keras model's inputs and labels are taken to be, and calls whose labels do not fit."""

import keras
import numpy as np
import pytest
from devices import plain_devices
from keras import layers, losses, ops
from keras_steps import RANDOM, Subclass, X, Y, keras_step, small
from runtimes import assert_close, interpreters

import gradlower
from gradlower.cli import main

CLASSES = np.int32([0, 1, 1, 0, 1, 0])
pytestmark = pytest.mark.filterwarnings("ignore:the (loss does not say|model declares no input)")


def declared(content):
    details = interpreters(content)[0].get_signature_runner("train").get_input_details()
    return {name: (x["dtype"].__name__, *x["shape_signature"]) for name, x in details.items()}


def assert_steps_like(model, batches, **options):
    content = gradlower.compile(model, **options)
    expected = [keras_step(model, x, y) for x, y in batches]
    for device in plain_devices(content):
        assert_close([device("train", x=x, y=y)["loss"] for x, y in batches], expected)
    return declared(content)


def wrapped(y, logits):
    return 2 * losses.sparse_categorical_crossentropy(y, logits, from_logits=True)


def by_one_hot(y, logits):
    """Also traces with a label for each class, by broadcasting."""
    return -ops.sum(ops.one_hot(ops.cast(y, "int32"), 2) * ops.log_softmax(logits), -1)


@pytest.mark.parametrize(
    ("loss", "y"), [(wrapped, CLASSES), (by_one_hot, CLASSES), (lambda y, p: (y - p) ** 2, Y)]
)
def test_the_labels_of_a_custom_loss_are_guessed_aloud(loss, y):
    with pytest.warns(UserWarning, match=rf"y as {y.dtype}\[\?.*--example"):
        assert_steps_like(small("sgd", loss), [(X, y), (X[:2], y[:2])])


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_loss_of_keras_that_takes_classes_without_being_called_sparse():
    model = small("sgd", losses.CategoricalGeneralizedCrossEntropy())
    model.layers[-1].activation = ops.softmax
    assert assert_steps_like(model, [(X, CLASSES)] * 2)["y"] == ("int32", -1)


class OwnLoss(Subclass):
    def compute_loss(self, x, y, y_pred, sample_weight=None):
        return ops.mean(wrapped(ops.reshape(y, [-1]), y_pred))


def built(model, x, loss=None):
    model(x)
    model.compile("sgd", loss)
    return model


def test_an_override_of_compute_loss():
    assert assert_steps_like(built(OwnLoss(), X), [(X, CLASSES)] * 2)["y"] == ("int32", -1)


def test_labels_that_no_guess_fits_need_an_example():
    model = small("sgd", lambda y, p: y[:, 2] * ops.sum((y[:, :2] - p) ** 2, -1))
    y = np.abs(X[:, :3])
    with pytest.raises(gradlower.InputError, match=r"(?s)does not run on y as float32.*--example.*note"):
        gradlower.compile(model)
    assert assert_steps_like(model, [(X, y)] * 2, example=(X[:2], y[:2]))["y"] == ("float32", -1, 3)


class Tagger(keras.Model):
    def __init__(self):
        super().__init__()
        self.parts = [layers.Embedding(7, 3), layers.SimpleRNN(2, return_sequences=True)]

    def call(self, tokens):
        return self.parts[1](self.parts[0](tokens))


def tagged(steps):
    return RANDOM.integers(0, 7, (3, steps)), RANDOM.integers(0, 2, (3, steps))


def test_a_subclass_takes_tokens_of_its_first_length_unless_examples_differ():
    model = built(Tagger(), tagged(4)[0], losses.SparseCategoricalCrossentropy(from_logits=True))
    with pytest.warns(UserWarning, match=r"x as int32\[\?, 4\].*--example"):
        assert_steps_like(model, [tuple(map(np.int32, tagged(4)))])
    types = assert_steps_like(model, [tagged(12), tagged(2)], example=[tagged(3), tagged(5)])
    assert types == {"x": ("int64", -1, -1), "y": ("int64", -1, -1)}


@pytest.mark.parametrize("make", [Subclass, lambda: keras.Sequential([layers.Dense(2)])])
def test_an_example_builds_a_model_that_was_never_called(make):
    (model := make()).compile("sgd", "mse")
    assert assert_steps_like(model, [(X, Y)] * 2, example=(X[:2], Y[:2]))["x"] == ("float32", -1, 4)


def test_ctc_takes_labels_of_any_length():
    model = keras.Sequential([keras.Input((None, 3)), layers.Dense(5)])
    model.compile("sgd", losses.CTC())
    batches = [
        (RANDOM.random((rows, frames, 3), np.float32), RANDOM.integers(1, 5, (rows, length), np.int32))
        for rows, frames, length in [(2, 7, 3), (3, 9, 2)]
    ]
    with pytest.warns(UserWarning, match=r"y as int32\[\?, \?\]"):
        assert_steps_like(model, batches, signature="train")


def test_an_error_repeats_the_guess_before_it():
    model = small("sgd", lambda y, p: ops.sum(ops.eigh(p[:, None] * y[..., None])[0], -1))
    with pytest.raises(gradlower.LoweringError, match=r"note: .* train has y as .* example="):
        gradlower.compile(model)


def test_only_train_needs_inputs_of_equal_rows():
    query, items = (keras.Input((4,), name=name) for name in ("query", "items"))
    model = keras.Model([query, items], ops.matmul(layers.Dense(4)(query), ops.transpose(items)))
    for device in plain_devices(gradlower.compile(model, signature="infer")):
        assert_close(device("infer", x_query=X[:1], x_items=X)["output"], model([X[:1], X]).numpy())


def test_examples_on_the_command_line(tmp_path, capsys):
    small().save(tmp_path / "model.keras")
    np.savez(batch := tmp_path / "batch.npz", x=X.astype(np.uint8), y=Y.astype(np.float64))
    command = ["compile", str(tmp_path / "model.keras"), "--example", str(batch), "--verify", "-o"]
    assert main([*command, str(tmp_path / "out.tflite")]) == 0
    assert declared((tmp_path / "out.tflite").read_bytes()) == {
        "x": ("uint8", -1, 4),
        "y": ("float32", -1, 2),
    }
    assert main([*command, str(batch)]) == 1
    assert "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (X, "an example is a tuple"),
        ({"x": X, "labels": Y}, "has 'labels', and the model takes x, y"),
        ({"y": Y}, "has no 'x'"),
        (([X, X], Y), "must be 1 array, not 2"),
        ((X, np.array(["a"] * 6)), "rows of numbers"),
        ([(X, Y), (X, CLASSES)], "differ in the type"),
        ((X, X), "cannot load or trace"),
    ],
)
def test_bad_examples(example, message):
    with pytest.raises(gradlower.InputError, match=message):
        gradlower.compile(small(), example=example)


def test_only_keras_takes_an_example():
    with pytest.raises(gradlower.InputError, match="only a Keras model"):
        gradlower.compile("func.func @f() { return }", example=(X, Y))


def assert_refuses_and_keeps_its_state(model, good, wrong):
    content = gradlower.compile(model, weights_io=True)
    for device, fresh in zip(plain_devices(content), plain_devices(content), strict=True):
        for inputs in wrong:
            before = device("get_weights")
            with pytest.raises((RuntimeError, ValueError)):
                device("train", **good | inputs)
            np.testing.assert_equal(device("get_weights"), before)
            assert device("train", **good)["loss"] == fresh("train", **good)["loss"]


@pytest.mark.parametrize(
    ("loss", "y"), [("mse", Y), (lambda y, p: wrapped(ops.reshape(y, [-1]), p), CLASSES)]
)
def test_labels_must_have_the_rows_of_the_inputs(loss, y):
    model = small("nadam", loss, layers.BatchNormalization(), layers.Dropout(0.5))
    wrong = [{"y": y[:1]}, {"y": y[:5]}, {"x": X[:1]}, {"y": np.stack([y, y], -1)}]
    assert_refuses_and_keeps_its_state(model, {"x": X, "y": y}, wrong)


@pytest.mark.parametrize("rows", [None, 6])
def test_labels_must_have_the_length_of_the_output(rows):
    hidden = (
        layers.BatchNormalization(),
        layers.Dropout(0.5),
        layers.Cropping1D((1, 0)),
        layers.SimpleRNN(1, return_sequences=True),
    )
    model = keras.Sequential([keras.Input((None, 1), rows), *hidden])
    model.compile("sgd", "mse")
    x, y = X[..., None], X[:, :3, None]
    assert_refuses_and_keeps_its_state(model, {"x": x, "y": y}, [{"y": y[:, :1]}, {"y": x}, {"y": y[:1]}])


def test_every_input_and_label_is_counted():
    inputs = [keras.Input((4,), name=name) for name in "ab"]
    model = keras.Model(
        inputs, [layers.Dense(2, name=f"of_{x.name}")(layers.Dropout(0.5)(x)) for x in inputs]
    )
    model.compile("sgd", ["mse", "mse"])
    good = {"x_a": X, "x_b": X, "y_of_a": Y, "y_of_b": Y}
    wrong = [{"y_of_a": Y[:1]}, {"y_of_b": Y[:1]}, {"x_b": X[:1], "y_of_b": Y[:1]}]
    assert_refuses_and_keeps_its_state(model, good, wrong)


def test_labels_are_checked_when_the_batch_size_is_fixed_after_loading():
    module = gradlower.load(small())
    assert gradlower.compile(module, batch_size=6, target="micro")
    for device in plain_devices(gradlower.compile(module, batch_size=6)):
        with pytest.raises((RuntimeError, ValueError)):
            device("train", x=X, y=Y[:1])
