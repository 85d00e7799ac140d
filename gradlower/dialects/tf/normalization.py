"""Batch normalisation and local response normalisation, with their gradient ops."""

from typing import Any

from gradlower.dialects.attributes import choice
from gradlower.dialects.dtypes import FLOAT
from gradlower.dialects.sizes import IllTyped, Shape, same_shape
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.windows import to_channels_last


def _image_and_channels(x: Tensor, layout: str, *per_channel: Tensor) -> tuple[Shape, Shape]:
    # TensorFlow's kernel reads only the channels' place from the layout, and takes either rank.
    image = x.dims if x.shape and x.rank in (4, 5) else x.dims_of_rank(len(layout), "x")
    channels: Shape = (to_channels_last(image, layout)[-1],)
    for vector in per_channel:
        channels = same_shape(channels, vector.dims_of_rank(1, "scale, offset, mean and variance"))
    return image, channels


def _batch_norm_shapes(x: Tensor, *vectors: Tensor, **attributes: Any) -> list[Shape]:
    ignores_moments = attributes["is_training"] and attributes["exponential_avg_factor"] == 1
    used = vectors[:2] if ignores_moments else vectors
    image, channels = _image_and_channels(x, attributes["data_format"], *used)
    return [image, *[channels] * 4]


def _batch_norm_grad_shapes(dy: Tensor, x: Tensor, *vectors: Tensor, data_format: str) -> list[Shape]:
    image, channels = _image_and_channels(x.merged(dy), data_format, *vectors[:3])
    return [image, channels, channels, (0,), (0,)]


def _response_shape(x: Tensor, *others: Tensor, depth_radius: int) -> Shape:
    if depth_radius < 0:
        raise IllTyped(f"'depth_radius' must be 0 or more, not {depth_radius}")
    for other in others:
        x = x.merged(other)
    return x.dims_of_rank(4, "x")


_NORM: dict[str, Any] = {
    "takes": FLOAT,
    "epsilon": 1e-4,
    "data_format": choice("NHWC", "NCHW", "NDHWC", "NCDHW"),
    "is_training": True,
}
_RESPONSE: dict[str, Any] = {"takes": FLOAT, "depth_radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5}
_FORWARD = "x, scale:U, offset:U, mean:U, variance:U -> T, U, U, U, U"
_BACKWARD = "dy, x, scale:U, mean:U, variance:U"

TABLE = [
    op("FusedBatchNorm FusedBatchNormV2", _FORWARD, _batch_norm_shapes, exponential_avg_factor=1.0, **_NORM),
    op(
        "FusedBatchNormV3",
        f"{_FORWARD}, U",
        lambda *operands, **attributes: [*_batch_norm_shapes(*operands, **attributes), ()],
        exponential_avg_factor=1.0,
        **_NORM,
    ),
    op(
        "FusedBatchNormGrad FusedBatchNormGradV2",
        f"{_BACKWARD} -> T, U, U, U, U",
        _batch_norm_grad_shapes,
        **_NORM,
    ),
    op("FusedBatchNormGradV3", f"{_BACKWARD}, reserved:U -> T, U, U, U, U", _batch_norm_grad_shapes, **_NORM),
    op("LRN", "x -> T", _response_shape, **_RESPONSE),
    op(
        "LRNGrad",
        "dy, x, y -> T",
        lambda dy, x, y, depth_radius: _response_shape(x, dy, y, depth_radius=depth_radius),
        **_RESPONSE,
    ),
]
