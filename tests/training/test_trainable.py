"""`trainable`, against Keras's own steps and against the source's own results."""

import json
import re

import keras
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from inference_files import Net, classifier, images, recurrent
from runtimes import interpreters, invoke
from tflite_files import op_names

import gradlower
from gradlower.backends.tflite.runner import litert
from gradlower.cli import main

SPARSE = "sparse_categorical_crossentropy"
LABELS = np.int32([0, 2, 1, 2])


def call(interpreter, key, **inputs):
    return interpreter.get_signature_runner(key)(**inputs)


def started(net, **keywords):
    return litert(gradlower.trainable(net.bytes(), **{"loss": SPARSE, **keywords}))


def row_by_row(net, x):
    return np.concatenate([invoke(litert(net.bytes()), [row[None]])[0] for row in x])


def two_layers(end=None):
    net = Net()
    y = net.dense(net.dense(net.start([-1, 5]), [-1, 4], "hidden", relu=True), [-1, 3], "head")
    if end:
        net.softmax(y, [-1, 3]) if end == "softmax" else net.op("LOGISTIC", [y], [net.tensor([-1, 3])])
    return net


@pytest.mark.parametrize(
    ("loss", "end", "flags", "optimizer"),
    [
        (SPARSE, "softmax", {}, lambda: keras.optimizers.Adam()),
        ("categorical_crossentropy", "softmax", {"optimizer": "adamw"}, lambda: keras.optimizers.AdamW()),
        ("binary_crossentropy", "sigmoid", {"optimizer": "sgd"}, lambda: keras.optimizers.SGD()),
        ("huber", None, {"optimizer": "sgd", "momentum": 0.9}, lambda: keras.optimizers.SGD(momentum=0.9)),
        ("mae", None, {"weight_decay": 5}, lambda: keras.optimizers.Adam(weight_decay=5)),
        ("mse", None, {"accumulate": 2}, lambda: keras.optimizers.Adam(gradient_accumulation_steps=2)),
    ],
)
def test_steps_are_those_of_keras(loss, end, flags, optimizer):
    content = gradlower.trainable(two_layers(end).bytes(), loss=loss, sample_weights=True, **flags)
    names = ["hidden/kernel", "hidden/bias", "head/kernel", "head/bias"]
    initial = call(litert(content), "get_weights")
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(4, "relu"), keras.layers.Dense(3, end)])
    model.set_weights([initial[name] for name in names])
    model.compile(optimizer(), loss, run_eagerly=True)
    random, devices = np.random.default_rng(0), interpreters(content)
    for _ in range(4):
        x, weight = random.normal(0, 2, (4, 5)).astype(np.float32), random.random(4, np.float32)
        y = LABELS if loss == SPARSE else np.eye(3, dtype=np.float32)[LABELS]
        model.reset_metrics()
        wanted = model.train_on_batch(x, y, weight)
        for device in devices:
            assert call(device, "train", x=x, y=y, sample_weight=weight)["loss"] == pytest.approx(
                wanted, 1e-5
            )
    for weights in (call(device, "get_weights") for device in devices):
        for name, wanted in zip(names, model.get_weights(), strict=True):
            np.testing.assert_allclose(weights[name] - initial[name], wanted - initial[name], 2e-3, 2e-7)


@pytest.mark.parametrize(("net", "x"), [(classifier(1), images(4)), (recurrent(), images(4)[:, :3, :2, 0])])
def test_a_file_of_one_row_follows_the_gradient_of_four(net, x):
    device = started(net, batch_size=4, optimizer="sgd", learning_rate=1, evaluate=True)
    np.testing.assert_allclose(call(device, "infer", x=x)["output"], row_by_row(net, x), atol=1e-6)
    before = call(device, "get_weights")
    call(device, "train", x=x, y=LABELS)
    after = call(device, "get_weights")
    for name in (name for name in before if not name.startswith("optimizer/")):
        gradient, losses = before[name] - after[name], []
        for sign in (1, -1):
            step = sign * 0.002 * gradient / np.linalg.norm(gradient)
            call(device, "set_weights", **before | {name: before[name] + step})
            losses.append(call(device, "evaluate", x=x, y=LABELS)["loss"])
        assert (losses[0] - losses[1]) / 0.004 == pytest.approx(np.linalg.norm(gradient), rel=0.03), name


