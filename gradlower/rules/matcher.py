"""Matches a pattern against an op."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Attribute, OpResult, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.dtypes import ABSENT
from gradlower.dialects.operation import TableOp, device_of
from gradlower.dialects.table import ValueSpec, rounded
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.verbatim import is_verbatim
from gradlower.rules.calls import as_lists
from gradlower.rules.model import Bind, BindConstant, BindRun, Equals, OpPattern, Pattern

Bindings: TypeAlias = dict[str, Any]
_RUN = ValueSpec("", "", repeats=True)


class Matcher:
    def __init__(self, facts: Facts, device: Attribute | None = None) -> None:
        """With a `device`, no op matches that is placed on another one."""
        self._facts, self._device = facts, device
        self.mismatch = ""  # Why the last attempt failed.

    def matches(self, pattern: OpPattern, op: TableOp, bound: Bindings) -> Iterator[Bindings]:
        """Each way in which `op` fits. The operands of a commutative op are tried in both orders."""
        if is_verbatim(op):
            self.mismatch = "the op is kept as its file had it"
            return
        if self._device and device_of(op) not in (None, self._device):
            self.mismatch = f"'{op.name}' is on another device"
            return
        bound = dict(bound)
        if (op.row.attributes or pattern.rest) and not self._attributes(pattern, op, bound):
            return
        operands = tuple(op.operands)
        specs = op.row.operand_specs(len(operands))
        goals = self._aligned(pattern.operands, operands, specs)
        if goals is None:
            self.mismatch = f"'{op.name}' has {len(operands)} operands"
            return
        yield from self._all(goals, bound)
        if "commutative" in op.row.families and operands[0] is not operands[1]:
            yield from self._all(self._aligned(pattern.operands, operands[::-1], specs) or [], bound)

    @staticmethod
    def _aligned(
        patterns: Sequence[Pattern], operands: Sequence[SSAValue], specs: Sequence[ValueSpec]
    ) -> list[tuple[Pattern, Any, ValueSpec]] | None:
        at = next((i for i, pattern in enumerate(patterns) if type(pattern) is BindRun), None)
        if at is None:
            return (
                list(zip(patterns, operands, specs, strict=True)) if len(patterns) == len(operands) else None
            )
        end = len(operands) - (len(patterns) - at - 1)
        if end < at:
            return None
        grouped = [*operands[:at], list(operands[at:end]), *operands[end:]]
        return list(zip(patterns, grouped, [*specs[:at], _RUN, *specs[end:]], strict=True))

    def _all(self, goals: Sequence[tuple[Pattern, Any, ValueSpec]], bound: Bindings) -> Iterator[Bindings]:
        bound = dict(bound)
        for position, (pattern, value, spec) in enumerate(goals):
            if not isinstance(pattern, OpPattern):
                if not self._leaf(pattern, value, spec, bound):
                    return
                continue
            self._facts.context_reads += 1
            if not (
                isinstance(value, OpResult)
                and value.op.name == pattern.row.name
                and value.index == pattern.result
            ):
                self.mismatch = f"an operand does not come from '{pattern.row.name}'"
            elif self._bind(pattern.name, value, bound):
                for inner in self.matches(pattern, value.op, bound):  # type: ignore[arg-type]
                    yield from self._all(goals[position + 1 :], inner)
            return
        yield bound

    def _leaf(self, pattern: Pattern, value: Any, spec: ValueSpec, bound: Bindings) -> bool:
        if isinstance(pattern, Bind | BindRun):
            return self._bind(pattern.name, value, bound)
        tensor = self._facts[value]
        # Sizes, axes and indices become plain numbers and lists. Data stays a tensor.
        is_index = spec.element == "int" or (spec.element == "any" and tensor.dtype.kind == "int")
        if spec.is_one_integer and tensor.value is not None and tensor.value.shape == (1,):
            tensor = Tensor(tensor.dtype, (), tensor.value.reshape(()))
        if isinstance(pattern, Equals):
            self.mismatch = f"an operand is not {pattern.value}"
            return _equals(tensor, pattern.value, is_index)
        assert isinstance(pattern, BindConstant)
        if tensor.constant is not None:
            return self._bind(pattern.name, tensor.constant.tolist() if is_index else value, bound)
        if pattern.allows_sizes and tensor.value is not None and None not in tensor.value.ravel().tolist():
            return self._bind(pattern.name, tensor.value.tolist(), bound)
        self.mismatch = f"'{pattern.name}' must be known at compile time, but is computed at run time"
        return False

    def _bind(self, name: str | None, value: Any, bound: Bindings) -> bool:
        if name is None or name == "_" or bound.setdefault(name, value) is value or bound[name] == value:
            return True
        self.mismatch = f"the two uses of '{name}' differ"
        return False

    def _attributes(self, pattern: OpPattern, op: TableOp, bound: Bindings) -> bool:
        rest = {}
        for name, value in op.attrs.items():
            spec, wanted = op.row.attributes[name], pattern.attributes.get(name)
            if isinstance(wanted, Bind):
                if not self._bind(wanted.name, as_lists(value), bound):
                    return False
            elif wanted is None and (spec.derived or pattern.rest):
                if not spec.derived:
                    rest[name] = value
            elif value != (required := wanted.value if wanted else spec.default):
                self.mismatch = f"'{name}' is {spelt(value)}, not {spelt(required)}"
                return False
        return self._bind(pattern.rest, rest, bound)


def operand_sources(operands: Sequence[SSAValue], tensors: Sequence[Tensor]) -> set[str | None]:
    """The names of the ops that produce these operands, and None if one of them is known at compile time."""
    sources = {x.op.name for x in operands if type(x) is OpResult and isinstance(x.op, TableOp)}
    return {*sources, *[None for tensor in tensors if tensor.value is not None]}


def spelt(value: Any) -> str:
    """A value as a rule would write it."""
    if isinstance(value, float):
        return f"{value:.7g}"
    return f'"{value}"' if isinstance(value, str) else str(as_lists(value)).lower()


def _equals(tensor: Tensor, literal: Any, is_index: bool) -> bool:
    constant = tensor.constant
    if literal is None or constant is None:
        return literal is None and tensor.dtype is ABSENT
    if is_index or isinstance(literal, list):
        return bool(constant.tolist() == literal)
    if constant.ndim or not isinstance(literal, int | float):
        return False
    if tensor.dtype.kind in ("int", "bool") or not math.isfinite(literal):
        return bool(constant == literal)
    return constant.tobytes() == rounded(np.asarray(literal), tensor.dtype).tobytes()  # 0 is not -0.
