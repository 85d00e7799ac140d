"""Operator versions, from the table in patterns/targets/tflite/versions.toml."""

from __future__ import annotations

import tomllib
from functools import cache
from importlib.resources import files

from gradlower.backends.tflite.limits import by_name
from gradlower.dialects.operation import TableOp
from gradlower.dialects.tensor import Tensor


def version_of(op: TableOp) -> int:
    """The version of a builtin that first took such operands and options."""
    versions = _table().get(op.name, {})
    traits = _traits(op) if versions else set()
    return max((int(version) for version, some in versions.items() if traits & set(some.split())), default=1)


@cache
def _table() -> dict[str, dict[str, str]]:
    file = files("gradlower.patterns").joinpath("targets", "tflite", "versions.toml")
    return by_name(tomllib.loads(file.read_text("utf-8")))


def _traits(op: TableOp) -> set[str]:
    operands = [Tensor.of_type(operand.type) for operand in op.operands]
    shapes = [operand.shape or () for operand in operands]
    rank = max(map(len, shapes), default=0)
    traits = {"any", f"rank_{rank}", f"operands_{len(operands)}"}
    traits.update(operand.dtype.name for operand in operands[:1])
    traits.update(f"to_{Tensor.of_type(result.type).dtype.name}" for result in op.results[:1])
    traits.update(name for name, spec in op.row.attributes.items() if op.attrs.get(name) != spec.default)
    if len(set(shapes)) > 1:
        traits.add(f"broadcast_{rank}")
    if len({shape[3] for shape in shapes[:2] if len(shape) == 4 and isinstance(shape[3], int)}) > 1:
        traits.add("grouped")
    return traits
