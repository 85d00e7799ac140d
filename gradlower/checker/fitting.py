"""Makes random instances of a rule's pattern, by bending valid calls of its ops until they fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from random import Random
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from gradlower.checker.instances import Draft, Instance, attributes_of, isolated, result_types
from gradlower.checker.seeds import MISFITS, Seeds, Style
from gradlower.checker.values import kinks_of
from gradlower.dialects import row_in_family
from gradlower.dialects.attributes import REQUIRED, AttributeSpec, Kind
from gradlower.dialects.dtypes import BOOL, C64, F16, F32, F64, I32, I64, Array, DType
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import IllTyped, Shape, Size
from gradlower.dialects.table import Row, rounded
from gradlower.rules import model
from gradlower.rules.mentions import AnyRule, literals_in, matched_rows

_USUAL_DTYPES = (*[F32] * 12, F64, F64, C64, C64, I32, I32, I64, F16, BOOL)
_FACTORS = (0.0, 0.01, 0.3, 0.5, 1.0, 1.7, -0.4)
_RARELY, _SOMETIMES = 0.1, 0.3


def instances(rule: AnyRule, seeds: Seeds, random: Random) -> Iterator[Instance | str]:
    """An endless run of attempts. Each gives an instance, which the rule may decline, or why it failed."""
    examples = seeds.examples(rule.pattern.row, random)
    for attempt in count(-len(examples)):
        try:
            if attempt < 0 or (examples and has_preconditions(rule)):
                instance = isolated(examples[attempt % len(examples)], Draft())
            else:
                # The first attempt is a plain sample, so that even a short run covers the usual case.
                varies = attempt > 0 and not has_preconditions(rule)
                fitter = _Fitter(rule, seeds, random, _style(rule, random) if varies else Style(), varies)
                instance = fitter.draft.finish(fitter.op(rule.pattern, None))
            found: Instance | str = _with_unknown_sizes(instance, random) if attempt > 0 else instance
        except MISFITS as misfit:
            found = str(misfit)
        yield found


def has_preconditions(rule: AnyRule) -> bool:
    """Whether the operands must agree in a way that no type states, so that only samples and examples do.

    A cross-entropy has its gradient where the labels sum to 1, a clip where the bounds are in order, and a
    scatter into a list where the indices differ. BroadcastGradientArgs gives the axes to sum of a tensor
    that has the broadcast shape. A list's capacity is the number of rows in its buffer.
    """
    rows = [row.name for row in matched_rows(rule)]
    if isinstance(rule, model.GradientRule):
        return (
            rows[0] in ("tf.SoftmaxCrossEntropyWithLogits", "tf.ClipByValue")
            or "tf.TensorListScatter" in rows[0]
        )
    return "tf.BroadcastGradientArgs" in rows[1:] or rule.span.source.name.startswith("patterns/control/")


def _style(rule: AnyRule, random: Random) -> Style:
    """A style that leans towards the element types and the ranks that the rule's guards ask about."""
    guards = literals_in(*(clause for clause in rule.clauses if isinstance(clause, model.Guard)))
    dtypes = [*_USUAL_DTYPES, *[x for x in guards if isinstance(x, DType) and x.is_numeric] * 8]
    if isinstance(rule, model.GradientRule):  # Differences need the precision.
        dtypes = [dtype for dtype in dtypes if dtype in (F32, F64, C64)]
    fitting = [dtype for dtype in dtypes if dtype.kind in rule.pattern.row.takes] or dtypes
    return Style(random.choice(fitting), random.random() < (0.7 if {4, 5, 6} & {*guards} else 0.05))


def _with_unknown_sizes(instance: Instance, random: Random) -> Instance:
    """The instance with some sizes unknown: often the batch size, and now and then all or the rank."""
    if (chance := random.random()) > 0.4:
        return instance
    batch = next((array.shape[0] for array in instance.inputs if array.ndim), None)

    def declared(array: Array) -> Shape | None:
        if chance < 0.06:
            return None
        return tuple(
            Size.fresh(1) if chance < 0.12 or (axis, size) == (0, batch) else size
            for axis, size in enumerate(array.shape)
        )

    return isolated(instance, Draft(declared))


