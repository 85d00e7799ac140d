"""Ops that slide a window over an image: convolutions and pools, with their gradient ops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from gradlower.dialects.attributes import Kind, choice
from gradlower.dialects.dtypes import FLOAT, REAL
from gradlower.dialects.sizes import Dim, IllTyped, Shape, Size, Unknown, same_shape, same_size
from gradlower.dialects.table import Attributes, op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.elementwise import first_shape

Item = TypeVar("Item")


@dataclass(frozen=True)
class Slide:
    """How a window of `taps` elements moves along one axis, to `count` places."""

    taps: int
    stride: int
    dilation: int
    count: Dim
    padding_before: Dim


def to_channels_last(items: Sequence[Item], layout: str) -> list[Item]:
    """One item for each axis, reordered from `layout`."""
    return [items[0], *items[2:], items[1]] if layout.startswith("NC") else list(items)


def _in_layout(shape: Shape, layout: str) -> Shape:
    return (shape[0], shape[-1], *shape[1:-1]) if layout.startswith("NC") else shape


def _image(tensor: Tensor, attributes: Attributes, name: str = "x") -> Shape:
    layout = attributes["data_format"]
    return tuple(to_channels_last(tensor.dims_of_rank(len(layout), name), layout))


def spatial(attributes: Attributes, name: str) -> list[int]:
    """An attribute that has a number for each axis, without those for the batch and the channels."""
    layout = attributes["data_format"]
    numbers = list(attributes.get(name, [1] * len(layout)))
    if len(numbers) != len(layout) or min(numbers) < 1:
        raise IllTyped(f"'{name}' must be {len(layout)} positive numbers, not {numbers}")
    batch, *inner, channels = to_channels_last(numbers, layout)
    if batch != 1 or channels != 1:
        raise Unknown(f"'{name}' is {numbers}, but only 1 is supported for the batch and the channels")
    return inner


def _explicit_paddings(attributes: Attributes) -> list[tuple[int, int]]:
    layout, amounts = attributes["data_format"], list(attributes.get("explicit_paddings", ()))
    if attributes["padding"] != "EXPLICIT":
        return [(0, 0)] * (len(layout) - 2)
    if len(amounts) != 2 * len(layout) or min(amounts) < 0:
        raise IllTyped(f"'explicit_paddings' must be {2 * len(layout)} numbers of 0 or more, not {amounts}")
    batch, *inner, channels = to_channels_last(list(zip(amounts[::2], amounts[1::2], strict=True)), layout)
    if any(batch + channels):
        raise IllTyped(f"'explicit_paddings' must not pad the batch or the channels, as {amounts} does")
    return inner


def _slide(size: Dim, taps: int, stride: int, dilation: int, padding: tuple[int, int] | None) -> Slide:
    """A `padding` of None is SAME."""
    extent = (taps - 1) * dilation + 1
    if padding is None:
        count = (size + (stride - 1)) // stride
        missing = (count - 1) * stride + extent - size
        before = max(missing, 0) // 2 if isinstance(missing, int) else Size.fresh()
        return Slide(taps, stride, dilation, count, before)
    count = (size + (sum(padding) - extent + stride)) // stride
    if isinstance(count, int) and count < 0:
        raise IllTyped(f"a window of {extent} does not fit in a size of {size + sum(padding)}")
    return Slide(taps, stride, dilation, count, padding[0])


def slides(image: Sequence[Dim], taps: Sequence[Dim], attributes: Attributes) -> list[Slide]:
    """One for each spatial axis of a channels-last shape."""
    if any(isinstance(count, Size) for count in taps):
        raise Unknown("the filter's size must be known at compile time")
    steps = spatial(attributes, "strides"), spatial(attributes, "dilations"), _explicit_paddings(attributes)
    return [
        _slide(size, int(count), stride, dilation, None if attributes["padding"] == "SAME" else padding)
        for size, count, stride, dilation, padding in zip(image[1:-1], taps, *steps, strict=True)
    ]


def _slid(image: Shape, taps: Sequence[Dim], channels: Dim, attributes: Attributes) -> Shape:
    counts = (slide.count for slide in slides(image, taps, attributes))
    return _in_layout((image[0], *counts, channels), attributes["data_format"])


def _convolved(x: Tensor, filter: Tensor, **attributes: Any) -> Shape:
    image = _image(x, attributes)
    *taps, inputs, outputs = filter.dims_of_rank(len(image), "filter")
    channels = image[-1]
    is_static = isinstance(channels, int) and isinstance(inputs, int) and isinstance(outputs, int)
    if is_static and (int(channels) % int(inputs) or int(outputs) % int(channels // inputs)):
        raise IllTyped(f"a filter of {filter} does not divide {channels} channels into equal groups")
    return _slid(image, taps, outputs, attributes)


def _convolved_depthwise(x: Tensor, filter: Tensor, **attributes: Any) -> Shape:
    image = _image(x, attributes)
    *taps, inputs, multiplier = filter.dims_of_rank(len(image), "filter")
    return _slid(image, taps, same_size(inputs, image[-1]) * multiplier, attributes)


def _pooled(x: Tensor, **attributes: Any) -> Shape:
    image = _image(x, attributes)
    return _slid(image, spatial(attributes, "ksize"), image[-1], attributes)


def _checked(operand: Tensor, forward: Shape, dy: Tensor) -> Shape:
    """The shape of an operand's gradient, provided that `dy` fits the forward op's result."""
    same_shape(dy.dims_of_rank(len(forward), "dy"), forward)
    return operand.dims_of_rank(len(forward), "x")


def _of_sizes(sizes: Tensor, like: Tensor) -> Tensor:
    return Tensor(like.dtype, tuple(sizes.sizes))


def _convolution_input(sizes: Tensor, filter: Tensor, dy: Tensor, attributes: Attributes) -> Tensor:
    """Two sizes are the height and width alone. Of the others, `dy` may know the batch size better."""
    layout, given = attributes["data_format"], sizes.sizes
    batch = _image(dy, attributes, "dy")[0]
    if len(given) == 2:
        return Tensor(dy.dtype, _in_layout((batch, *given, filter.dims[-2]), layout))
    return Tensor(dy.dtype, (same_size(given[0], batch), *given[1:]))


def _convolution(forward: str, for_input: str, for_filter: str, shape: Any, attributes: Any) -> list[Any]:
    def input_shape(sizes: Tensor, filter: Tensor, dy: Tensor, **given: Any) -> Shape:
        x = _convolution_input(sizes, filter, dy, given)
        return _checked(x, shape(x, filter, **given), dy)

    def filter_shape(x: Tensor, sizes: Tensor, dy: Tensor, **given: Any) -> Shape:
        filter = _of_sizes(sizes, x)
        return _checked(filter, shape(x, filter, **given), dy)

    return [
        op(forward, "x, filter -> T", shape, takes=REAL, **attributes),
        op(for_input, "sizes:int, filter, dy -> T", input_shape, takes=REAL, **attributes),
        op(for_filter, "x, sizes:int, dy -> T", filter_shape, takes=REAL, **attributes),
    ]


def _max_pool_grad_shape(x: Tensor, y: Tensor, dy: Tensor, **attributes: Any) -> Shape:
    return _checked(x, _pooled(x, **attributes), dy)


def _max_pool_grad_grad_shape(x: Tensor, y: Tensor, ddx: Tensor, **attributes: Any) -> Shape:
    return _pooled(x.merged(ddx), **attributes)


def _avg_pool_grad_shape(sizes: Tensor, dy: Tensor, **attributes: Any) -> Shape:
    x = _of_sizes(sizes, dy)
    return _checked(x, _pooled(x, **attributes), dy)


def _of_v2_pool(shape: Any) -> Any:
    """The V2 pools take `ksize` and `strides` as their last operands."""

    def shape_of_v2(*operands: Tensor, **attributes: Any) -> Any:
        *data, ksize, strides = operands
        return shape(*data, ksize=ksize.ints, strides=strides.ints, **attributes)

    return shape_of_v2


_PADDING = choice("SAME", "VALID", required=True)
_EXPLICIT = {"padding": choice("SAME", "VALID", "EXPLICIT", required=True), "explicit_paddings": ()}
_2D: dict[str, Any] = {"padding": _PADDING, "data_format": choice("NHWC", "NCHW")}
_3D: dict[str, Any] = {"padding": _PADDING, "data_format": choice("NDHWC", "NCDHW")}
_CONV_2D: dict[str, Any] = {**_2D, **_EXPLICIT, "strides": Kind.INTS, "dilations": (1,) * 4}
_CONV_3D: dict[str, Any] = {**_3D, "strides": Kind.INTS, "dilations": (1,) * 5}
_POOL: dict[str, Any] = {"ksize": Kind.INTS, "strides": Kind.INTS}
_MAX_POOL: dict[str, Any] = {**_POOL, **_2D, **_EXPLICIT}
_WINDOW = "ksize:int, strides:int -> T"

TABLE = [
    *_convolution("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", _convolved, _CONV_2D),
    *_convolution("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", _convolved, _CONV_3D),
    *_convolution(
        "DepthwiseConv2dNative",
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
        _convolved_depthwise,
        _CONV_2D,
    ),
    op("Conv2DBackpropInputV2", "x, filter, dy -> T", first_shape, takes=REAL, **_CONV_2D),
    op("Conv2DBackpropFilterV2", "x, filter, dy -> T", lambda x, w, dy: w.shape, takes=REAL, **_CONV_2D),
    op("MaxPool", "x -> T", _pooled, takes=REAL, **_MAX_POOL),
    op("MaxPoolV2", f"x, {_WINDOW}", _of_v2_pool(_pooled), takes=REAL, **_2D),
    op("MaxPool3D", "x -> T", _pooled, takes=FLOAT, **_POOL, **_3D),
    op("MaxPoolGrad", "x, y, dy -> T", _max_pool_grad_shape, takes=REAL, **_MAX_POOL),
    op("MaxPoolGradV2", f"x, y, dy, {_WINDOW}", _of_v2_pool(_max_pool_grad_shape), takes=REAL, **_2D),
    op("MaxPool3DGrad", "x, y, dy -> T", _max_pool_grad_shape, takes=FLOAT, **_POOL, **_3D),
    op("MaxPoolGradGrad", "x, y, ddx -> T", _max_pool_grad_grad_shape, takes=REAL, **_POOL, **_2D),
    op("MaxPool3DGradGrad", "x, y, ddx -> T", _max_pool_grad_grad_shape, takes=FLOAT, **_POOL, **_3D),
    op("AvgPool", "x -> T", _pooled, takes=FLOAT, **_POOL, **_2D),
    op("AvgPool3D", "x -> T", _pooled, takes=FLOAT, **_POOL, **_3D),
    op("AvgPoolGrad", "sizes:int, dy -> T", _avg_pool_grad_shape, takes=FLOAT, **_POOL, **_2D),
    op("AvgPool3DGrad", "sizes:int, dy -> T", _avg_pool_grad_shape, takes=FLOAT, **_POOL, **_3D),
]
