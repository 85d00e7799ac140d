"""`freeze`: a training file's `infer` with constants, and a source with new weights in its own form."""

import io
import zipfile
from collections import Counter

import keras
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from inference_files import classifier, images
from runtimes import interpreters, invoke
from tflite_files import op_names, unpacked

import gradlower
from gradlower.backends.tflite.runner import litert
from gradlower.cli import main

LABELS = np.int32([0, 2, 1, 2])


def trained(tmp_path, source, x, steps=5, **flags):
    """The training file, its weights after some steps, and what it then infers."""
    flags = {"loss": "sparse_categorical_crossentropy", "learning_rate": 0.03, **flags}
    gradlower.trainable(source, path := tmp_path / "train.tflite", **flags)
    device = gradlower.Runner(path)
    for _ in range(steps):
        device.call("train", x=x, y=LABELS)
    return path, device.get_weights(), device.call("infer", x=x)["output"]


def labelled(net):
    net.table.metadata.append(schema.MetadataT("TFLITE_METADATA", net.buffer(b"about")))
    whole = io.BytesIO(net.bytes())
    with zipfile.ZipFile(whole, "a") as archive:
        archive.writestr("labels.txt", "a\r\nb\r\nc\r\n")
    return whole.getvalue()


def test_batch_norm_folds_into_convolutions_that_were_products_of_patches():
    keras.utils.set_random_seed(0)
    blocks = [(8, 3, 1, "same"), (8, 3, 1, "same"), (4, 3, 2, "same"), (4, 2, 1, "valid"), (4, 1, 1, "same")]
    y = x = keras.Input((8, 8, 1))
    for filters, size, stride, padding in blocks:
        y = keras.layers.Conv2D(filters, size, stride, padding)(y)
        y = keras.layers.ReLU()(keras.layers.BatchNormalization()(y))
    model = keras.Model(x, keras.layers.Dense(2)(keras.layers.Flatten()(y)))
    content = gradlower.compile(model, signature="infer", weights_io=True)
    assert "CONV_2D" not in op_names(content)
    random, device = np.random.default_rng(0), litert(content)
    weights = {
        k: x + random.uniform(0, 0.3, x.shape).astype(x.dtype)
        for k, x in device.get_signature_runner("get_weights")().items()
    }
    gradlower.load_weights(model, weights)
    frozen, batch = gradlower.freeze(content, weights=weights), random.random((3, 8, 8, 1), np.float32)
    counts = Counter(op_names(frozen))
    assert (counts["CONV_2D"], counts["FULLY_CONNECTED"]) == (5, 1)
    assert counts.keys().isdisjoint(["MUL", "ADD", "PAD", "SLICE", "RELU", "VAR_HANDLE", "CALL_ONCE"])
    for interpreter in interpreters(frozen):
        assert list(interpreter.get_signature_list()) == ["infer"]
        np.testing.assert_allclose(invoke(interpreter, [batch])[0], model(batch), rtol=1e-4)


def test_adapters_merge_in_both_forms(tmp_path):
    source, x = classifier().bytes(), images(4)
    path, weights, wanted = trained(tmp_path, source, x, lora=2)
    assert abs(wanted - invoke(litert(source), [x])[0]).max() > 0.1
    alone, written_back = (gradlower.freeze(model, weights=weights) for model in (path, source))
    assert op_names(written_back) == op_names(source)
    assert [name for name in op_names(alone) if "CONV" in name or name in ("FULLY_CONNECTED", "ADD")] == [
        *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "FULLY_CONNECTED")
    ]
    for content in (alone, written_back):
        np.testing.assert_allclose(invoke(litert(content), [x])[0], wanted, atol=1e-5)


