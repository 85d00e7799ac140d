"""Ops that resample an image to another size or by a projective transform, with their gradient ops."""

from typing import Any

from gradlower.dialects.attributes import choice
from gradlower.dialects.dtypes import FLOAT, REAL
from gradlower.dialects.sizes import IllTyped, Shape, same_size
from gradlower.dialects.table import op
from gradlower.dialects.tensor import Tensor


def _check_mode(align_corners: bool, half_pixel_centers: bool) -> None:
    if align_corners and half_pixel_centers:
        raise IllTyped("cannot have both 'align_corners' and 'half_pixel_centers'")


def _resized(x: Tensor, size: Tensor, **mode: bool) -> Shape:
    _check_mode(**mode)
    batch, _, _, channels = x.dims_of_rank(4, "x")
    if len(sizes := size.sizes) != 2 or 0 in sizes:
        raise IllTyped(f"'size' must be a positive height and width, not {sizes}")
    return (batch, *sizes, channels)


def _bilinear_grad_shape(dy: Tensor, x: Tensor, **mode: bool) -> Shape:
    _check_mode(**mode)
    upstream, image = dy.dims_of_rank(4, "dy"), x.dims_of_rank(4, "x")
    return (same_size(image[0], upstream[0]), *image[1:3], same_size(image[3], upstream[3]))


def _warped(x: Tensor, transforms: Tensor, size: Tensor, *fill: Tensor) -> Shape:
    shape = _resized(x, size, align_corners=False, half_pixel_centers=False)
    count, numbers = transforms.dims_of_rank(2, "transforms")
    same_size(numbers, 8)
    if isinstance(count, int) and count != 1:
        same_size(count, shape[0])
    return shape


_WARP = "x, transforms:f32, size:int"
_WARPING: dict[str, Any] = {
    "interpolation": choice("NEAREST", "BILINEAR", required=True),
    "fill_mode": choice("CONSTANT", "REFLECT", "WRAP", "NEAREST"),
}
_MODE: dict[str, Any] = {"align_corners": False, "half_pixel_centers": False}

TABLE = [
    op("ResizeBilinear", "x, size:int -> f32", _resized, takes=REAL, **_MODE),
    op("ResizeBilinearGrad", "dy:f32, x -> T", _bilinear_grad_shape, takes=FLOAT, **_MODE),
    op("ResizeNearestNeighbor", "x, size:int -> T", _resized, takes=REAL, **_MODE),
    op("ResizeNearestNeighborGrad", "dy, size:int -> T", _resized, takes=REAL, **_MODE),
    op("ImageProjectiveTransformV2", f"{_WARP} -> T", _warped, takes=REAL, **_WARPING),
    op("ImageProjectiveTransformV3", f"{_WARP}, fill:f32 -> T", _warped, takes=REAL, **_WARPING),
]
