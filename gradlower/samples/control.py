"""Samples for conditions."""

from gradlower.samples.draw import Generator, Sample

SAMPLES: dict[str, Generator] = {
    "ToBool": lambda draw: Sample(draw.pick(draw.bools, draw.floats)(draw.shape(0, 1))),
}