def after_a_layer(name, operands, shape, options=None):
    """[1, 4, 3] through a dense layer, the op and another dense layer."""
    net = Net()
    y = net.dense(net.start([1, 4, 3]), [1, 4, 3], "first")
    y = net.op(name, operands(net, y), [net.tensor(shape, name="culprit")], options)
    size = int(np.prod(shape))
    net.dense(net.op("RESHAPE", [y, net.ints([1, size])], [net.tensor([1, size])]), [1, 3], "second")
    return net


@pytest.mark.parametrize(
    "net",
    [
        after_a_layer("TRANSPOSE", lambda net, y: [y, net.ints([1, 0, 2])], [4, 1, 3]),
        after_a_layer("MEAN", lambda net, y: [y, net.ints([0, 2])], [4], schema.ReducerOptionsT()),
        after_a_layer(
            "CONCATENATION",
            lambda net, y: [net.floats(1, 1, 3), y],
            [1, 5, 3],
            schema.ConcatenationOptionsT(1),
        ),
        after_a_layer("SLICE", lambda net, y: [y, net.ints([0, 1, 0]), net.ints([1, 2, 3])], [1, 2, 3]),
        after_a_layer("MUL", lambda net, y: [y, net.floats(2, 1, 1)], [2, 4, 3], schema.MulOptionsT()),
        after_a_layer("PACK", lambda net, y: [y, y], [2, 1, 4, 3], schema.PackOptionsT(2, 0)),
        after_a_layer("GATHER_ND", lambda net, y: [y, net.ints([[0, 3], [0, 1]])], [2, 3]),
    ],
)
def test_each_row_keeps_its_own_result(net):
    x = images(3)[:, :4, :3, 0]
    got = call(started(net, batch_size=3, layers="last:1"), "infer", x=x)["output"]
    np.testing.assert_allclose(got, row_by_row(net, x), atol=1e-6)


def test_an_op_along_the_batch_is_named():
    net = after_a_layer("SUM", lambda net, y: [y, net.ints([0])], [4, 3], schema.ReducerOptionsT())
    with pytest.raises(
        gradlower.LoweringError, match=r"op 1 \(culprit\).*'tfl.sum' works along the batch axis"
    ):
        started(net, batch_size=2)


@pytest.mark.parametrize(("name", "shown"), [("ROUND", "tf.Round"), ("Frobnicate", "tfl.custom")])
def test_an_op_with_no_gradient_is_named_with_the_layers_that_avoid_it(name, shown):
    net = after_a_layer(name, lambda net, y: [y], [1, 4, 3])
    with pytest.raises(
        gradlower.LoweringError, match=rf"(?s)culprit.*'{shown}' has no gradient.*--layers last:1"
    ):
        gradlower.trainable(net.bytes(), loss="mse")
    assert gradlower.trainable(net.bytes(), loss="mse", layers="last:1")


@pytest.mark.parametrize(
    ("flags", "trained"),
    [
        ({"layers": "last:1"}, {"head/kernel": (8, 3), "head/bias": (3,)}),
        ({"layers": "c*/bias,depthwise/kernel"}, {"conv/bias": (4,), "depthwise/kernel": (3, 3, 4, 1)}),
        (
            {"layers": "biases"},
            {"conv/bias": (4,), "depthwise/bias": (4,), "hidden/bias": (8,), "head/bias": (3,)},
        ),
        (
            {"layers": ["conv"], "lora": 2, "classes": 7},
            {"conv/lora_a": (18, 2), "conv/lora_b": (2, 4), "head/kernel": (8, 7), "head/bias": (7,)},
        ),
    ],
)
def test_only_the_chosen_weights_train(flags, trained):
    device = started(classifier(), parameters_io=True, **flags)
    before = call(device, "get_parameters")
    assert {name: x.shape for name, x in before.items()} == trained
    for _ in range(2):
        call(device, "train", x=images(4), y=LABELS)
    assert all((x != before[name]).any() for name, x in call(device, "get_parameters").items())