def test_a_file_for_micro_freezes_too(tmp_path):
    pytest.importorskip("tflite_micro")
    source, x = classifier(int8=True).bytes(), images(4, int8=True)
    path, weights, wanted = trained(tmp_path, source, x, layers="last:2", target="micro", batch_size=4)
    gradlower.freeze(path, tmp_path / "shipped.tflite", weights=weights)
    np.testing.assert_allclose(
        gradlower.Runner(tmp_path / "shipped.tflite").call("infer", x=x)["output"], wanted, atol=1e-5
    )


def test_int8_is_quantised_again_over_the_ranges_that_training_saw(tmp_path):
    source, x = labelled(classifier(int8=True)), images(4, int8=True)
    _, weights, wanted = trained(tmp_path, source, x, steps=30, loss="sparse_categorical_crossentropy")
    shipped = gradlower.freeze(source, weights=weights)
    before, after = (unpacked(content).subgraphs[0].tensors for content in (source, shipped))
    assert Counter(x.type for x in after) == Counter(x.type for x in before)
    assert {x.name for x in after} == {x.name for x in before}
    assert litert(shipped).get_signature_list() == litert(source).get_signature_list()
    assert [x.name for x in unpacked(shipped).metadata] == [b"TFLITE_METADATA"]
    assert zipfile.ZipFile(io.BytesIO(shipped)).read("labels.txt") == b"a\r\nb\r\nc\r\n"
    for interpreter in interpreters(shipped):
        np.testing.assert_allclose((invoke(interpreter, [x])[0] + 128.0) / 256, wanted, atol=0.02)
    logits = next(
        x for x in after if x.name == before[unpacked(source).subgraphs[0].operators[-1].inputs[0]].name
    )
    assert logits.quantization.scale[0] * 255 > np.ptp(weights["quantization/ranges"][-1]) > 0.05 * 256
    with pytest.warns(UserWarning, match="may saturate"):
        gradlower.freeze(source, weights={"head/bias": weights["head/bias"]})


def test_new_classes_take_new_labels(tmp_path, capsys):
    (source := tmp_path / "model.tflite").write_bytes(labelled(classifier(1, int8=True)))
    x = images(4, int8=True)
    _, weights, wanted = trained(tmp_path, source, x, layers="last:1", classes=5, batch_size=4)
    np.savez(tmp_path / "w.npz", **weights)
    (tmp_path / "new.txt").write_text("v\nw\nx\ny\nz\n")
    command = [
        "freeze",
        str(source),
        "--weights",
        str(tmp_path / "w.npz"),
        "-o",
        str(out := tmp_path / "out.tflite"),
    ]
    assert main(command) == 0
    assert "'labels.txt' still lists the 3 old classes" in capsys.readouterr().err
    assert main([*command, "--labels", str(tmp_path / "new.txt")]) == 0
    assert zipfile.ZipFile(out).read("labels.txt").split() == [b"v", b"w", b"x", b"y", b"z"]
    np.testing.assert_allclose(
        (invoke(litert(out.read_bytes()), [x[:1]])[0] + 128.0) / 256, wanted[:1], atol=0.03
    )
    assert main([*command[:-1], str(source)]) == 1
    assert "would overwrite" in capsys.readouterr().err


def test_wrong_weights_are_errors(tmp_path):
    source = classifier().bytes()
    path, weights, _ = trained(tmp_path, source, images(4), steps=0, layers="last:2")
    faults = {
        "did you mean 'head/bias'": {"head/bais": weights["head/bias"]},
        r"must have the shape \[16, 8\], not \[8, 16\]": {"hidden/kernel": weights["hidden/kernel"].T},
        "holds NaN": {"head/bias": np.full(3, np.nan)},
    }
    for model in (path, source):
        for message, change in faults.items():
            with pytest.raises(gradlower.InputError, match=message):
                gradlower.freeze(model, tmp_path / "out.tflite", weights=weights | change)
    with pytest.raises(gradlower.InputError, match="the weights lack 'head/bias'"):
        gradlower.freeze(path, weights={k: x for k, x in weights.items() if k != "head/bias"})
    assert not (tmp_path / "out.tflite").exists()
