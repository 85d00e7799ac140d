"""Remembers what rules made of ops. A model repeats its layers, so most ops are just like an earlier one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import size_epoch
from gradlower.dialects.table import Attributes, Row
from gradlower.dialects.tensor import Tensor, canonical_forms
from gradlower.dialects.verbatim import is_verbatim
from gradlower.rules.builder import CONST, Builder, Constants, Settings
from gradlower.rules.firing import Replacement, try_rule
from gradlower.rules.model import Rule


class _Step(NamedTuple):
    row: Row
    operands: Sequence[int]
    attributes: Attributes
    results: Sequence[Tensor]


class _Recipe(NamedTuple):
    """A replacement apart from the program. Values are numbered: the root's operands, then each result."""

    steps: Sequence[_Step]
    values: Sequence[int]
    converts: bool  # Whether it only restates the root in another dialect.


class Trial:
    """Tries rules on one op, as `try_rule` does.

    Unless it looks around (see `Facts.looks_around`) or meets a new unknown size, a rule sees only the op's
    attributes and what is known of its operands and results. Where those are equal, so is its outcome.
    """

    def __init__(
        self,
        op: TableOp,
        operands: Sequence[SSAValue],
        facts: Facts,
        settings: Settings,
        constants: Constants,
    ) -> None:
        self._op, self._operands, self._facts, self._settings = op, operands, facts, settings
        self._constants = constants
        self._outcomes: dict[Rule, _Recipe | None] = {}
        if situation := self._situation():
            self._outcomes = settings.outcomes.setdefault(situation, self._outcomes)

    def _situation(self) -> Hashable:
        op, facts, first_place = self._op, self._facts, dict[int, int]()
        tensors = canonical_forms([facts[value] for value in (*self._operands, *op.results)])
        if tensors is None or is_verbatim(op):
            return None
        repeats = [first_place.setdefault(id(x), place) for place, x in enumerate(self._operands)]
        return op.row, tensors, tuple(repeats), *op.attrs.values()

    def fires(self, rule: Rule) -> bool:
        if rule in self._outcomes:
            return self._outcomes[rule] is not None
        if replacement := self._evaluated(rule):
            replacement.builder.discard()
        return replacement is not None

    def replacement(self, rule: Rule) -> Replacement | None:
        """None if the rule declines."""
        if rule not in self._outcomes:
            return self._evaluated(rule)
        recipe = self._outcomes[rule]
        return recipe and self._followed(recipe)

    def _evaluated(self, rule: Rule) -> Replacement | None:
        before = self._facts.looks_around, size_epoch()
        outcome = try_rule(rule, self._op, self._facts, self._settings, self._constants)
        is_repeatable = before == (self._facts.looks_around, size_epoch())
        if isinstance(outcome, str):
            if is_repeatable:
                self._outcomes[rule] = None
            return None
        if is_repeatable and (recipe := self._recipe_of(outcome)):
            self._outcomes[rule] = recipe
        return outcome

    def _recipe_of(self, replacement: Replacement) -> _Recipe | None:
        """None if it would keep a large constant alive."""
        ops, facts = replacement.builder.ops, self._facts
        made = [result for op in ops for result in op.results]
        used = dict.fromkeys([*(operand for op in ops for operand in op.operands), *replacement.values])
        own = {*self._operands, *made}
        borrowed = [value for value in used if value not in own]  # The constants that the program had.
        numbers = {value: number for number, value in enumerate((*self._operands, *borrowed, *made))}
        steps = [_Step(CONST, (), {"value": facts[value]}, (facts[value],)) for value in borrowed]
        for op in ops:
            if (results := canonical_forms([facts[result] for result in op.results])) is None:
                return None
            steps.append(_Step(op.row, [numbers[operand] for operand in op.operands], op.attrs, results))
        converts = (
            len(ops) == len(steps) == 1
            and ops[0].dialect_name() != self._op.dialect_name()
            and ops[0].operands == self._op.operands
            and list(ops[0].results) == replacement.values
            and steps[0].results == canonical_forms([self._facts[result] for result in self._op.results])
        )
        return _Recipe(steps, [numbers[value] for value in replacement.values], converts)

    def _followed(self, recipe: _Recipe) -> Replacement:
        builder = Builder(self._facts, self._op.location, settings=self._settings, constants=self._constants)
        values = list(self._operands)
        if recipe.converts:
            return Replacement(builder, [], (recipe.steps[0].row, recipe.steps[0].attributes))
        for row, operands, attributes, results in recipe.steps:
            values += builder.create(row, [values[number] for number in operands], attributes, results)
        return Replacement(builder, [values[number] for number in recipe.values])