def test_a_shared_kernel_keeps_its_bias_and_merged_zeros_come_apart(tmp_path, capsys):
    net = Net()
    y, tied, zeros = net.start([-1, 3]), net.floats(3, 3), net.constant(np.zeros(3, np.float32))
    for kernel in (tied, tied, net.floats(3, 3)):
        y = net.op(
            "FULLY_CONNECTED", [y, kernel, zeros], [net.tensor([-1, 3])], schema.FullyConnectedOptionsT()
        )
    (path := tmp_path / "model.tflite").write_bytes(net.bytes())
    assert main(["inspect", str(path), "--json"]) == 0
    layers = json.loads(capsys.readouterr().out)["layers"]
    names = [[x["name"] for x in layer["weights"]] for layer in layers]
    assert names == [["dense/kernel", "dense/bias"], ["dense_1/kernel", "dense_1/bias"]]
    assert call(started(net, parameters_io=True), "get_parameters").keys() == {*names[0], *names[1]}


def test_a_bias_is_one_variable_in_all_steps_of_one_recurrent_layer():
    """As a converter leaves two new LSTMs: the bias is the product's own in the first step, then an ADD."""
    net = Net()
    y, bias = net.start([1, 3]), net.constant(np.float32([0, 1, 0]))
    for name in ("lstm", "lstm_1"):
        kernel, product = net.floats(3, 3, name=f"net/{name}/cell/MatMul"), schema.FullyConnectedOptionsT()
        y = net.op("FULLY_CONNECTED", [y, kernel, bias], [net.tensor([1, 3])], product)
        y = net.op("TANH", [y], [net.tensor([1, 3])])
        total = net.tensor([1, 3], name=f"net/{name}/cell_1/BiasAdd")
        y = net.op("ADD", [y, bias], [total], schema.AddOptionsT())
    names = call(started(net, layers="biases", parameters_io=True), "get_parameters").keys()
    assert names == {"lstm/cell/bias", "lstm_1/cell/bias"}


def test_a_separable_convolution_has_no_bias_between_its_halves():
    net = Net()
    x, kernel = net.start([1, 3, 3, 2]), net.floats(1, 3, 3, 2, name="net/sep/separable_conv2d/depthwise1")
    operands = [x, kernel, net.constant(np.zeros(2, np.float32))]
    options = schema.DepthwiseConv2DOptionsT(schema.Padding.VALID, 1, 1, 1)
    net.op("DEPTHWISE_CONV_2D", operands, [net.tensor([1, 1, 1, 2])], options)
    assert len(call(started(net, parameters_io=True), "get_parameters")) == 1


def test_evaluate_changes_no_mode_number_on_micro(tmp_path, capsys):
    (source := tmp_path / "model.tflite").write_bytes(two_layers().bytes())
    flags = "--loss mse --optimizer sgd --layers last:1 --target micro --batch-size 1 --evaluate"
    assert main(["trainable", str(source), "-o", str(tmp_path / "train.tflite"), *flags.split()]) == 0
    modes = re.findall(r"mode \d runs (\w+)", capsys.readouterr().err)
    assert modes == ["infer", "train", "get_weights", "set_weights", "evaluate"]


