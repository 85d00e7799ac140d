"""Each raising rule against LiteRT's own kernel: interpreted, and compiled again."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from devices import past_shape_guards
from runtimes import assert_close, interpreters, invoke
from tflite_files import Model, op_names

import gradlower
from gradlower.passes.compilation import Options
from gradlower.passes.raising import raise_ops

RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3


def ints(*values):
    return np.int32(values)


def dense(**options):
    return schema.FullyConnectedOptionsT(**options)


def window(kind, activation, **options):
    return kind(strideH=1, strideW=1, fusedActivationFunction=activation, **options)


# A builtin, its operands and its options. A list is the shape of a float input, and an array a constant.
CASES = [
    ("ADD", [[2, 3], [3]], schema.AddOptionsT(RELU)),
    ("SUB", [[2, 3], [2, 3]], schema.SubOptionsT(RELU6)),
    ("MUL", [[2, 3], [2, 1]], schema.MulOptionsT(RELU_N1_TO_1)),
    ("DIV", [[2, 3], [2, 3]], schema.DivOptionsT(RELU6)),
    ("CONV_2D", [[1, 4, 4, 2], [3, 2, 2, 2], [3]], window(schema.Conv2DOptionsT, RELU6)),
    ("MAX_POOL_2D", [[1, 4, 4, 2]], window(schema.Pool2DOptionsT, RELU, filterWidth=2, filterHeight=1)),
    ("FULLY_CONNECTED", [[2, 4], [3, 4]], dense()),
    ("FULLY_CONNECTED", [[2, 4], [3, 4], [3]], dense(fusedActivationFunction=RELU)),
    ("FULLY_CONNECTED", [[2, 8], [3, 4], None], dense()),
    ("FULLY_CONNECTED", [[2, 5, 4], [3, 4], [3]], dense()),
    ("FULLY_CONNECTED", [[2, 5, 4], [3, 4], [3]], dense(keepNumDims=True)),
    ("FULLY_CONNECTED", [[4], [3, 4], None], dense(keepNumDims=True, asymmetricQuantizeInputs=True)),
    ("BATCH_MATMUL", [[2, 3, 4], [5, 4]], schema.BatchMatMulOptionsT(False, True, True)),
    ("GELU", [[4, 5]], schema.GeluOptionsT(False)),
    ("GELU", [[4, 5]], schema.GeluOptionsT(True)),
    ("HARD_SWISH", [[4, 5]], None),
    ("PRELU", [[2, 4, 3], [1, 3]], None),
    ("RELU_N1_TO_1", [[4, 5]], None),
    ("RELU_0_TO_1", [[4, 5]], None),
    ("SOFTMAX", [[4, 5]], schema.SoftmaxOptionsT(0.5)),
    ("L2_NORMALIZATION", [[4, 5]], schema.L2NormOptionsT()),
    ("L2_NORMALIZATION", [np.float32([[0, 0], [1e-8, 0]])], schema.L2NormOptionsT()),
    ("DEQUANTIZE", [np.float16([0.1, -3, 1000])], None),
    ("ADD_N", [[2, 3], [2, 3], [2, 3]], None),
    ("SELECT", [np.array([True, False]), [2, 3], [2, 3]], None),
    ("SELECT", [np.array([[True, False]]), [1, 2], [1, 2]], None),
    ("RANK", [[2, 3]], None),
    ("ZEROS_LIKE", [[2, 3]], None),
    ("FILL", [ints(2, 3), []], None),
    ("TILE", [[2, 3], ints(2, 2)], None),
    ("ONE_HOT", [ints(0, 2, 5), np.int32(3), [], []], schema.OneHotOptionsT(0)),
    ("EXPAND_DIMS", [[2, 3], np.int32(-1)], None),
    ("SQUEEZE", [[1, 3, 1]], schema.SqueezeOptionsT([-1])),
    ("SQUEEZE", [[1, 3, 1]], schema.SqueezeOptionsT()),
    ("PACK", [[2, 3], [2, 3]], schema.PackOptionsT(2, -1)),
    ("UNPACK", [[3, 2]], schema.UnpackOptionsT(2, 1)),
    ("SPLIT", [np.int32(1), [3, 4]], schema.SplitOptionsT(2)),
    ("SPLIT_V", [[3, 4], ints(1, -1), np.int32(-1)], schema.SplitVOptionsT(2)),
    ("REVERSE_V2", [[2, 3, 4], ints(1, 2)], None),
    ("RESHAPE", [[2, 3]], schema.ReshapeOptionsT([3, -1])),
    (
        "STRIDED_SLICE",
        [[2, 3, 4], ints(0, 0, 1), ints(0, 0, 3), ints(1, 1, 1)],
        schema.StridedSliceOptionsT(ellipsisMask=1, newAxisMask=2),
    ),
    ("EMBEDDING_LOOKUP", [ints(2, 0, 2), [3, 4]], None),
    ("SPACE_TO_DEPTH", [[1, 4, 2, 3]], schema.SpaceToDepthOptionsT(2)),
    ("DEPTH_TO_SPACE", [[1, 2, 3, 8]], schema.DepthToSpaceOptionsT(2)),
    ("SPACE_TO_BATCH_ND", [[2, 3, 2], ints(2), ints([1, 0])], None),
    ("BATCH_TO_SPACE_ND", [[4, 2, 3, 2], ints(2, 2), ints([1, 0], [0, 2])], None),
    ("MIRROR_PAD", [[3, 4], ints([1, 2], [0, 1])], schema.MirrorPadOptionsT(0)),
    ("MIRROR_PAD", [[3, 4], ints([1, 2], [0, 1])], schema.MirrorPadOptionsT(1)),
    ("REVERSE_SEQUENCE", [[2, 4], ints(3, 1)], schema.ReverseSequenceOptionsT(1, 0)),
    ("FAKE_QUANT", [[4, 5]], schema.FakeQuantOptionsT(-2.1, 3.0, 4)),
    ("SEGMENT_SUM", [[3, 2], ints(0, 0, 1)], None),
    ("UNSORTED_SEGMENT_SUM", [[3, 2], ints(2, -1, 2), ints(4)], None),
    ("BROADCAST_ARGS", [ints(2, 1), ints(4, 1, 3)], None),
    ("MATRIX_DIAG", [[2, 3]], None),
    ("MATRIX_SET_DIAG", [[2, 3, 3], [2, 3]], None),
]


def one_builtin(name, operands, options, dtype="float32"):
    """The file, and inputs for it. The results' shapes are left to be inferred."""
    model, random = Model(), np.random.default_rng(0)
    arrays = [np.asarray(random.normal(0, 3, x), dtype) for x in operands if isinstance(x, list)]
    indices = [
        -1 if x is None else model.input(x, dtype) if isinstance(x, list) else model.constant(x)
        for x in operands
    ]
    count = 2 if name in ("UNPACK", "SPLIT", "SPLIT_V") else 1
    results = [
        model.tensor([], "int32" if name in ("RANK", "BROADCAST_ARGS") else dtype, hasRank=False)
        for _ in range(count)
    ]
    model.op(name, indices, results, options)
    return model.bytes(), arrays


