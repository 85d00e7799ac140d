"""Reading .tflite files: what becomes of Flex ops, what passes through, and what is refused."""

import io
import random
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from runtimes import assert_close, interpreters, invoke
from tflite_files import Model, counter, op_names, packed, relu_gradient, unpacked

import gradlower
from gradlower.interpreter import Interpreter

X, DY = np.float32([[1, 2, 3, 4], [4, 3, -2, 1]]), np.float32([[1, 2, 3], [4, 5, 6]])
DX = DY * (X @ np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4).T > 0)


@pytest.fixture(params=["directly", "through text"])
def recompiled(request):
    if request.param == "directly":
        return gradlower.compile
    return lambda content: gradlower.compile(gradlower.to_text(gradlower.load(content)))


def plain(value):
    """A table of the object API as nested lists and dictionaries."""
    if isinstance(value, np.ndarray | list):
        return [plain(item) for item in value]
    return {k: plain(v) for k, v in vars(value).items()} if hasattr(value, "__dict__") else value


def described_ops(content):
    """All that a runtime sees of each op, without indices and names."""
    model = unpacked(content)
    graph = model.subgraphs[0]

    def tensors(indices):
        found = [graph.tensors[i] for i in ([] if indices is None else indices)]
        return [{**plain(x), "name": None, "buffer": plain(model.buffers[x.buffer].data)} for x in found]

    return [
        {
            **plain(op),
            "opcodeIndex": plain(model.operatorCodes[op.opcodeIndex]),
            **{side: tensors(getattr(op, side)) for side in ("inputs", "outputs", "intermediates")},
        }
        for op in graph.operators
    ]


def scaled(*scales, zero=0):
    return schema.QuantizationParametersT(scale=list(scales), zeroPoint=[zero] * len(scales))


GUARDS = {schema.BuiltinOperator.SHAPE, schema.BuiltinOperator.CONCATENATION, schema.BuiltinOperator.FILL}


def quantised():
    model = Model()
    x = model.op(
        "QUANTIZE",
        [model.input([2, 4])],
        [model.tensor([2, 4], "int8", quantization=scaled(0.1, zero=3))],
        schema.QuantizeOptionsT(),
    )
    weights = model.constant(
        np.arange(-6, 6, dtype=np.int8).reshape(3, 4), quantization=scaled(0.1, 0.2, 0.3)
    )
    bias = model.constant(np.int32([1, 2, 3]), quantization=scaled(0.01, 0.02, 0.03))
    y = model.tensor([2, 3], "int8", quantization=scaled(0.2, zero=-7))
    options = schema.FullyConnectedOptionsT(
        fusedActivationFunction=1, quantizedBiasType=schema.TensorType.INT32
    )
    model.op("FULLY_CONNECTED", [x, weights, bias], [y], options, version=4)
    model.op("DEQUANTIZE", [y], [model.tensor([2, 3])], schema.DequantizeOptionsT(), version=2)
    return model


def exotic():
    model = Model()
    x = model.input([2, 2])
    segments = schema.DimensionMetadataT(
        1, 0, 1, schema.Int32VectorT([0, 1, 2]), 3, schema.Uint8VectorT([0, 1])
    )
    sparsity = schema.SparsityParametersT([0, 1], None, [schema.DimensionMetadataT(0, 2), segments])
    sparse = model.tensor([2, 2], buffer=model.buffer(np.float32([5, 6]).tobytes()), sparsity=sparsity)
    dense = model.op("DENSIFY", [sparse], [model.tensor([2, 2])], schema.DensifyOptionsT())
    nibbles = model.tensor([3], "int4", buffer=model.buffer(b"\x21\x03"), quantization=scaled(0.5))
    text = model.tensor([], "string", buffer=model.buffer(np.int32([1, 12, 14]).tobytes() + "é".encode()))
    states = [model.tensor([2], isVariable=True) for _ in range(2)]
    y = model.op(
        "Détecteur",
        [x, dense, nibbles, text, *states],
        [model.tensor([2, 2])],
        version=3,
        customOptions=np.uint8([0, 255, 34, 92]),
        intermediates=[model.tensor([0], "int16", quantization=scaled(0.25))],
        mutatingVariableInputs=[False] * 4 + [True] * 2,
    )
    y = model.op(
        "STABLEHLO_SLICE", [y], [model.tensor([1, 2])], schema.StablehloSliceOptionsT([0, 0], [1, 2], [1, 1])
    )
    model.op("BUCKETIZE", [y], [model.tensor([1, 2], "int32")], schema.BucketizeOptionsT([0.1, 2.5]))
    return model


