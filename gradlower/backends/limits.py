"""The limits of a runtime's kernels, which a target's .toml files list."""

from __future__ import annotations

from dataclasses import dataclass

from gradlower.analysis.facts import Facts
from gradlower.dialects.dtypes import ABSENT, I8, I16, U8
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import product
from gradlower.dialects.tensor import Tensor

_LEVELS = {"INT8": I8, "UINT8": U8, "INT16": I16}


@dataclass(frozen=True)
class Limits:
    """What one kernel accepts. The fields are the keys of an entry in the target's .toml files."""

    types: str | None = None  # The element types of the data.
    data: int = 0  # Which operand that is.
    indices: str | None = None  # The element types of the other integer operands.
    results: str | None = None
    rank: int | None = None
    constant: tuple[int, ...] = ()  # The operands that must be constants.
    operands: int | None = None  # How many there may be.
    axes: int | None = None  # How many a reduction takes at once.
    taps: int | None = None  # How many elements a pool's window may hold.
    step: int | None = None  # The largest stride or dilation.

    def why_exceeded(self, op: TableOp, facts: Facts) -> str | None:
        operands, results = (list(map(as_levels, facts.of(side))) for side in (op.operands, op.results))
        data = operands[self.data : self.data + 1]
        indices = [
            facts[x] for i, x in enumerate(op.operands) if facts[x].dtype.kind == "int" and i != self.data
        ]
        for role, allowed, tensors in (
            ("", self.types, data),
            (" indices", self.indices, indices),
            (" results", self.results, results),
        ):
            for tensor in tensors if allowed else ():
                if allowed and tensor.dtype.name not in allowed.split():
                    return f"takes {', '.join(allowed.split())}{role}, not {tensor.dtype}"
        ranks = [len(x.shape or ()) for x in (*operands, *results) if x.dtype is not ABSENT]
        if self.rank is not None and max(ranks, default=0) > self.rank:
            return f"takes ranks up to {self.rank}, not {max(ranks)}"
        if self.operands is not None and len(operands) > self.operands:
            return f"takes up to {self.operands} operands, not {len(operands)}"
        if self.axes is not None and operands[1].is_static and product(operands[1].dims) > self.axes:
            return f"takes up to {self.axes} axes at once"
        if self.taps is not None and op.attrs["filter_height"] * op.attrs["filter_width"] > self.taps:
            return f"is accurate for windows of up to {self.taps} elements"
        for name, step in op.attrs.items() if self.step else ():
            if name.startswith(("stride", "dilation")) and step > self.step:
                return f"takes strides and dilations up to {self.step}, not {step}"
        for position in self.constant:
            if position < len(operands) and operands[position].constant is None:
                return f"needs a constant as operand {position}"
        return None


def as_levels(tensor: Tensor) -> Tensor:
    """A quantised tensor counts as one of integers."""
    element = getattr(tensor.dtype.attribute, "element", None)
    return Tensor(_LEVELS[element.data], tensor.shape) if element and element.data in _LEVELS else tensor
