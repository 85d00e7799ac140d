"""Samples of convolutions, pools, resizes and normalisations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gradlower.dialects.dtypes import Array
from gradlower.samples.draw import Draw, Generator, Sample, ShapeOf


@dataclass
class _Geometry:
    """A window's attributes, and the spatial sizes that it reads and writes."""

    batch: int
    layout: str
    taps: list[int]
    sizes: list[int]
    counts: list[int]
    attributes: dict[str, Any]

    def x(self, channels: int) -> list[int]:
        return _laid_out(self.layout, self.batch, self.sizes, channels)

    def y(self, channels: int) -> list[int]:
        return _laid_out(self.layout, self.batch, self.counts, channels)


def _laid_out(layout: str, batch: Any, spatial: Sequence[Any], channels: Any) -> list[Any]:
    return [batch, channels, *spatial] if layout.startswith("NC") else [batch, *spatial, channels]


def _layout(draw: Draw, axes: int) -> str:
    spatial = "DHW"[-axes:]
    return draw.pick(f"N{spatial}C", f"N{spatial}C", f"NC{spatial}")


def _geometry(draw: Draw, axes: int, is_pool: bool, explicit: bool, one_stride: bool = False) -> _Geometry:
    layout, padding = _layout(draw, axes), draw.pick("SAME", "VALID", *["EXPLICIT"] * explicit)
    taps, strides = draw.sizes(axes, 1, 6 - axes), draw.sizes(axes, 1, 3)
    strides = strides[:1] * axes if one_stride else draw.pick(strides, strides, taps, [1] * axes)
    dilations = [1] * axes if is_pool or draw.flag() else draw.sizes(axes, 1, 3)
    sizes, counts, amounts = [], [], []
    for count, stride, dilation in zip(taps, strides, dilations, strict=True):
        extent = (count - 1) * dilation + 1
        # Every window of a pool must hold some of the input.
        amounts.append(draw.sizes(2, 0, extent - is_pool) if padding == "EXPLICIT" else [0, 0])
        sizes.append(
            draw.integer(0, 9 - 2 * axes) + (draw.integer(1, extent) if padding == "SAME" else extent)
        )
        room = sizes[-1] - 1 if padding == "SAME" else sizes[-1] + sum(amounts[-1]) - extent
        counts.append(room // stride + 1)
    attributes = {"strides": _laid_out(layout, 1, strides, 1), "padding": padding, "data_format": layout}
    attributes["ksize" if is_pool else "dilations"] = _laid_out(layout, 1, taps if is_pool else dilations, 1)
    if padding == "EXPLICIT":
        attributes["explicit_paddings"] = [
            n for pair in _laid_out(layout, [0, 0], amounts, [0, 0]) for n in pair
        ]
    return _Geometry(draw.batch, layout, taps, sizes, counts, attributes)


def _convolution(draw: Draw, operands: str, axes: int = 2, depthwise: bool = False) -> Sample:
    """`operands` names them in order. A filter is a constant at times, which picks other kernels."""
    window = _geometry(draw, axes, is_pool=False, explicit=axes == 2, one_stride=depthwise)
    inputs, outputs = draw.sizes(2, 1, 3)
    groups = inputs if depthwise else draw.pick(1, 1, 2, 3)
    x_shape = window.x(inputs if depthwise else inputs * groups)
    filter_shape = [*window.taps, inputs, outputs if depthwise else outputs * groups]
    frozen = np.reshape(draw.sizes(int(np.prod(filter_shape)), -8, 8), filter_shape) / 4
    available = {
        "x": draw.floats(x_shape),
        "x_shape": ShapeOf(x_shape),
        "filter": draw.pick(draw.floats(filter_shape), frozen.tolist()),
        "filter_shape": filter_shape,
        "dy": draw.floats(window.y(outputs * groups)),
    }
    return Sample(*(available[name] for name in operands.split()), **window.attributes)


def _pool(draw: Draw, operands: str, axes: int = 2, explicit: bool = False, ties: bool = False) -> Sample:
    window, channels = _geometry(draw, axes, is_pool=True, explicit=explicit), draw.integer(1, 3)
    x = draw.floats(window.x(channels))
    available = {
        "x": draw.pick(x, np.round(x)) if ties else x,
        "x_shape": ShapeOf(x.shape),
        "ddx": draw.floats(x.shape),
        "dy": draw.floats(window.y(channels)),
    }
    available["y"] = _maxima(np.asarray(available["x"]), window)
    attributes = dict(window.attributes)
    given = [available[name] if name in available else attributes.pop(name) for name in operands.split()]
    return Sample(*given, **attributes)


def _maxima(x: Array, window: _Geometry) -> Array:
    """The forward result, which some kernels of the gradient trust."""
    first = 2 if window.layout.startswith("NC") else 1
    for axis, (taps, size, count) in enumerate(
        zip(window.taps, window.sizes, window.counts, strict=True), first
    ):
        stride, explicit = window.attributes["strides"][axis], window.attributes.get("explicit_paddings")
        before = explicit[2 * axis] if explicit else max((count - 1) * stride + taps - size, 0) // 2
        places = np.arange(count)[:, None] * stride - before + np.arange(taps)
        x = x.take(places, axis, mode="clip").max(axis + 1)
    return x


def _resize(draw: Draw, operands: str) -> Sample:
    before, channels = draw.sizes(2, 1, 9), draw.integer(1, 3)
    after = draw.pick(draw.sizes(2, 1, 14), [size * draw.integer(1, 3) for size in before])
    available = {
        "x": draw.floats([draw.batch, *before, channels]),
        "dy": draw.floats([draw.batch, *after, channels]),
        "before": before,
        "after": after,
    }
    mode = draw.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    return Sample(*(available[name] for name in operands.split()), **mode)


def _response_norm(draw: Draw, operands: int) -> Sample:
    shape = [draw.batch, *draw.sizes(2), draw.integer(1, 7)]
    radius, bias, alpha, beta = (
        draw.integer(0, 5),
        draw.pick(1.0, 2.5),
        draw.pick(1.0, 0.1),
        draw.pick(0.5, 0.75, 1.0),
    )
    x = draw.floats(shape)
    is_near = abs(np.subtract.outer(range(shape[-1]), range(shape[-1]))) <= radius
    y = (x / (bias + alpha * (x * x) @ is_near) ** beta).astype(x.dtype)
    given = [x] if operands == 1 else [draw.floats(shape), x, y]
    return Sample(*given, depth_radius=radius, bias=bias, alpha=alpha, beta=beta)


def _batch_norm(draw: Draw, version: int, is_gradient: bool) -> Sample:
    axes = draw.pick(2, 2, 3) if version == 3 else 2
    layout, channels = _layout(draw, axes), draw.integer(1, 4)
    shape = _laid_out(layout, draw.batch, draw.sizes(axes), channels)
    x, dy = draw.floats(shape), draw.floats(shape)
    scale, offset, mean = (draw.floats([channels]) for _ in range(3))
    variance = draw.floats([channels], 0.3, 2)
    attributes = {"epsilon": draw.pick(0.01, 0.1), "data_format": layout, "is_training": draw.flag()}
    if is_gradient:
        return Sample(dy, x, scale, mean, variance, *[draw.floats([])] * (version == 3), **attributes)
    factor = draw.pick(1.0, 0.25)
    return Sample(x, scale, offset, mean, variance, exponential_avg_factor=factor, **attributes)


SAMPLES: dict[str, Generator] = {
    "Conv2D": partial(_convolution, operands="x filter"),
    "Conv2DBackpropInput": partial(_convolution, operands="x_shape filter dy"),
    "Conv2DBackpropFilter": partial(_convolution, operands="x filter_shape dy"),
    "Conv2DBackpropInputV2 Conv2DBackpropFilterV2": partial(_convolution, operands="x filter dy"),
    "Conv3D": partial(_convolution, operands="x filter", axes=3),
    "Conv3DBackpropInputV2": partial(_convolution, operands="x_shape filter dy", axes=3),
    "Conv3DBackpropFilterV2": partial(_convolution, operands="x filter_shape dy", axes=3),
    "DepthwiseConv2dNative": partial(_convolution, operands="x filter", depthwise=True),
    "DepthwiseConv2dNativeBackpropInput": partial(_convolution, operands="x_shape filter dy", depthwise=True),
    "DepthwiseConv2dNativeBackpropFilter": partial(
        _convolution, operands="x filter_shape dy", depthwise=True
    ),
    "MaxPool": partial(_pool, operands="x", explicit=True),
    "MaxPoolV2": partial(_pool, operands="x ksize strides"),
    "MaxPoolGrad": partial(_pool, operands="x y dy", explicit=True, ties=True),
    "MaxPoolGradV2": partial(_pool, operands="x y dy ksize strides", ties=True),
    "MaxPoolGradGrad": partial(_pool, operands="x y ddx", ties=True),
    "MaxPool3DGrad": partial(_pool, operands="x y dy", axes=3),
    "MaxPool3DGradGrad": partial(_pool, operands="x y ddx", axes=3),
    "MaxPool3D AvgPool3D": partial(_pool, operands="x", axes=3),
    "AvgPool": partial(_pool, operands="x"),
    "AvgPoolGrad": partial(_pool, operands="x_shape dy"),
    "AvgPool3DGrad": partial(_pool, operands="x_shape dy", axes=3),
    "ResizeBilinear ResizeNearestNeighbor": partial(_resize, operands="x after"),
    "ResizeBilinearGrad": partial(_resize, operands="dy x"),
    "ResizeNearestNeighborGrad": partial(_resize, operands="dy before"),
    "LRN": partial(_response_norm, operands=1),
    "LRNGrad": partial(_response_norm, operands=3),
    "FusedBatchNorm FusedBatchNormV2": partial(_batch_norm, version=2, is_gradient=False),
    "FusedBatchNormV3": partial(_batch_norm, version=3, is_gradient=False),
    "FusedBatchNormGrad FusedBatchNormGradV2": partial(_batch_norm, version=2, is_gradient=True),
    "FusedBatchNormGradV3": partial(_batch_norm, version=3, is_gradient=True),
}
