"""What gradient rules say to the driver that applies them, and the arithmetic on Einsum's equations."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

from xdsl.ir import OpResult, SSAValue

from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.linalg import einsum_labels
from gradlower.rules.builder import Builder


class Derivation(Enum):
    FROM_LOWERING = "differentiate the ops that this one lowers to"


def from_lowering() -> Derivation:
    """As a formula: the gradient is that of the op's rule in patterns/lower."""
    return Derivation.FROM_LOWERING


def is_zero(builder: Builder, x: SSAValue) -> bool:
    """Whether `x` is filled with zeros, as the upstream gradient of an unused result is."""
    if not isinstance(x, OpResult) or x.op.name not in ("tf.Fill", "tf.ZerosLike"):
        return False
    filling = builder.facts[x.op.operands[-1]].constant
    return x.op.name == "tf.ZerosLike" or (filling is not None and not filling.any())


@dataclass(frozen=True)
class SwappedEinsum:
    equation: str  # Its operands are the old result, then the other old operands.
    surplus: list[int]  # The axes of its result that only the others' ellipses have.
    missing: list[int]  # The axes of the operand that its result lacks.
    diagonals: list[tuple[int, int]]  # Axes of the operand that share a label.


def swapped_einsum(equation: str, operands: list[Tensor], index: int) -> SwappedEinsum:
    """The equation that has one operand's term as its result, and the old result's as an operand."""
    *terms, result = re.split(",|->", equation.replace(" ", ""))
    *labelled, result_labels = einsum_labels(equation, [x.rank for x in operands])
    own, labels = terms.pop(index), labelled[index]
    named = "".join([result, *terms])
    before, _, after = own.partition("...") if "..." in own else ("", "", own)
    kept = [letter for letter in dict.fromkeys(before + after) if letter in named]
    leading = sum(letter in before for letter in kept)
    swapped = "".join([*kept[:leading], "..." * ("..." in result), *kept[leading:]])
    surplus = sum(label not in labels for label in result_labels if label.startswith("-"))
    repeats = [(labels.index(label), axis) for axis, label in enumerate(labels) if label in labels[:axis]]
    unnamed = [axis for axis, label in enumerate(labels) if label not in kept and not label.startswith("-")]
    return SwappedEinsum(
        f"{','.join([result, *terms])}->{swapped}",
        list(range(leading, leading + surplus)),
        sorted({*unnamed, *(axis for _, axis in repeats)}),
        repeats,
    )
