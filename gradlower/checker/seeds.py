"""Valid calls of any op, before they are fitted to a pattern.

Most come from the op's sample generator. An op that has none is taken from an example, from the replacement
of a rule that builds it or, for a builtin that is only ever raised, from a sample of what it is raised to.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.resources import files
from random import Random
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from gradlower.checker import containers
from gradlower.checker.guesses import guessed_sample
from gradlower.checker.instances import MAIN, Draft, Instance, attributes_of, isolated, result_types
from gradlower.dialects.dtypes import F32, INTEGER, DType
from gradlower.dialects.functions import functions_of, is_public
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import IllTyped, Unknown
from gradlower.dialects.table import KERNEL_FAULTS, Row, rounded
from gradlower.dialects.tensor import Tensor
from gradlower.errors import GradlowerError, InputError, Source
from gradlower.frontends.mlir.text import parse_mlir
from gradlower.rules import model
from gradlower.rules.builder import Settings
from gradlower.rules.library import Rules, raising_rules
from gradlower.rules.mentions import builds, calls_in
from gradlower.samples import generators
from gradlower.samples.draw import Draw, Sample


class Style(NamedTuple):
    """The preferences by which a sample is drawn. Examples ignore them."""

    dtype: DType = F32
    has_many_axes: bool = False


class _ManyAxes(Draw):
    """Draws more axes than kernels take, wherever a generator leaves the rank open."""

    def shape(self, fewest: int = 0, most: int = 4) -> list[int]:
        return (
            [self.batch, *self.sizes(self.integer(4, 7), 1, 2)]
            if fewest < most
            else super().shape(most, most)
        )


Origin: TypeAlias = Callable[[Style, Random], Instance]
# How a random attempt at a program fails. The attempt is then dropped.
MISFITS = (*KERNEL_FAULTS, Unknown, GradlowerError)
_MAX_DETOURS = 3  # How many rules may lie between a sample and an op that has none.
_SAMPLE_SEEDS = 500


@cache
def builtin_examples() -> list[ModuleOp]:
    entries = sorted(files("gradlower.patterns").joinpath("examples").iterdir(), key=lambda entry: entry.name)
    return [parse_mlir(Source.decode(x.read_bytes(), f"patterns/examples/{x.name}")) for x in entries]


class Seeds:
    def __init__(self, rules: Rules, examples: Sequence[ModuleOp]) -> None:
        self._rules = rules
        self._examples: dict[Row, list[Origin]] = {}
        self._origins: dict[Row, list[Origin]] = {}
        self._detours = 0
        for module in examples:
            self._add_example(module)

    def draw(self, row: Row, style: Style, random: Random) -> Instance:
        """A seed for an op. Raises one of MISFITS."""
        if row not in self._origins:
            self._origins[row] = self._find_origins(row)
        kinds = [origins for origins in (self._origins[row], self._examples.get(row)) if origins]
        if not kinds or self._detours > _MAX_DETOURS:
            raise IllTyped(f"there is no sample of '{row.name}'")
        self._detours += 1
        try:
            return random.choice(random.choice(kinds))(style, random)
        finally:
            self._detours -= 1

    def examples(self, row: Row, random: Random) -> list[Instance]:
        """Each call of an op in the examples, with what leads up to it."""
        return [origin(Style(), random) for origin in self._examples.get(row, ())]

    def _add_example(self, module: ModuleOp) -> None:
        for function in filter(is_public, functions_of(module).values()):
            tensors = [Tensor.of_type(argument.type) for argument in function.args]
            if len(function.body.blocks) != 1 or not all(x.is_static and x.dtype.is_numeric for x in tensors):
                message = "an example is one block, and its inputs are numbers in tensors of known shape"
                raise InputError(at_op(function, message))
            for op in function.body.ops:
                if isinstance(op, TableOp):
                    self._examples.setdefault(op.row, []).append(partial(_from_example, module, op, tensors))

    def _find_origins(self, row: Row) -> list[Origin]:
        samples: list[Origin] = []
        if row.name in generators() or row.formula:
            samples += [partial(_from_sample, row)] * 3
        if row.name in containers.SAMPLES:
            samples.append(partial(_from_container_sample, row))
        if samples:
            return samples
        sampled = generators().keys() | containers.SAMPLES.keys()
        makers = [
            rule
            for rule in self._rules
            if builds(rule, row) and (rule.pattern.row.name in sampled or rule.pattern.row.formula)
        ]
        if not makers and row not in self._examples:
            makers = [rule for rule in self._rules if builds(rule, row) and rule.pattern.row is not row]
        origins: list[Origin] = [partial(self._from_replacement, row, rule) for rule in makers]
        meanings = (raising_rules() if row.is_tf else self._rules).for_op(row)
        return origins + [
            partial(self._from_meaning, rule, call)
            for rule in meanings
            for call in calls_in(rule)
            if getattr(call.callee, "name", "") in generators() and not makers and row not in self._examples
        ]

    def _from_replacement(self, row: Row, rule: model.Rule, style: Style, random: Random) -> Instance:
        source = isolated(self.draw(rule.pattern.row, style, random), Draft())
        if reason := source.why_declined(rule, Settings()):
            raise IllTyped(reason)
        module = source.rewritten(rule, Settings())
        built = [
            op for op in functions_of(module)[MAIN].body.ops if isinstance(op, TableOp) and op.row is row
        ]
        return Instance(module, random.choice(built), source.inputs)

    def _from_meaning(self, rule: model.Rule, call: model.Call, style: Style, random: Random) -> Instance:
        """Reads a rule backwards: each name of its pattern gets what a sample has where the call uses it."""
        assert isinstance(call.callee, Row)
        sample, draft, pattern = _from_sample(call.callee, style, random), Draft(), rule.pattern
        operands = [draft.copy_value(operand, sample.inputs) for operand in sample.op.operands]
        given = attributes_of(sample.op)
        named = {getattr(x, "name", ""): value for x, value in zip(call.arguments, operands, strict=False)}
        named |= {getattr(x, "name", ""): given.get(keyword) for keyword, x in call.keywords.items()}
        if not any(isinstance(operand, model.BindRun) for operand in pattern.operands):
            operands = [
                named.get(getattr(x, "name", None) or "_") or operands[min(at, len(operands) - 1)]
                for at, x in enumerate(pattern.operands)
            ]
        attributes = {name: value for name, value in given.items() if name in pattern.row.attributes}
        for name, wanted in pattern.attributes.items():
            if isinstance(wanted, model.Bind) and named.get(wanted.name or "_") is not None:
                attributes[name] = named[wanted.name or "_"]
        return draft.finish(draft.op(pattern.row, operands, attributes, result_types(sample.op)))


def _from_sample(row: Row, style: Style, random: Random) -> Instance:
    kind = _ManyAxes if style.has_many_axes else Draw
    draw = kind(random.randrange(_SAMPLE_SEEDS), style.dtype, batch=random.choice((1, 2, 2, 3)))
    with np.errstate(all="ignore"):  # Generators are written for floats.
        sample = generators().get(row.name, partial(guessed_sample, row))(draw)
    if style.dtype.kind == "int" and row.takes == INTEGER and {"unary", "binary"} & row.families:
        # The generators of bit operations pick types of their own.
        typed = (rounded(x, style.dtype) if isinstance(x, np.ndarray) else x for x in sample.operands)
        sample = Sample(*typed, **sample.attributes)
    module = sample.program(row)
    *_, op = (op for op in functions_of(module)[MAIN].body.ops if isinstance(op, TableOp) and op.row is row)
    return Instance(module, op, sample.inputs)


def _from_container_sample(row: Row, style: Style, random: Random) -> Instance:
    return containers.container_instance(row, Draw(random.randrange(_SAMPLE_SEEDS), style.dtype))


def _from_example(
    module: ModuleOp, op: TableOp, inputs: Sequence[Tensor], style: Style, random: Random
) -> Instance:
    """A seed from an example. Integer inputs are 0 or 1, which suits indices; others must be constants."""
    draw = Draw(random.randrange(_SAMPLE_SEEDS), F32)
    shapes = [list(map(int, x.dims)) for x in inputs]
    arrays = [
        rounded(
            np.asarray(draw.floats(shape) if x.dtype.kind == "float" else draw.indices(shape, 2)), x.dtype
        )
        for x, shape in zip(inputs, shapes, strict=True)
    ]
    return Instance(module, op, arrays)
