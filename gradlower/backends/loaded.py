"""What `gradlower.Runner` asks of a back end about a file that it wrote.

A back end's `__init__` maps each suffix in `LOADERS` to a module whose `load(path: Path)` gives a `Loaded`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from gradlower.dialects.dtypes import Array


class TensorSpec(NamedTuple):
    """The shape, with None for a size that is free, and the element type of an array."""

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


class Signature(NamedTuple):
    """The inputs and the outputs of one entry point, by name."""

    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]


class Loaded(Protocol):
    """A compiled file on its runtime, with its variables at their initial values.

    The caller has checked each array against its spec, and made it contiguous, aligned and native in byte
    order. The arrays that come back belong to the caller.
    """

    @property
    def signatures(self) -> Mapping[str, Signature]: ...

    @property
    def weights(self) -> Mapping[str, TensorSpec] | None:
        """The variables under the names of `--weights-io`, or None if the file gives no access to them."""

    def call(self, signature: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Raises a GradlowerError if a run-time check fails."""

    def get_weights(self) -> dict[str, Array]: ...

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        """Takes all of `weights`."""