def test_flex_op_is_lowered_and_the_interface_stays(recompiled):
    content = recompiled(relu_gradient().bytes())
    assert not [name for name in op_names(content) if name.startswith("Flex")]
    (signature,) = unpacked(content).signatureDefs
    assert [entry.name for entry in (*signature.inputs, *signature.outputs)] == [b"x", b"dy", b"dx"]
    for interpreter in interpreters(content):
        assert [detail["name"] for detail in interpreter.get_input_details()] == ["step_dy:0", "step_x:0"]
        assert_close([interpreter.get_signature_runner("step")(x=X, dy=DY)["dx"]], [DX])


def test_file_without_signatures_gets_none(recompiled):
    model = relu_gradient()
    model.table.signatureDefs = None
    assert_close(gradlower.run(model.bytes(), {"step_x:0": X, "step_dy:0": DY}).values(), [DX])
    for interpreter in interpreters(recompiled(model.bytes())):
        assert interpreter.get_signature_list() == {}
        assert_close(invoke(interpreter, [DY, X]), [DX])


def test_signatures_may_share_a_subgraph_and_name_only_some_outputs(recompiled):
    model = relu_gradient()
    model.sign("entrée", {"a": 1, "b": 0}, {"product": 3})
    (interpreter, _) = interpreters(recompiled(model.bytes()))
    assert interpreter.get_signature_list() == {
        "step": {"inputs": ["dy", "x"], "outputs": ["dx"]},
        "entrée": {"inputs": ["a", "b"], "outputs": ["product"]},
    }
    assert_close([interpreter.get_signature_runner("entrée")(a=X, b=DY)["product"] > 0], [DX > 0])


@pytest.mark.parametrize("make", [quantised, exotic])
def test_what_is_not_computed_with_passes_through(make, recompiled):
    source = make().bytes()
    ops, kept = described_ops(recompiled(source)), described_ops(source)
    assert ops[-len(kept) :] == kept
    assert {op["opcodeIndex"]["builtinCode"] for op in ops[: -len(kept)]} == GUARDS


def test_equal_state_tensors_stay_apart(recompiled):
    inputs = unpacked(recompiled(exotic().bytes())).subgraphs[0].operators[1].inputs
    assert inputs[-1] != inputs[-2]


def test_flex_op_after_quantised_ones():
    model = quantised()
    (y,) = invoke(interpreters(model.bytes())[1], [X])
    model.flex("ReluGrad", [model.input([2, 3]), *model.graph.outputs], [model.tensor([2, 3])])
    assert_close(invoke(interpreters(gradlower.compile(model.bytes()))[1], [X, DY]), [DY * (y > 0)])


def test_metadata_that_holds_and_appended_files_stay(recompiled):
    model = relu_gradient()
    for name in ("TFLITE_METADATA", "model_control_dependencies", "données"):
        model.table.metadata.append(schema.MetadataT(name, model.buffer(name.encode())))
    source = io.BytesIO(model.bytes())
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("étiquettes.txt", "chat\nchien\n")
    content = recompiled(source.getvalue())
    result = unpacked(content)
    metadata = {
        entry.name.decode(): bytes(result.buffers[entry.buffer].data).decode() for entry in result.metadata
    }
    assert metadata == {"TFLITE_METADATA": "TFLITE_METADATA", "données": "données"}
    archive = zipfile.ZipFile(io.BytesIO(content))
    assert archive.read("étiquettes.txt") == b"chat\nchien\n"
    assert_close(invoke(interpreters(content)[0], [DY, X]), [DX])


def test_data_past_the_flatbuffer_is_read():
    model = relu_gradient()
    weights, flex = model.table.buffers[1], model.graph.operators[1]
    tail = bytes(weights.data) + bytes(flex.customOptions)
    weights.offset, weights.size, weights.data = 4096, 48, None
    flex.largeCustomOptionsOffset, flex.largeCustomOptionsSize, flex.customOptions = (
        4144,
        len(tail) - 48,
        None,
    )
    assert_close(gradlower.run(model.bytes().ljust(4096, b"\0") + tail, [DY, X]).values(), [DX])


def test_stand_in_sizes_are_not_taken_for_real_ones():
    model = relu_gradient()
    for tensor in model.graph.tensors[2:]:
        tensor.shapeSignature = None
    content = gradlower.compile(model.bytes())
    assert list(interpreters(content)[0].get_output_details()[0]["shape_signature"]) == [-1, 3]
    assert_close(invoke(interpreters(content)[0], [DY, X]), [DX])


