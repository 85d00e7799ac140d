"""The geometry of sliding windows and of resized images."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradlower.dialects.dtypes import Array
from gradlower.dialects.sizes import Dim, Size, Unknown
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf import windows


@dataclass(frozen=True)
class WindowAxis:
    """A window's way along one axis of an image, which margins make a whole number of strides long."""

    axis: int
    taps: int
    stride: int
    count: int  # How many places the window takes.
    offsets: list[int]  # Where each tap lies at the first of them.
    margins: list[int]  # Before and after the image. A negative one cuts off what no window reads.
    length: int  # Of the image with its margins.

    @property
    def size(self) -> int:
        """The length of the image alone."""
        return self.length - sum(self.margins)

    @property
    def reach(self) -> int:
        """How far the last tap lies from the first."""
        return max(self.offsets)

    @property
    def backwards(self) -> WindowAxis:
        """How each element sees the results that it went into, once those lie a stride apart."""
        margins = [self.reach - self.margins[0], self.size + self.margins[0] - self.count * self.stride]
        offsets = [self.reach - offset for offset in self.offsets]
        return WindowAxis(self.axis, self.taps, 1, self.size, offsets, margins, self.size + self.reach)

    @property
    def tiles(self) -> bool:
        """Whether the windows lie side by side, without gap or overlap."""
        return self.offsets == list(range(self.stride))

    @property
    def inside(self) -> list[int]:
        """At each place, how many taps lie on the image and not on a margin."""
        places = np.add.outer(np.arange(self.count) * self.stride, self.offsets)
        is_inside = (places >= self.margins[0]) & (places < self.length - self.margins[1])
        return list(map(int, is_inside.sum(1)))

    @property
    def phases(self) -> list[list[int]]:
        """Each position within a stride that some tap reads, with the number of unread ones after it."""
        read = sorted({offset % self.stride for offset in self.offsets})
        return [[at, after - at - 1] for at, after in zip(read, [*read[1:], self.stride], strict=True)]


def _known(size: Dim) -> int:
    if isinstance(size, Size):
        raise Unknown("only the batch size may be unknown here; export the model with a fixed image size")
    return size


def _window_axis(axis: int, size: int, slide: windows.Slide) -> WindowAxis:
    offsets = [tap * slide.dilation for tap in range(slide.taps)]
    count, before = _known(slide.count), _known(slide.padding_before)
    if not count or not offsets:
        raise Unknown("an empty window, or one that fits nowhere in the image, is not supported")
    stride = slide.stride if count > 1 else offsets[-1] + 1  # A window that never moves tiles.
    length = (count + offsets[-1] // stride) * stride
    return WindowAxis(axis, slide.taps, stride, count, offsets, [before, length - before - size], length)


def window_over(x: Tensor, taps: list[Dim], attributes: Mapping[str, Any]) -> list[WindowAxis]:
    """A window of `taps` elements on a channels-last image, with an op's strides, dilations and padding."""
    if is_channels_first(attributes):
        raise Unknown("it needs the channels last")
    sizes = [_known(size) for size in x.dims[1:]]
    slides = windows.slides(x.dims, taps, attributes)
    return [_window_axis(axis + 1, sizes[axis], slide) for axis, slide in enumerate(slides)]


def spatial(attributes: Mapping[str, Any], name: str) -> list[int]:
    """An op's `ksize`, `strides` or `dilations` without the batch and the channels."""
    return windows.spatial(attributes, name)


def is_channels_first(attributes: Mapping[str, Any]) -> bool:
    """Whether an op's `data_format` is NCHW or NCDHW."""
    return str(attributes["data_format"]).startswith("NC")


def channels_last_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of a channels-first window op, for the same op on transposed images."""
    layout = attributes["data_format"]
    moved = {**attributes, "data_format": "".join(windows.to_channels_last(layout, layout))}
    for name in moved.keys() & {"ksize", "strides", "dilations"}:
        moved[name] = windows.to_channels_last(moved[name], layout)
    if amounts := moved.get("explicit_paddings"):
        moved["explicit_paddings"] = [*amounts[:2], *amounts[4:], *amounts[2:4]]
    return moved


def least_number(x: Tensor) -> float:
    """What no element of the type of `x` is less than."""
    return int(np.iinfo(x.dtype.numpy).min) if x.dtype.kind == "int" else -np.inf


@dataclass(frozen=True)
class Resampling:
    """For each new pixel of an axis: the old ones around it, and how far it lies towards `upper`."""

    nearest: list[int]
    lower: list[int]
    upper: list[int]
    fraction: list[float]


def resampling(old: Dim, new: Dim, mode: Mapping[str, bool]) -> Resampling:
    """Computes in f32 as TensorFlow does, because the rounding decides which pixel is nearest."""
    old, new = _known(old), _known(new)
    corner, half = int(mode["align_corners"] and new > 1), np.float32(mode["half_pixel_centers"] / 2)
    centres = (np.arange(new, dtype=np.float32) + half) * (
        np.float32(old - corner) / np.float32(new - corner)
    )
    places = centres - half
    pixels = np.floor(centres.astype(float) + mode["align_corners"] / 2), np.floor(places), np.ceil(places)
    nearest, lower, upper = (np.clip(found, 0, old - 1).astype(int).tolist() for found in pixels)
    return Resampling(nearest, lower, upper, (places - np.floor(places)).tolist())


def sparse_matrix(rows: int, *entries: list[list[Any]]) -> Array:
    """Each argument after the first is [row numbers, weights], with one of either for every column."""
    matrix = np.zeros((rows, len(entries[0][0])))
    for numbers, weights in entries:
        matrix[numbers, range(len(numbers))] += weights
    return matrix