class _Fitter:
    """One attempt to fit a sample to a pattern. With `varies`, what the pattern leaves open may change."""

    def __init__(self, rule: AnyRule, seeds: Seeds, random: Random, style: Style, varies: bool) -> None:
        self.draft = Draft()
        self._seeds, self._random, self._style, self._varies = seeds, random, style, varies
        self._literals, self._kinks = literals_in(rule), kinks_of(rule)
        self._named: dict[str | None, Any] = {}

    def _chance(self, probability: float) -> bool:
        return self._varies and self._random.random() < probability

    def op(self, pattern: model.OpPattern, wanted: Shape | None) -> TableOp:
        """An op that matches `pattern`, with a result of the wanted shape where that comes easily."""
        draft, seed = self.draft, self._seeds.draw(pattern.row, self._style, self._random)
        draft.copy_context(seed)
        like = result_types(seed.op)
        operands = [draft.copy_value(operand, seed.inputs) for operand in seed.op.operands]
        patterns = self._aligned(pattern.operands, operands)
        # Operands that had one shape in the sample keep having one shape.
        resized = {} if wanted is None else {like[pattern.result].shape: wanted}
        fitted = {}
        for at, (inner, operand) in enumerate(zip(patterns, operands, strict=False)):
            shape = draft.facts[operand].shape
            if value := self._determined(inner, resized.get(shape, shape)):
                fitted[at] = value
                resized.setdefault(shape, draft.facts[value].shape or ())
        for at, (inner, operand) in enumerate(zip(patterns, operands, strict=False)):
            if at not in fitted:
                shape = draft.facts[operand].shape
                fitted[at] = self._determined(inner, None) or self._leaf(
                    inner, operand, resized.get(shape), pattern.row
                )
        values = [fitted[at] for at in range(len(patterns))]
        op = draft.op(pattern.row, values, self._attributes(pattern, seed.op), like)
        if pattern.name:
            self._named.setdefault(pattern.name, op.results[pattern.result])
        return op

    def _aligned(self, patterns: Sequence[model.Pattern], operands: list[SSAValue]) -> list[model.Pattern]:
        """One pattern for each operand. Where the counts differ, the first operand is dropped or repeated."""
        runs = [at for at, pattern in enumerate(patterns) if isinstance(pattern, model.BindRun)]
        while len(operands) < len(patterns) - len(runs):
            operands.insert(0, operands[0])
        if not runs:
            del operands[: len(operands) - len(patterns)]
            return list(patterns)
        spare = [model.Bind(None)] * (len(operands) - len(patterns) + 1)
        return [*patterns[: runs[0]], *spare, *patterns[runs[0] + 1 :]]

    def _determined(self, pattern: model.Pattern, shape: Shape | None) -> SSAValue | None:
        """The operand, if the pattern dictates it: a nested op, or a name that has been bound."""
        if isinstance(pattern, model.OpPattern):
            return self.op(pattern, shape).results[pattern.result]
        bound = self._named.get(getattr(pattern, "name", None))
        return bound if isinstance(bound, SSAValue) else None

    def _leaf(self, pattern: model.Pattern, operand: SSAValue, shape: Shape | None, user: Row) -> SSAValue:
        draft, tensor = self.draft, self.draft.facts[operand]
        constant = row_in_family(user.dialect, "constant") or row_in_family("tf", "constant")
        absent = row_in_family(user.dialect, "absent")
        assert constant
        if isinstance(pattern, model.Equals):
            if pattern.value is None and absent:
                return draft.op(absent, [], {}, []).results[0]
            return draft.constant(rounded(np.asarray(pattern.value), tensor.dtype), constant.name)
        is_input = operand in draft.arrays
        array = draft.arrays.get(operand, tensor.constant)
        if array is not None:
            is_constant = isinstance(pattern, model.BindConstant) or is_input == self._chance(_RARELY)
            changed = array if shape is None or not is_input else np.resize(array, list(map(int, shape)))
            if is_constant and self._chance(_SOMETIMES if is_input or array.dtype.kind == "f" else _RARELY):
                changed = self._special(changed, user, is_data=is_input or array.dtype.kind == "f")
            if not is_input and array.dtype == np.int32 and self._chance(_RARELY / 2):
                changed = changed.astype(np.int64)
            if changed is not array or is_constant == is_input:
                operand = draft.constant(changed, constant.name) if is_constant else draft.input(changed)
        if (name := getattr(pattern, "name", None)) not in (None, "_"):
            self._named[name] = operand
        return operand

    def _special(self, array: Array, user: Row, is_data: bool) -> Array:
        """A constant of the kind that guards look for: one repeated number, perhaps as a scalar."""
        if not is_data:
            return np.ones_like(array)
        number = self._random.choice(self._kinks) if array.dtype.kind in "fc" else array.flat[0]
        shape = self._random.choice([(), array.shape])
        # A loss would broadcast a scalar too, but no program gives it one.
        return np.full(array.shape if "training" in user.families else shape, number, array.dtype)

    def _attributes(self, pattern: model.OpPattern, seed: TableOp) -> dict[str, Any]:
        attributes = attributes_of(seed)
        for name, spec in pattern.row.attributes.items():
            wanted = pattern.attributes.get(name)
            if isinstance(wanted, model.Equals):
                attributes[name] = wanted.value
            elif wanted is None and not (pattern.rest or spec.derived or spec.default is REQUIRED):
                attributes.pop(name, None)
            elif wanted and wanted.name and wanted.name in self._named:
                attributes[name] = self._named[wanted.name]
            elif name in attributes:
                if self._chance(_SOMETIMES):
                    with suppress(IllTyped):
                        attributes[name] = spec.normalized(self._other_value(spec, attributes[name]))
                if wanted and wanted.name:
                    self._named[wanted.name] = attributes[name]
        return attributes

    def _other_value(self, spec: AttributeSpec, value: Any) -> Any:
        """Another value for an attribute. Integers stay as in the sample, where they fit the operands."""
        match spec.kind:
            case Kind.BOOL:
                return not value
            case Kind.FLOAT:
                return self._random.choice(self._random.choice([_FACTORS, self._kinks]))
            case Kind.STRING if spec.choices:
                return self._random.choice(spec.choices)
            case Kind.DTYPE if isinstance(value, DType) and value.is_numeric:
                named = [x for x in self._literals if isinstance(x, DType) and x.is_numeric]
                return self._random.choice([value, *named])
        return value