def test_old_file_that_states_no_ranks_has_scalar_inputs():
    model = Model()
    x = model.input([], hasRank=False)
    model.flex("ReluGrad", [x, x], [model.tensor([], hasRank=False)])
    assert_close(invoke(interpreters(gradlower.compile(model.bytes()))[0], [np.float32(2)]), [np.float32(2)])


def test_variable_has_its_type_and_is_initialised_once():
    module = gradlower.load(counter().bytes())
    text = gradlower.to_text(module)
    assert '"tfl.call_once"() <{session_init_function = "start"}>' in text
    assert text.count("-> tensor<!tf_type.resource<tensor<2xf32>>>") == 2
    interpreter = Interpreter(module)
    assert [interpreter.call("add", [np.float32([10, 20])])[0].tolist() for _ in range(2)] == [
        [11, 22],
        [21, 42],
    ]


def test_every_unknown_flex_op_is_listed_with_its_place(tmp_path):
    model = Model()
    y = model.flex("Frobnicate", [model.input([2])], [model.tensor([2], name="layer/first")])
    model.flex("Twiddle", [y], [model.tensor([2], name="couche/première")])
    (path := tmp_path / "m.tflite").write_bytes(model.bytes())
    with pytest.raises(gradlower.LoweringError) as raised:
        gradlower.compile(path)
    assert [(str(fault.location), fault.message) for fault in raised.value.diagnostics] == [
        (f"{path}:main:op 0 (layer/first)", "cannot lower 'tf.Frobnicate' for litert"),
        (f"{path}:main:op 1 (couche/première)", "cannot lower 'tf.Twiddle' for litert"),
    ]