@pytest.mark.parametrize(("name", "operands", "options"), CASES, ids=[case[0] for case in CASES])
def test_raised_builtin_computes_what_the_kernel_does(name, operands, options):
    content, arrays = one_builtin(name, operands, options)
    expected = invoke(interpreters(content)[1], arrays)
    module = gradlower.load(content)
    raise_ops(module, Options())
    assert not [op.name for op in module.walk() if op.name.startswith("tfl.") and op.operands]
    assert_close(gradlower.run(module, arrays).values(), expected, "raised")
    for interpreter in interpreters(gradlower.compile(content)):
        assert_close(invoke(interpreter, arrays), expected, "compiled")


def test_fused_kernel_stays_and_passes_its_sizes_on():
    model = Model()
    y = model.op("GELU", [model.input([-1, 3])], [model.tensor([], hasRank=False)], schema.GeluOptionsT())
    model.op("RANK", [y], [model.tensor([], "int32")])
    model.graph.outputs.append(y)
    assert sorted(past_shape_guards(op_names(gradlower.compile(model.bytes())))) == ["GELU", "RESHAPE"]


def test_builtin_that_the_target_would_not_take_back_stays():
    model = Model()
    x, axis = model.input([2, 4]), model.input([], "int32")
    parts = [model.tensor([-1, -1]), model.tensor([-1, -1])]
    model.op("SPLIT", [axis, x], parts, schema.SplitOptionsT(2))
    model.flex("ReluGrad", parts, [model.tensor([-1, -1])])
    content = gradlower.compile(model.bytes())
    assert "SPLIT" in op_names(content) and "FlexReluGrad" not in op_names(content)
    x = np.float32([[1, 2, 3, -4], [-5, 6, 7, 8]])
    for interpreter in interpreters(content):
        assert_close(invoke(interpreter, [x, np.int32(0)]), [np.float32([[0, 2, 3, -4]])])
        assert_close(invoke(interpreter, [x, np.int32(1)]), [np.float32([[1, 0], [-5, 6]])])
