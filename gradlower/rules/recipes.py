"""A cache of rule firings. A model repeats its layers, so most ops are just like an earlier one.

Most rules see only an op's attributes and what is inferred about its operands and results: the key.
The cache holds None where a rule declined, and else a recipe from which to build the same replacement again.
A firing is left out if it read more of the program (`Facts.context_reads`) or made a new unknown size.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.dialects.operation import TableOp
from gradlower.dialects.table import Attributes, Row
from gradlower.dialects.tensor import Tensor, canonical_forms, has_new_symbols
from gradlower.dialects.verbatim import is_verbatim
from gradlower.rules.builder import CONST, Builder, Constants, Settings
from gradlower.rules.firing import Replacement, try_rule
from gradlower.rules.model import Rule


class _Step(NamedTuple):
    """One op of a recipe."""

    row: Row
    operands: Sequence[int]
    attributes: Attributes
    results: Sequence[Tensor]


class _Recipe(NamedTuple):
    """A replacement in which numbers stand for values: first the op's operands, then the steps' results."""

    steps: Sequence[_Step]
    values: Sequence[int]  # What replaces the op's results.
    is_conversion: bool  # Whether it only restates the op in another dialect, which can be done in place.


class CachedRewriter:
    """Tries rules on one op as `try_rule` does, but from the cache where it can."""

    def __init__(
        self,
        op: TableOp,
        operands: Sequence[SSAValue],
        operand_tensors: Sequence[Tensor],
        facts: Facts,
        settings: Settings,
        constants: Constants,
    ) -> None:
        self._op, self._operands, self._facts, self._settings = op, operands, facts, settings
        self._constants = constants
        self._tensors = [*operand_tensors, *facts.of(op.results)]
        self._recipes: dict[Rule, _Recipe | None] = {}
        if key := self._cache_key():
            self._recipes = settings.recipes.setdefault(key, self._recipes)

    def _cache_key(self) -> Hashable:
        """None for an op that shares no recipes, such as one with a large constant."""
        if (tensors := canonical_forms(self._tensors)) is None or is_verbatim(self._op):
            return None
        first_use: dict[int, int] = {}  # Tells `x * x` from `x * y`.
        aliasing = [first_use.setdefault(id(x), position) for position, x in enumerate(self._operands)]
        return self._op.row, tensors, tuple(aliasing), *self._op.attrs.values()

    def fires(self, rule: Rule) -> bool:
        if rule in self._recipes:
            return self._recipes[rule] is not None
        if replacement := self._evaluate(rule):
            replacement.builder.discard()
        return replacement is not None

    def replacement(self, rule: Rule) -> Replacement | None:
        """What the rule puts in the op's place, or None if it declines."""
        if rule not in self._recipes:
            return self._evaluate(rule)
        recipe = self._recipes[rule]
        return recipe and self._replay(recipe)

    def _evaluate(self, rule: Rule) -> Replacement | None:
        """Runs the rule, and caches its outcome if that holds for every op with this key."""
        reads_before = self._facts.context_reads
        outcome = try_rule(rule, self._op, self._facts, self._settings, self._constants)
        replacement = None if isinstance(outcome, str) else outcome
        if self._facts.context_reads == reads_before:
            if replacement is None:
                self._recipes[rule] = None
            elif recipe := self._record(replacement):
                self._recipes[rule] = recipe
        return replacement

    def _record(self, replacement: Replacement) -> _Recipe | None:
        """The recipe of a replacement, unless that has a large constant or a new unknown size."""
        ops, facts = replacement.builder.ops, self._facts
        made = [result for op in ops for result in op.results]
        used = dict.fromkeys([*(operand for op in ops for operand in op.operands), *replacement.values])
        own = {*self._operands, *made}
        # The builder reuses constants that the program has, and another op may not have them in scope.
        reused = [value for value in used if value not in own]
        numbers = {value: number for number, value in enumerate((*self._operands, *reused, *made))}
        steps = [_Step(CONST, (), {"value": tensor}, (tensor,)) for tensor in facts.of(reused)]
        for op in ops:
            results = canonical_forms(facts.of(op.results))
            if results is None or has_new_symbols(results, self._tensors):
                return None
            steps.append(_Step(op.row, [numbers[operand] for operand in op.operands], op.attrs, results))
        is_conversion = (
            len(ops) == len(steps) == 1
            and ops[0].row.dialect != self._op.row.dialect
            and ops[0].operands == self._op.operands
            and list(ops[0].results) == replacement.values
            and steps[0].results == canonical_forms(facts.of(self._op.results))
        )
        return _Recipe(steps, [numbers[value] for value in replacement.values], is_conversion)

    def _replay(self, recipe: _Recipe) -> Replacement:
        builder = Builder(self._facts, self._op.location, settings=self._settings, constants=self._constants)
        if recipe.is_conversion:
            return Replacement(builder, [], (recipe.steps[0].row, recipe.steps[0].attributes))
        values = list(self._operands)
        for row, operands, attributes, results in recipe.steps:
            values += builder.create(row, [values[number] for number in operands], attributes, results)
        return Replacement(builder, [values[number] for number in recipe.values])
