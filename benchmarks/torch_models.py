"""The benchmark's Keras models in PyTorch, with the same weights, so that the losses can be checked."""

import keras
import numpy as np
import torch
from torch import nn


def assigned(module, **arrays):
    for name, array in arrays.items():
        module.get_parameter(name).data.copy_(torch.from_numpy(np.array(array)))
    return module


def convolution(layer, kernel, bias):
    """PyTorch pads both sides alike, so an uneven SAME takes an op of its own."""
    is_depthwise = isinstance(layer, keras.layers.DepthwiseConv2D)
    (*sizes, inputs), (*places, outputs) = layer.input.shape[1:], layer.output.shape[1:]
    axes = zip(sizes, places, layer.strides, layer.kernel_size, strict=True)
    height, width = (max((count - 1) * stride + taps - size, 0) for size, count, stride, taps in axes)
    is_even = height % 2 == width % 2 == 0
    padding, groups = (height // 2, width // 2) if is_even else 0, inputs if is_depthwise else 1
    conv = nn.Conv2d(inputs, outputs, layer.kernel_size, layer.strides, padding, groups=groups)
    assigned(conv, weight=kernel.transpose((2, 3, 0, 1) if is_depthwise else (3, 2, 0, 1)), bias=bias)
    margins = (width // 2, width - width // 2, height // 2, height - height // 2)
    return conv if is_even else nn.Sequential(nn.ZeroPad2d(margins), conv)


class Applied(nn.Module):
    def __init__(self, function, module=None):
        super().__init__()
        self.function, self.module = function, module

    def forward(self, *inputs):
        return self.function(self.module, *inputs)


def lstm(layer, kernel, recurrent, bias):
    module = nn.LSTM(len(kernel), layer.units, batch_first=True)
    assigned(module, weight_ih_l0=kernel.T, weight_hh_l0=recurrent.T, bias_ih_l0=bias, bias_hh_l0=0 * bias)
    module.bias_hh_l0.requires_grad_(False)
    return Applied(lambda module, x: module(x)[1][0][0], module)


def attention(layer, *weights):
    *inputs, kernel, bias = (x.reshape(len(weights[-1]), -1) for x in weights)
    module = nn.MultiheadAttention(len(bias), layer.num_heads, batch_first=True)
    stacked = {"in_proj_weight": np.hstack(inputs[::2]).T, "in_proj_bias": np.vstack(inputs[1::2])[:, 0]}
    assigned(module, **stacked, **{"out_proj.weight": kernel.T, "out_proj.bias": bias[:, 0]})
    return Applied(lambda module, x, *_: module(x, x, x, need_weights=False)[0], module)


TWINS = {
    "Dense": lambda layer, kernel, bias: assigned(nn.Linear(*kernel.shape), weight=kernel.T, bias=bias),
    "Conv2D": convolution,
    "DepthwiseConv2D": convolution,
    "BatchNormalization": lambda layer, scale, *_: nn.BatchNorm2d(len(scale), layer.epsilon, 0.01),
    "LayerNormalization": lambda layer, scale, _: nn.LayerNorm(len(scale), layer.epsilon),
    "ReLU": lambda layer: nn.ReLU(),
    "MaxPooling2D": lambda layer: nn.MaxPool2d(layer.pool_size),
    "AveragePooling2D": lambda layer: nn.AvgPool2d(layer.pool_size),
    "GlobalAveragePooling2D": lambda layer: Applied(lambda _, x: x.mean((2, 3))),
    "GlobalAveragePooling1D": lambda layer: Applied(lambda _, x: x.mean(1)),
    "Flatten": lambda layer: Applied(lambda _, x: x.permute(0, 2, 3, 1).flatten(1)),
    "Add": lambda layer: Applied(lambda _, x, y: x + y),
    "LSTM": lstm,
    "MultiHeadAttention": attention,
}


class Twin(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.steps, self.sources, values = nn.ModuleList(), [], [id(model.inputs[0])]
        for op in model.operations[1:]:
            step = TWINS[type(op).__name__](op, *(op.get_weights() if isinstance(op, keras.Layer) else ()))
            has_relu = getattr(op, "activation", None) is keras.activations.relu
            self.steps.append(nn.Sequential(step, nn.ReLU()) if has_relu else step)
            self.sources.append([values.index(id(x)) for x in keras.tree.flatten(op.input)])
            values.append(id(op.output))

    def forward(self, x):
        values = [x]
        for step, sources in zip(self.steps, self.sources, strict=True):
            values.append(step(*[values[at] for at in sources]))
        return values[-1]


def torch_step(trainer, data, channels_last, compiled):
    """A step with a fused optimiser. With `compiled`, Inductor takes the model and the loss."""
    model, (x, y) = Twin(trainer.model), map(torch.from_numpy, data.values())
    if x.ndim == 4:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        model, x = model.to(memory_format=layout), x.permute(0, 3, 1, 2).contiguous(memory_format=layout)
    weights, given = [x for x in model.parameters() if x.requires_grad], trainer.optimizer
    if isinstance(given, keras.optimizers.Adam):
        optimizer = torch.optim.Adam(weights, float(given.learning_rate), eps=given.epsilon, fused=True)
    else:
        optimizer = torch.optim.SGD(weights, float(given.learning_rate), given.momentum, fused=True)

    def loss_of(x, y):
        return nn.functional.cross_entropy(model(x), y)

    forward = torch.compile(loss_of, dynamic=False) if compiled else loss_of

    def step():
        optimizer.zero_grad()
        (loss := forward(x, y)).backward()
        optimizer.step()
        return {"loss": loss.item()}

    return step