def test_int8_layers_stay_ahead_of_the_trained_ones_on_both_runtimes(tmp_path):
    pytest.importorskip("tflite_micro")
    net, x, losses = classifier(int8=True), images(4, int8=True), []
    for target in ("litert", "micro"):
        flags = {"loss": SPARSE, "layers": "last:2", "batch_size": 4, "learning_rate": 0.02, "target": target}
        content = gradlower.trainable(net.bytes(), tmp_path / "train.tflite", **flags)
        device = gradlower.Runner(tmp_path / "train.tflite")
        source = (row_by_row(net, x).astype(np.float32) + 128) / 256
        np.testing.assert_allclose(device.call("infer", x=x)["output"], source, atol=0.03)
        losses.append([device.call("train", x=x, y=LABELS)["loss"] for _ in range(10)])
        assert op_names(content).count("CONV_2D") == (1 if target == "micro" else 2)
    assert losses[0][-1] < losses[0][0] / 2
    np.testing.assert_allclose(*losses, atol=0.02)


def test_a_loss_and_an_optimiser_of_ones_own():
    rules = gradlower.load_rules(
        "fn loss_total(y, output) = output * y\n"
        "fn optimizer_signs(w, g, how, calls) = w - how.rate * tf.Sign(g), calls + 1"
    )
    device = started(two_layers(), loss="total", optimizer="signs", learning_rate=0.5, rules=rules)
    before = call(device, "get_weights")
    call(device, "train", x=np.ones((1, 5), np.float32), y=np.float32([[1, -1, 0]]))
    after = call(device, "get_weights")
    np.testing.assert_allclose(after["head/bias"] - before["head/bias"], [-0.5, 0.5, 0], atol=1e-7)
    assert after["optimizer/head/bias/calls"].tolist() == [1, 1, 1]


def test_several_outputs_need_a_head():
    net = Net()
    a, b = net.start([-1, 2]), net.start([-1, 2])
    net.graph.outputs = outputs = [net.dense(a, [-1, 3], "left"), net.dense(b, [-1, 1], "right")]
    net.sign("serve", {"a": a, "b": b}, dict(zip(["kind", "size"], outputs, strict=True)))
    with pytest.raises(gradlower.InputError, match=r"several outputs \(kind, size\).*--head"):
        started(net)
    signatures = started(net, loss="mse", head="size").get_signature_list()
    assert signatures["infer"] == {"inputs": ["x_a", "x_b"], "outputs": ["output_kind", "output_size"]}
    assert "left/kernel" not in signatures["get_weights"]["outputs"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"loss": "hubber"}, "did you mean 'huber'"),
        ({"momentum": 0.9}, "no use for --momentum"),
        ({"learning_rate": float("nan")}, "--learning-rate takes a finite number"),
        ({"layers": "last:9"}, "the model has 4 layers"),
        ({"layers": "hiden"}, "did you mean 'hidden'"),
        ({"lora": 0}, "--lora takes a whole number"),
        ({"lora": 2, "layers": "biases"}, "nothing to adapt"),
        ({"classes": 1}, "use binary_crossentropy"),
    ],
)
def test_a_wrong_flag_is_an_error(flags, message):
    with pytest.raises(gradlower.InputError, match=message):
        started(classifier(), **flags)


def test_wrong_labels_fail_and_change_nothing():
    device = started(classifier(int8=True), layers="last:1")
    before = call(device, "get_weights")
    for labels in ([0, 3], [1]):
        with pytest.raises(RuntimeError):
            call(device, "train", x=images(2, int8=True), y=np.int32(labels))
    np.testing.assert_equal(call(device, "get_weights"), before)


@pytest.mark.parametrize("target", ["litert", "micro", "c"])
def test_verify_runs_the_int8_layers_too(target, tmp_path, capsys):
    (source := tmp_path / "model.tflite").write_bytes(classifier(int8=True).bytes())
    output = tmp_path / ("net.c" if target == "c" else "train.tflite")
    flags = (
        f"--loss mse --layers last:1 --optimizer sgd --batch-size 2 --batch-size infer=1 --target {target}"
    )
    assert main(["trainable", str(source), "-o", str(output), "--verify", *flags.split()]) == 0
    assert "verified:" in capsys.readouterr().err
