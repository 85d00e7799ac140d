"""SavedModel folders, tf.Modules and tf.functions as sources, and what --weights-io does to them."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from devices import plain_devices
from runtimes import assert_close, interpreters
from tensorflow.python.saved_model import loader_impl

import gradlower
from gradlower.cli import main
from gradlower.dialects.state import distinct
from gradlower.frontends.request import Request
from gradlower.frontends.tensorflow.sources import read_tensorflow

X = np.array([[1, 2], [3, -4], [0, 1]], np.float32)


class Regression(tf.Module):
    def __init__(self):
        self.w = tf.Variable([[0.5], [-0.25]], name="w")
        self.twin = tf.Variable(0.125, name="w")
        self.scale = tf.constant([2.0, 3.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 2])], autograph=False)
    def train(self, x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.relu(self.infer(x) + 3) ** 2)
        for variable, gradient in zip(self.variables, tape.gradient(loss, self.variables), strict=True):
            variable.assign_sub(0.001 * gradient)
        return {"loss": loss, "count": tf.shape(x)[0]}

    @tf.function(input_signature=[tf.TensorSpec([None, 2])], autograph=False)
    def infer(self, x):
        return (x * self.scale) @ self.w + self.twin


class Checkpointed(Regression):
    @tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
    def save(self, path):
        tf.raw_ops.Save(filename=path, tensor_names=["w"], data=[self.w])
        return {"path": path}

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
    def restore(self, path):
        self.w.assign(tf.raw_ops.Restore(file_pattern=path, tensor_name="w", dt=tf.float32))
        return {"path": path}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, folder = Checkpointed(), tmp_path_factory.mktemp("модель")
    keys = ("train", "infer", "save", "restore")
    tf.saved_model.save(model, str(folder), signatures={key: getattr(model, key) for key in keys})
    return folder


def assert_trains_like(content, model):
    expected = [model.train(X[:size]) for size in (3, 1, 2)]
    for device in plain_devices(content):
        for size, wanted in zip((3, 1, 2), expected, strict=True):
            results = device("train", x=X[:size])
            assert_close([results["loss"], results["count"]], [wanted["loss"], wanted["count"]])
        assert_close([device("infer", x=X)["output_0"]], [model.infer(X)])


def test_a_module_brings_its_current_values_and_the_same_bytes_every_time():
    model = Regression()
    model.train(X)
    content = gradlower.compile(model, weights_io=True)
    assert content == gradlower.compile(model, weights_io=True)
    assert gradlower.compile(Regression(), target="micro", batch_size=3) == gradlower.compile(
        Regression(), target="micro", batch_size=3
    )
    assert list(plain_devices(content)[0]("get_weights")) == ["w", "w_1"]
    assert_trains_like(content, model)


def test_weights_io_drops_the_signatures_that_use_files_and_says_so(saved, tmp_path, capsys):
    assert not main(["compile", str(saved), "-o", str(tmp_path / "out.tflite"), "--weights-io"])
    said = "".join(capsys.readouterr())
    assert "save" in said and "restore" in said
    content = (tmp_path / "out.tflite").read_bytes()
    assert set(interpreters(content)[0].get_signature_list()) == {
        "train",
        "infer",
        "get_weights",
        "set_weights",
    }
    assert_trains_like(content, Regression())


def test_without_the_flag_the_error_names_it(saved):
    with pytest.raises(gradlower.LoweringError, match=r"(?s)'save' uses 'Save'.*--weights-io"):
        gradlower.compile(saved)
    with pytest.raises(gradlower.LoweringError, match="signatures of their own"):
        gradlower.compile(saved, signature="save", weights_io=True)


def test_calls_in_tensorflow_build_on_each_other_and_leave_the_variables_alone():
    model, reference = Regression(), Regression()
    _, signatures = read_tensorflow(model, Request())
    values = {}
    for _ in range(2):
        assert_close(signatures.call("train", [X], values), tf.nest.flatten(reference.train(X)))
    assert_close([model.w.numpy()], [Regression().w.numpy()])


def test_a_suffix_never_takes_another_variables_name():
    assert distinct(["w", "w", "w_1", "w"]) == ["w", "w_2", "w_1", "w_3"]


def reading(captured, read=tf.identity):
    return tf.function(lambda: read(captured), autograph=False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (tf.Module, "nothing to compile"),
        (lambda: tf.function(lambda x: x), "no input_signature"),
        (lambda: reading(0, lambda zero: 1 / zero), "(?s)cannot load or trace.*ZeroDivisionError"),
        (lambda: reading(tf.Variable("text", name="label")), "'label' holds string"),
        (lambda: reading(tf.Variable([1.0], shape=[None], name="w")), "create it with a fixed one"),
        (
            lambda: reading(
                tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0), lambda t: t.size()
            ),
            "such as a lookup table",
        ),
        (lambda: tf.function(tf.identity).get_concrete_function(tf.Variable(1.0)), "must take plain tensors"),
    ],
)
def test_objects_that_cannot_be_compiled(make, message):
    with pytest.raises(gradlower.InputError, match=message):
        gradlower.compile(make())


def test_paths_that_cannot_be_compiled(tmp_path):
    def refuses(path, message):
        with pytest.raises(gradlower.InputError, match=message):
            gradlower.compile(path)

    refuses(tmp_path, "no saved_model.pb")
    refuses(tmp_path / "model.keras", "cannot read")
    (tmp_path / "model.keras").write_text("no archive")
    refuses(tmp_path / "model.keras", "not a .keras file")
    (tmp_path / "saved_model.pb").write_text("no protobuf")
    refuses(tmp_path, "cannot load or trace")


def test_without_tensorflow_the_error_says_what_to_install(saved, tmp_path):
    script = "import sys; sys.modules['tensorflow'] = None; from gradlower.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "compile", saved, "-o", tmp_path / "out.tflite"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 1
    assert "pip install 'gradlower[tensorflow]'" in finished.stderr


def test_a_slot_that_only_a_fused_op_uses():
    weight, slot = tf.Variable(X, name="weight"), tf.Variable(0 * X, name="slot")

    @tf.function(input_signature=[tf.TensorSpec(X.shape)], autograph=False)
    def train(x):
        tf.raw_ops.ResourceApplyKerasMomentum(
            var=weight.handle, accum=slot.handle, lr=0.1, grad=x * weight, momentum=0.9
        )
        return {"weight": weight.read_value()}

    device = plain_devices(gradlower.compile(train, weights_io=True))[0]
    for _ in range(2):
        assert_close(device("train", x=X).values(), train(X).values())
    assert_close([device("get_weights")["slot"]], [slot.numpy()])


def test_verify_compares_with_tensorflow(saved, tmp_path, capsys):
    command = ["compile", str(saved), "-o", str(tmp_path / "out.tflite"), "--weights-io", "--verify"]
    assert main(command) == 0
    assert "verified: the largest difference from TensorFlow" in capsys.readouterr().err
    (tmp_path / "wrong.rules").write_text("rule wrong:\n    tf.ReluGrad(dy, x) => -dy\n")
    assert main([*command, "--patterns", str(tmp_path / "wrong.rules")]) == 1
    assert "--verify allows" in capsys.readouterr().err


@pytest.mark.parametrize("legacy", ["keras", "v1"])
def test_a_saved_model_whose_optimizer_has_slots(legacy, tmp_path):
    from tensorflow.python.keras.optimizer_v2.adam import Adam

    model = tf.Module()
    model.weights = [tf.Variable(X, name="w"), tf.Variable([1.0, 2.0], name="b")]
    model.optimizer = Adam(0.1) if legacy == "keras" else tf.compat.v1.train.MomentumOptimizer(0.1, 0.9)

    @tf.function(input_signature=[tf.TensorSpec(X.shape)], autograph=False)
    def train(x):
        w, b = model.weights
        model.optimizer.apply_gradients([(x * w, w), (x[0] * b, b)])
        return {"sum": w + b}

    train(X)
    tf.saved_model.save(model, str(tmp_path / "saved"), signatures={"train": train})
    saved = loader_impl.parse_saved_model(str(tmp_path / "saved"))
    for node in saved.meta_graphs[0].object_graph_def.nodes:
        if node.user_object.identifier == "tf_deprecated_optimizer":
            node.user_object.identifier = "optimizer"  # As Keras 2 calls it.
    (tmp_path / "saved/saved_model.pb").write_bytes(saved.SerializeToString())
    output = tmp_path / "out.tflite"
    assert main(["compile", str(tmp_path / "saved"), "-o", str(output), "--weights-io", "--verify"]) == 0
    device = plain_devices(output.read_bytes())[0]
    assert {"w", "Adam/w/m" if legacy == "keras" else "w/Momentum"} < set(device("get_weights"))
    for _ in range(2):
        assert_close(device("train", x=X).values(), train(X).values())