def test_attributes_of_tensorflows_own_node_defs_are_read():
    import tensorflow as tf
    from tensorflow.python.framework.op_def_library import value_to_attr_value as attribute

    def text(name, dtype="float32", shape=(2,), /, **attributes):
        model, node = Model(), tf.compat.v1.NodeDef(attr=attributes)
        inputs = [] if name in ("Const", "VarHandleOp") else [model.input([2])]
        model.flex(name, inputs, [model.tensor(shape, dtype)], node.SerializeToString())
        return gradlower.to_text(gradlower.load(model.bytes()))

    assert "<{alpha = 2.500000e-01 : f32}>" in text(
        "LeakyRelu", alpha=attribute(0.25, "float", ""), T=attribute(tf.float32, "type", "")
    )
    assert '<{flag = true, mode = "SAME", sizes = [-1 : i64, 300 : i64]}>' in text(
        "Other",
        flag=attribute(True, "bool", ""),
        mode=attribute("SAME", "string", ""),
        sizes=attribute([-1, 300], "list(int)", ""),
    )
    assert "resource<tensor<?x3xi64>>" in text(
        "VarHandleOp",
        "resource",
        (),
        dtype=attribute(tf.int64, "type", ""),
        shape=attribute([None, 3], "shape", ""),
    )
    for dtype in ("float32", "float16", "int32", "int64", "uint8", "bool", "complex64"):
        for value in (1, [0, 1]):
            proto = tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(np.array(value, dtype), shape=[2]))
            (read,) = gradlower.run(text("Const", dtype, value=proto)).values()
            assert_close([read], [np.broadcast_to(np.array(value, dtype), 2)])


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("model", "version", 2, "its schema has version 2"),
        ("model", "subgraphs", [], "it has no subgraph"),
        ("graph", "inputs", [0, 99], "an input of 'step' refers to tensor 99, of 5"),
        ("graph", "outputs", [-1], "an output of 'step' uses tensor -1"),
        ("signature", "subgraphIndex", 4, "the signature 'step' refers to subgraph 4, of 1"),
        ("signature", "inputs", [schema.TensorMapT("x", 2)], "no input of its subgraph"),
        ("weights", "buffer", 7, "refers to buffer 7, of 2"),
        ("weights", "buffer", 0, "has no data and is not computed before"),
        ("weights", "shape", [3, 5], "needs 60 bytes and has 48"),
        ("weights", "shape", [-3, 4], r"has the shape \[-3, 4\]"),
        ("weights", "type", 99, "has the element type 99"),
        ("weights", "externalBuffer", 1, "keeps its data in another file"),
        ("dense", "opcodeIndex", 9, "op 0 of 'step' refers to operator code 9, of 2"),
        ("dense", "inputs", [4, 2, -1], "op 0 of 'step' uses tensor 4, which has no data"),
        ("dense", "builtinOptions", schema.FullyConnectedOptionsT(77), "has 77 as its 'fused_activation"),
        ("code", "builtinCode", 5000, "is builtin number 5000"),
        ("flex", "customOptions", [1, 2, 3], "is a 'FlexReluGrad' whose options hold no NodeDef"),
        ("flex", "customOptions", None, "whose options hold no NodeDef"),
        ("flex", "inputs", [0], "'tf.ReluGrad' takes 2 operands"),
    ],
)
def test_malformed_file_is_refused(part, field, value, message):
    model = relu_gradient()
    parts = {
        **{"model": model.table, "graph": model.graph, "signature": model.table.signatureDefs[0]},
        **{"weights": model.graph.tensors[2], "code": model.table.operatorCodes[0]},
        **dict(zip(("dense", "flex"), model.graph.operators, strict=True)),
    }
    setattr(parts[part], field, value)
    with pytest.raises(gradlower.InputError, match=message):
        gradlower.load(model.bytes())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"hello, world", "does not start like one"),
        (relu_gradient().bytes()[:200], "cut short"),
    ],
    ids=["empty", "text", "cut"],
)
def test_file_of_another_kind_is_refused(content, message, tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(content)
    with pytest.raises(gradlower.InputError, match=message):
        gradlower.load(path)


def test_huge_count_is_refused_before_it_is_followed():
    content = bytearray(relu_gradient().bytes())
    table = schema.Model.GetRootAs(content).Subgraphs(0)._tab
    start = table.Vector(table.Offset(4))
    content[start - 4 : start] = (1 << 30).to_bytes(4, "little")
    with pytest.raises(gradlower.InputError, match=r"it claims \d+ tensors, ops and buffers"):
        gradlower.load(bytes(content))


def mutated(content, seed):
    draw, changed = random.Random(seed), bytearray(content)
    if seed % 10 == 0:
        return content[: draw.randrange(8, len(content))]
    for _ in range(draw.choice([1, 1, 2, 4])):
        at = draw.randrange(8, len(content) - 4)
        if draw.random() < 0.5:
            changed[at] = draw.choice([0, 1, 2, 3, 255, draw.randrange(256)])
        else:
            word = draw.choice([-1, 0, 1, 2, 5, 1 << 16, (1 << 31) - 1, -(1 << 31)])
            changed[at & ~3 : (at & ~3) + 4] = word.to_bytes(4, "little", signed=True)
    return bytes(changed)


def miswired(content, seed):
    """A sound flatbuffer with one wrong field, which gets further into the compiler than a wrong byte."""
    draw, model = random.Random(seed), unpacked(content)
    graph = draw.choice(model.subgraphs)
    options = [op.builtinOptions for op in graph.operators if op.builtinOptions and vars(op.builtinOptions)]
    tables = [*graph.operators, *graph.operators, *graph.tensors, *options, *model.operatorCodes, graph]
    fields = [(table, field, old) for table in tables for field, old in vars(table).items()]
    table, field, old = draw.choice(
        [(t, f, old) for t, f, old in fields if isinstance(old, np.ndarray) or f in NUMBERS or t in options]
    )
    if isinstance(old, np.ndarray):
        at, new = draw.randrange(len(old) + 1), [draw.choice([-1, 0, 1, 2, 3, 5])] * draw.randrange(2)
        setattr(table, field, np.array([*old[:at], *new, *old[at + draw.randrange(2) :]]).astype(old.dtype))
    elif isinstance(old, int):
        setattr(table, field, not old if isinstance(old, bool) else draw.randrange(NUMBERS.get(field, 4)))
    return packed(model)


NUMBERS = {"builtinCode": 165, "opcodeIndex": 5, "type": 20, "buffer": 4}


@pytest.mark.parametrize("damaged", [mutated, miswired])
@pytest.mark.parametrize("make", [relu_gradient, counter, quantised, exotic])
def test_damaged_file_compiles_or_is_refused(make, damaged):
    content, refused = make().bytes(), 0
    for seed in range(80):
        try:
            gradlower.compile(damaged(content, seed))
        except (gradlower.InputError, gradlower.LoweringError):
            refused += 1
    assert 0 < refused < 80


def test_an_op_that_only_litert_understands_is_named_on_micro():
    with pytest.raises(
        gradlower.LoweringError, match=r"cannot lower 'tfl\.\w+' for micro: it takes sparse"
    ) as raised:
        gradlower.compile(exotic().bytes(), target="micro")
    assert "stored" not in str(raised.value)
