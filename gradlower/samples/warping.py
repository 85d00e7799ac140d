"""Samples of projective transforms of images."""

import numpy as np

from gradlower.samples.draw import Draw, Generator, Sample


def _warp(draw: Draw, has_fill: bool) -> Sample:
    images = draw.floats([draw.batch, *draw.sizes(2, 1, 5), draw.integer(1, 3)])
    # A shift may go round the image several times. The projection stays far from 0.
    scales = [1, 1, draw.pick(2, 12), 1, 1, draw.pick(2, 12), 0.05, 0.05]
    transforms = (draw.floats([draw.pick(draw.batch, 1), 8], -1, 1).real * scales).astype(np.float32)
    return Sample(
        images,
        transforms,
        draw.sizes(2, 2, 5),
        *[draw.floats([]).real.astype(np.float32)] * has_fill,
        interpolation=draw.pick("BILINEAR", "NEAREST"),
        fill_mode=draw.pick("CONSTANT", "REFLECT", "WRAP", "NEAREST"),
    )


SAMPLES: dict[str, Generator] = {
    "ImageProjectiveTransformV2": lambda draw: _warp(draw, has_fill=False),
    "ImageProjectiveTransformV3": lambda draw: _warp(draw, has_fill=True),
}
