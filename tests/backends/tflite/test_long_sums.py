"""Long sums of equal numbers, which adding in sequence gets most wrong, against their exact values."""

import micro
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from runtimes import interpreters, invoke

import gradlower
from gradlower.dialects import row_named
from gradlower.samples.draw import Sample

PRIME = 30_011
VALID = {"strides": [1, 1, 1, 1], "padding": "VALID"}


def tenths(*shape):
    return np.full(shape, 0.1, np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def one_logit_ahead(n):
    return np.float32([[0, *[np.log(0.1)] * (n - 1)]])


# For a length n: an op, its call, and every element of its result, or the first of a softmax.
CASES = {
    "sum": lambda n: ("Sum", Sample(tenths(2, n), -1), n / 10),
    "mean": lambda n: ("Mean", Sample(tenths(n), 0), 0.1),
    "mean of images": lambda n: (
        "Mean",
        Sample(tenths(n // 2000 + 1, 37, 41, 2), [0, 1, 2], keep_dims=True),
        0.1,
    ),
    "bias gradient": lambda n: ("BiasAddGrad", Sample(tenths(n, 3, 2)), n * 0.3),
    "loss": lambda n: ("L2Loss", Sample(tenths(n, 16)), n * 0.08),
    "softmax": lambda n: ("Softmax", Sample(one_logit_ahead(n)), 1 / (0.9 + n / 10)),
    "log softmax": lambda n: ("LogSoftmax", Sample(one_logit_ahead(n)), -np.log(0.9 + n / 10)),
    "product": lambda n: ("MatMul", Sample(tenths(2, n), ones(n, 3)), n / 10),
    "wide product": lambda n: ("MatMul", Sample(tenths(n, 65), ones(n, 64), transpose_a=True), n / 10),
    "batch of products": lambda n: (
        "BatchMatMulV2",
        Sample(tenths(2, 1, 1, n, 2), ones(2, 2, n), adj_x=True, adj_y=True),
        n / 10,
    ),
    "einsum": lambda n: ("Einsum", Sample(tenths(n, 2, 2), ones(n, 2), equation="abc,ab->c"), n / 5),
    "filter gradient": lambda n: (
        "Conv2DBackpropFilter",
        Sample(tenths(n // 2000 + 1, 32, 32, 2), [2, 2, 2, 2], ones(n // 2000 + 1, 31, 31, 2), **VALID),
        (n // 2000 + 1) * 96.1,
    ),
    "depthwise filter gradient": lambda n: (
        "DepthwiseConv2dNativeBackpropFilter",
        Sample(
            tenths(n // 20_000 + 1, 201, 201, 2), [2, 2, 2, 1], ones(n // 20_000 + 1, 200, 200, 2), **VALID
        ),
        (n // 20_000 + 1) * 4000,
    ),
}
OF_KNOWN_SIZE = {
    "pool": lambda n: ("AvgPool", Sample(tenths(1, 300, 301, 2), ksize=[1, 300, 300, 1], **VALID), 0.1),
    "pool of a row": lambda n: ("AvgPool", Sample(tenths(1, 1, n, 2), ksize=[1, 1, n - 1, 1], **VALID), 0.1),
    "convolution": lambda n: ("Conv2D", Sample(tenths(1, 3, 4, 4001), ones(3, 3, 4001, 2), **VALID), 3600.9),
    "input gradient": lambda n: (
        "Conv2DBackpropInput",
        Sample([1, 2, 2, 2], ones(1, 1, 2, n), tenths(1, 2, 2, n), **VALID),
        n / 10,
    ),
}


def program(case, *lengths):
    """Sizes that differ between the lengths are unknown."""
    (name, sample, _), *others = map(case, lengths)
    return sample.program(row_named(f"tf.{name}"), *(other[1] for other in others))


def check(run, case, length):
    name, sample, expected = case(length)
    (result,) = run(sample.inputs)
    checked = result.flat[0] if "Softmax" in name else result
    np.testing.assert_allclose(checked, expected, 1e-4, err_msg=f"length {length}")


@pytest.mark.parametrize("name", CASES | OF_KNOWN_SIZE)
def test_known_lengths(name):
    case = (CASES | OF_KNOWN_SIZE)[name]
    for length in (PRIME, 1 << 15):
        for runtime in interpreters(gradlower.compile(program(case, length))):
            check(lambda inputs, runtime=runtime: invoke(runtime, inputs), case, length)
        content = gradlower.compile(program(case, length), target="micro")
        check(lambda inputs, content=content: micro.run(content, inputs, 64 << 20), case, length)


@pytest.mark.parametrize("name", CASES)
def test_unknown_lengths(name):
    for runtime in interpreters(gradlower.compile(program(CASES[name], 1000, PRIME))):
        for length in (1023, PRIME, 1024, 4096, 4097):
            check(lambda inputs, runtime=runtime: invoke(runtime, inputs), CASES[name], length)


@pytest.mark.parametrize("lengths", [(1, 2), (5_000_011,)], ids=["unknown", "known"])
def test_the_blocks_themselves_can_be_many(lengths):
    for runtime in interpreters(gradlower.compile(program(CASES["mean"], *lengths))):
        check(lambda inputs, runtime=runtime: invoke(runtime, inputs), CASES["mean"], 5_000_011)


@pytest.mark.parametrize(("name", "length"), [("sum", 2048), ("mean", 2048), ("product", 4096)])
def test_a_short_sum_stays_one_op(name, length):
    model = schema.ModelT.InitFromPackedBuf(gradlower.compile(program(CASES[name], length)), 0)
    (graph,) = model.subgraphs
    on_floats = [
        op for op in graph.operators if graph.tensors[op.outputs[0]].type == schema.TensorType.FLOAT32
    ]
    codes = [model.operatorCodes[op.opcodeIndex].builtinCode for op in on_floats]
    adding = [getattr(schema.BuiltinOperator, builtin) for builtin in ("SUM", "MEAN", "BATCH_MATMUL", "ADD")]
    assert sum(code in adding for code in codes) == 1


@pytest.mark.parametrize("name", ["sum", "product", "wide product"])
def test_blocks_of_unknown_size_make_no_tensor_dynamic(name):
    inputs = CASES[name](32)[1].inputs
    content = gradlower.compile(program(CASES[name], 1, 2))
    _, runtime = interpreters(content)
    own = schema.Model.GetRootAs(content).Subgraphs(0).TensorsLength()  # The kernels add scratch tensors.
    for detail, array in zip(runtime.get_input_details(), inputs, strict=True):
        runtime.resize_tensor_input(detail["index"], array.shape)
    runtime.allocate_tensors()
    planned = [detail["shape"].tolist() for detail in runtime.get_tensor_details()[:own]]
    invoke(runtime, inputs)
    assert [detail["shape"].tolist() for detail in runtime.get_tensor_details()[:own]] == planned


def reductions(name, rank, *keep_dims):
    """One reduction after another, each along axes that are an input."""
    types = [f"tensor<{'?x' * rank}f32>", *["tensor<*xf32>"] * len(keep_dims)]
    axes = "".join(f", %axes{i}: tensor<?xi32>" for i in range(len(keep_dims)))
    ops = "\n".join(
        f'%x{i + 1} = "tf.{name}"(%x{i}, %axes{i}) <{{keep_dims = {str(keep).lower()}}}>'
        f" : ({types[i]}, tensor<?xi32>) -> {types[i + 1]}"
        for i, keep in enumerate(keep_dims)
    )
    return f"""func.func @f(%x0: {types[0]}{axes}) -> {types[-1]} {{
        {ops}
        return %x{len(keep_dims)} : {types[-1]}
    }}"""


@pytest.mark.parametrize(("name", "keep_dims"), [("Sum", False), ("Mean", True)])
def test_axes_that_are_computed(name, keep_dims):
    x = tenths(2, PRIME, 3) * np.float32([1, 2, 3]) * np.float32([[[1]], [[4]]])
    for runtime in interpreters(gradlower.compile(reductions(name, 3, keep_dims))):
        for axes in ([1], [-2, 0], [2], [0, 1, 2], []):
            expected = getattr(np, name.lower())(x, tuple(axes), float, keepdims=keep_dims)
            (result,) = invoke(runtime, [x, np.int32(axes)])
            np.testing.assert_allclose(result, expected.astype(np.float32), 1e-4, strict=True)
        with pytest.raises(RuntimeError):
            invoke(runtime, [x, np.int32([3])])


def test_a_rank_that_is_computed():
    x = tenths(2, PRIME)
    for runtime in interpreters(gradlower.compile(reductions("Sum", 2, False, False))):
        for first, second in (([0], [-1]), ([0, 1], [])):
            (result,) = invoke(runtime, [x, np.int32(first), np.int32(second)])
            np.testing.assert_allclose(result, np.float32(PRIME / 5), 1e-4, strict=True)
