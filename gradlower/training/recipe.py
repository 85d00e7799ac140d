"""What a user asks of `trainable`, checked."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from numbers import Integral, Real

from gradlower.errors import InputError, plural, suggest
from gradlower.training.layers import Layer, Weight

_MAX_COUNT = 1 << 20
_MOST_LISTED = 8


@dataclass(frozen=True)
class Recipe:
    """The fields are the command's flags."""

    loss: str
    optimizer: str = "adam"
    learning_rate: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    layers: str | Sequence[str] = "all"
    lora: int | None = None
    classes: int | None = None
    accumulate: int | None = None
    head: str | None = None

    def __post_init__(self) -> None:
        for name in ("loss", "optimizer"):
            self._require(name, isinstance(getattr(self, name), str), "a name")
        for name in ("lora", "classes", "accumulate"):
            count = getattr(self, name)
            is_count = (
                type(count) is not bool and isinstance(count, Integral) and 0 < int(count) <= _MAX_COUNT
            )
            self._require(name, count is None or is_count, f"a whole number from 1 to {_MAX_COUNT}")
        for name, most in (("learning_rate", 1e30), ("weight_decay", 1e30), ("momentum", 1)):
            number = getattr(self, name)
            is_fine = isinstance(number, Real) and not math.isnan(number) and 0 <= float(number) <= most
            wanted = "a number from 0 to 1" if most == 1 else "a finite number of 0 or more"
            self._require(name, number is None or is_fine, wanted)
        is_words = isinstance(self.layers, Sequence) and all(isinstance(x, str) for x in self.layers)
        self._require("layers", is_words and bool(self._words), "all, last:N, biases or name patterns")

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise InputError(f"--{name.replace('_', '-')} takes {wanted}, not {getattr(self, name)!r}")

    @property
    def _words(self) -> list[str]:
        lists = [self.layers] if isinstance(self.layers, str) else self.layers
        return [word.strip() for text in lists for word in text.split(",") if word.strip()]

    def chosen_weights(self, layers: Sequence[Layer]) -> set[Weight]:
        """What any word of `--layers` picks."""
        return {weight for word in self._words for weight in _picked(word, layers)}


def _picked(word: str, layers: Sequence[Layer]) -> list[Weight]:
    if word.startswith("last:"):
        if not re.fullmatch(r"\d{1,9}", count := word.removeprefix("last:")) or int(count) == 0:
            raise InputError(f"--layers last:N takes a whole number of 1 or more, not '{count}'")
        if int(count) > len(layers):
            has = plural(len(layers), "layer")
            raise InputError(f"--layers {word} asks for too many: the model has {has}; use --layers all")
        return [weight for layer in layers[-int(count) :] for weight in layer.weights]
    found = [
        weight
        for layer in layers
        for weight in layer.weights
        if word == "all" or (weight.is_bias if word == "biases" else _matches(weight.name, word))
    ]
    if not found and word == "biases":
        raise InputError(
            "--layers biases finds none; a converter drops a dense layer's bias that is all zeros"
        )
    if not found:
        names = [layer.name for layer in layers]
        listed = ", ".join(["..."] * (len(names) > _MOST_LISTED) + names[-_MOST_LISTED:])
        raise InputError(
            f"--layers '{word}' matches none of the layers ({listed}), which `gradlower inspect` lists"
            + suggest(word, [*names, "all", "biases"])
        )
    return found


def _matches(name: str, pattern: str) -> bool:
    """A pattern may name a weight, its layer or a block of layers."""
    parts = name.split("/")
    paths = ("/".join(parts[: length + 1]) for length in range(len(parts)))
    return any(path == pattern or fnmatchcase(path, pattern) for path in paths)
