"""Inference files as converters write them, in float or in int8."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_files import Model


def scaled(*scales, zero=0, axis=0):
    return schema.QuantizationParametersT(
        scale=np.float32(scales), zeroPoint=np.int64([zero] * len(scales)), quantizedDimension=axis
    )


class Net(Model):
    """Weights are seeded. With `int8`, they have a scale for each channel, and activations have one."""

    def __init__(self, int8=False):
        super().__init__()
        self.int8, self.random = int8, np.random.default_rng(0)

    def activation(self, shape, scale=0.05, zero=-10, **fields):
        if not self.int8:
            return self.tensor(shape, **fields)
        return self.tensor(shape, "int8", quantization=scaled(scale, zero=zero), **fields)

    def start(self, shape):
        self.graph.inputs.append(self.activation(shape, 1 / 64, 3))
        return self.graph.inputs[-1]

    def floats(self, *shape, name="arith.constant"):
        return self.constant(self.random.normal(0, 0.4, shape).astype(np.float32), name=name)

    def ints(self, numbers):
        return self.constant(np.int32(numbers))

    def weights(self, x, shape, name, axis=0):
        """A kernel and its bias, for the input `x`."""
        if not self.int8:
            return self.floats(*shape, name=name), self.floats(shape[axis])
        scales = self.random.uniform(0.003, 0.005, shape[axis])
        levels = self.random.integers(-127, 128, shape).astype(np.int8)
        np.moveaxis(levels, axis, 0)[(slice(None), *[0] * (len(shape) - 1))] = 127
        bias = self.random.integers(-999, 999, shape[axis]).astype(np.int32)
        return (
            self.constant(levels, quantization=scaled(*scales, axis=axis), name=name),
            self.constant(bias, quantization=scaled(*scales * self.graph.tensors[x].quantization.scale)),
        )

    def dense(self, x, shape, name, relu=False):
        options = schema.FullyConnectedOptionsT(int(relu), keepNumDims=len(shape) > 2)
        weights = self.weights(x, (shape[-1], self.graph.tensors[x].shape[-1]), f"net/{name}/MatMul")
        return self.op("FULLY_CONNECTED", [x, *weights], [self.activation(shape)], options)

    def softmax(self, x, shape):
        return self.op("SOFTMAX", [x], [self.activation(shape, 1 / 256, -128)], schema.SoftmaxOptionsT(1.0))


def classifier(rows=-1, int8=False):
    """[rows, 6, 6, 2] through the layers conv, depthwise, hidden and head to 3 probabilities."""
    net = Net(int8)
    x = net.start([rows, 6, 6, 2])
    options = schema.Conv2DOptionsT(schema.Padding.VALID, 1, 1, fusedActivationFunction=1)
    weights = net.weights(x, (4, 3, 3, 2), "net/conv/convolution")
    y = net.op("CONV_2D", [x, *weights], [net.activation([rows, 4, 4, 4], 0.02, -128)], options)
    options = schema.DepthwiseConv2DOptionsT(schema.Padding.SAME, 2, 2, 1)
    weights = net.weights(y, (1, 3, 3, 4), "net/depthwise/depthwise", axis=3)
    y = net.op("DEPTHWISE_CONV_2D", [y, *weights], [net.activation([rows, 2, 2, 4])], options)
    y = net.op("RESHAPE", [y, net.ints([rows, 16])], [net.activation([rows, 16])])
    y = net.dense(net.dense(y, [rows, 8], "hidden", relu=True), [rows, 3], "head")
    net.sign("serving_default", {"image": x}, {"scores": net.softmax(y, [rows, 3])})
    return net


def images(rows, int8=False, seed=0):
    x = np.random.default_rng(seed).normal(0, 0.5, (rows, 6, 6, 2))
    return np.clip(np.round(x * 64 + 3), -128, 127).astype(np.int8) if int8 else x.astype(np.float32)


def recurrent():
    """[1, 3, 2] through a WHILE of 3 steps with a dense layer in its body, and another after it."""
    net, cond, body = Net(), Net(), Net()
    for part in (cond, body):
        part.table, part.random = net.table, net.random
        net.table.subgraphs.append(part.graph)
        part.input([], "int32"), part.input([1, 2]), part.input([1, 3, 2])
    cond.op("LESS", [0, cond.ints(3)], [cond.tensor([], "bool")])
    item = body.op("GATHER", [2, 0], [body.tensor([1, 2])], schema.GatherOptionsT(1))
    total = body.op("ADD", [body.dense(1, [1, 2], "cell"), item], [body.tensor([1, 2])], schema.AddOptionsT())
    state = body.op("TANH", [total], [body.tensor([1, 2])])
    count = body.op("ADD", [0, body.ints(1)], [body.tensor([], "int32")], schema.AddOptionsT())
    body.graph.outputs = [count, state, 2]
    initial = [net.ints(0), net.constant(np.zeros((1, 2), np.float32)), net.start([1, 3, 2])]
    final = [net.tensor([], "int32"), net.tensor([1, 2]), net.tensor([1, 3, 2])]
    net.op("WHILE", initial, final, schema.WhileOptionsT(1, 2))
    net.dense(final[1], [1, 3], "head")
    return net
