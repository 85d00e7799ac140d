"""Decides what each rule is compared with, and searches for a small counterexample."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.resources import files
from itertools import islice
from pathlib import Path
from random import Random
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp

from gradlower.autodiff.numerical import is_inexact
from gradlower.backends import target_named, target_names
from gradlower.checker import derivatives
from gradlower.checker.containers import unpacked
from gradlower.checker.equivalence import Runner, Sides, compare
from gradlower.checker.extremes import compare_at_extremes
from gradlower.checker.fitting import has_preconditions, instances
from gradlower.checker.instances import Draft, Instance, isolated
from gradlower.checker.report import Refuted, Status, Verdict
from gradlower.checker.seeds import Seeds, builtin_examples
from gradlower.checker.values import NOT_FINITE, extreme_input_sets, input_sets, kinks_of, smooth_input_sets
from gradlower.dialects import rows_of
from gradlower.dialects.table import Row
from gradlower.errors import GradlowerError, RuleError
from gradlower.rules.adoption import adopt
from gradlower.rules.builder import Settings
from gradlower.rules.library import Rules, builtin_rules, conversion_rules, raising_rules
from gradlower.rules.loading import load_rules
from gradlower.rules.mentions import AnyRule, builds, calls_in, words_in
from gradlower.rules.model import GradientRule, Rule

SomeRule = TypeVar("SomeRule", Rule, GradientRule)

_GRADIENT_OP = re.compile(r"tf\.\w+(Grad(V\d)?|Backprop\w+)")
_ABOUT_COMPLEX = re.compile(r"conj|complex|\bc64|\bc128|tf\.(real|imag)\b", re.IGNORECASE)
# What TensorFlow calls the gradient of these is by design not their derivative.
_CONVENTIONAL_GRADIENT = re.compile(r"tf\.(StopGradient|FakeQuant\w+|QuantizeAndDequantize\w*)")


@dataclass(frozen=True)
class Effort:
    instances: int  # Of each pattern.
    input_sets: int  # For each instance.
    attempts: int  # To find the instances; more are made while there is none at all.


THOROUGH = Effort(instances=100, input_sets=7, attempts=1000)
QUICK = Effort(instances=4, input_sets=4, attempts=40)
_SEED = 0
_PATIENCE = 1000
_SHRINKING_ATTEMPTS = 60
_REPEATS = 8  # A test draws its values anew, and may miss the ones that showed a fault.

# Gives the status and the number of cases that an instance adds, or why it adds none. Raises Refuted.
InstanceTest = Callable[[Instance, Random], tuple[Status, int] | str]


class Checker:
    """Checks a user's `own` rules thoroughly, or else the many built-in ones quickly."""

    def __init__(self, own: Rules | None, examples: Sequence[ModuleOp], fast_math: bool) -> None:
        self._own = own
        self.effort = QUICK if own is None else THOROUGH
        subjects = builtin_rules() if own is None else own
        rows = rows_of("tf") if own is None else own.ops
        formulas = [row.formula().rules[0] for row in rows.values() if row.formula]
        self.subjects: list[AnyRule] = [*formulas, *subjects, *subjects.gradients()]
        self._family_sizes = Counter(rule.span for rule in self.subjects)
        # A user's rule defines an op only where no built-in one does.
        extra = (own or Rules()).where(lambda rule: rule.is_reversed or not rule.is_pair)
        self._meanings = raising_rules() + builtin_rules("lower") + extra
        self._runner = Runner(self._meanings if own else Rules(), fast_math)
        self._settings = Settings(fast_math)
        for example in examples:
            adopt(example, subjects)
        self._seeds = Seeds(builtin_rules() + (own or Rules()), [*builtin_examples(), *examples])

    def verdict(self, rule: AnyRule) -> Verdict:
        if isinstance(rule, GradientRule):
            return self._search(rule, [(rule, partial(self._test_gradient, rule, None))])
        verdict = self._search(rule, [(rule, partial(self._test_rewrite, rule))])
        if (
            verdict.status != "definition"
            or rule.is_formula
            or not _GRADIENT_OP.fullmatch(rule.pattern.row.name)
        ):
            return verdict
        if not (users := self._gradients_using(rule.pattern.row)):
            reason = (
                f"no `gradient` rule uses '{rule.pattern.row.name}', so nothing says what it differentiates"
            )
            return Verdict.on(rule, "unchecked", 0, reason)
        return self._search(rule, [(user, partial(self._test_gradient, user, rule)) for user in users])

    def _search(self, rule: AnyRule, tests: Sequence[tuple[AnyRule, InstanceTest]]) -> Verdict:
        """The verdict from instances of each pattern. After a counterexample, only smaller ones are tried."""
        random = Random(f"{_SEED} {Verdict.on(rule, 'unchecked', 0).rule}")
        sources = [(instances(pattern, self._seeds, random), test) for pattern, test in tests]
        cases: Counter[Status] = Counter()
        obstacles: Counter[str] = Counter()
        found, last_attempt, wanted = 0, _PATIENCE, self._instances_wanted(rule)
        failure: tuple[int, str] | None = None
        complex_faults: list[tuple[int, str]] = []
        has_real_case = False
        for attempt in range(_PATIENCE + _SHRINKING_ATTEMPTS):
            if attempt >= last_attempt or (found >= wanted and not failure):
                break
            source, test = sources[attempt % len(sources)]
            if isinstance(instance := next(source), str):
                obstacles[instance] += 1
            elif failure is None or instance.size < failure[0]:
                try:
                    outcome = test(instance, random)
                except Refuted as refuted:
                    if instance.is_complex and self._is_for_real_numbers(rule):
                        complex_faults.append((instance.size, refuted.args[0]))
                        continue
                    last_attempt = last_attempt if failure else attempt + _SHRINKING_ATTEMPTS
                    failure = _with_known_sizes(instance, test, random) or (instance.size, refuted.args[0])
                    continue
                if isinstance(outcome, str) or not outcome[1]:
                    obstacles[outcome if isinstance(outcome, str) else "its instances do not run"] += 1
                    continue
                cases[outcome[0]] += outcome[1]
                has_real_case |= not instance.is_complex
                found += 2 if outcome[0] == "definition" else 1  # There is less to learn from those.
                last_attempt = last_attempt if failure else self.effort.attempts
        complex_fault = min(complex_faults, default=None)
        if failure := failure or (None if has_real_case else complex_fault):
            return Verdict.on(rule, "refuted", cases.total(), failure[1])
        if not cases:
            ((obstacle, _),) = obstacles.most_common(1)
            advice = "give a program that it applies to with --example"
            return Verdict.on(rule, "unchecked", 0, f"it never fired, mostly because {obstacle}; {advice}")
        status = min(cases, key=lambda status: status == "definition")
        return Verdict.on(rule, status, cases[status], complex_fault[1] if complex_fault else "")

    def _is_for_real_numbers(self, rule: AnyRule) -> bool:
        """A user's formula that says nothing of complex numbers gets a warning where they break it."""
        return self._own is not None and not _ABOUT_COMPLEX.search(" ".join(words_in(rule)))

    def _instances_wanted(self, rule: AnyRule) -> int:
        """The members of a family are one text, so they share the effort."""
        return max(self.effort.instances // self._family_sizes[rule.span], self.effort.instances // 2)

    # Rewrite rules

    def _test_rewrite(self, rule: Rule, instance: Instance, random: Random) -> tuple[Status, int] | str:
        settings = self._settings
        is_exact = rule.span.source.name.startswith("patterns/simplify/") and self._own is None
        kinks = [*kinks_of(rule), *NOT_FINITE * is_exact]
        try:
            try:
                if reason := instance.why_declined(rule, settings):
                    return reason
            except RuleError as error:
                return self._runner.refutation(instance, error)
            after = instance.rewritten(rule, settings)
            if self._own is None and _defines_a_generator(rule):
                return "definition", self._runner.runs(after, instance.inputs)
            is_definition = self._is_definition(rule, instance)
            count = 1 if is_definition else self.effort.input_sets
            sides = Sides(instance.module, after, self._runner)
            agreed = compare(sides, islice(input_sets(instance, kinks, random), count), is_exact)
            if not is_definition:
                compare_at_extremes(sides, extreme_input_sets(instance.inputs, random))
        except Refuted:
            if self._is_reached(rule, instance):
                raise
            return "an earlier rule takes its instances"
        return "definition" if is_definition else "equivalent", agreed

    def _is_definition(self, rule: Rule, instance: Instance) -> bool:
        """Whether the interpreter would use this very rule, or its other half, to run one of the sides."""
        if rule.is_pair and not rule.is_reversed:
            built = calls_in(rule)[0].callee
            assert isinstance(built, Row)
            raisers = raising_rules().for_op(built) or self._meanings.for_op(built)
            return any(other.span == rule.span for other in raisers)
        meanings = self._meanings.for_op(rule.pattern.row)
        if rule.pattern.row.kernel or rule not in meanings:
            return False
        return not any(self._fires(other, instance, self._settings) for other in _before(rule, meanings))

    def _is_reached(self, rule: Rule, instance: Instance) -> bool:
        """A rule may rely on earlier ones, and a built-in legalizing rule on the limits of the targets."""
        peers, contexts = self._own, [self._settings]
        if peers is None:
            peers = builtin_rules(rule.span.source.name.removeprefix("patterns/").rpartition("/")[0])
            if rule in conversion_rules().for_op(rule.pattern.row):
                contexts = [
                    replace(self._settings, why_illegal=target_named(x).why_illegal) for x in target_names()
                ]
        earlier = _before(rule, peers.for_op(rule.pattern.row))
        return any(
            not any(self._fires(other, instance, settings) for other in earlier)
            and (settings.why_illegal is None or self._fires(rule, instance, settings))
            for settings in contexts
        )

    @staticmethod
    def _fires(rule: Rule, instance: Instance, settings: Settings) -> bool:
        try:
            return instance.why_declined(rule, settings) is None
        except RuleError:
            return True

    # Gradients

    def _gradients_using(self, row: Row) -> list[GradientRule]:
        """The gradient rules that build `row`: of forward ops or, for a second-order op, of gradient ops."""
        known = (self._own or Rules()) + builtin_rules("gradients") + _gradient_op_claims()
        users = [rule for rule in known.gradients() if builds(rule, row)]
        forward = [rule for rule in users if not _GRADIENT_OP.fullmatch(rule.pattern.row.name)]
        return forward or [rule for rule in users if rule.pattern.row is not row]

    def _test_gradient(
        self, rule: GradientRule, lowering: Rule | None, instance: Instance, random: Random
    ) -> tuple[Status, int] | str:
        """Tests a gradient on one instance, which counts only if `lowering`, when given, takes part."""
        if not any(map(is_inexact, instance.inputs)):
            return "no input is a float"
        try:
            if reason := derivatives.why_gradient_declines(rule, instance, self._settings):
                return ("definition", 1) if rule.pattern.row.name == "tf.PreventGradient" else reason
            earlier = _before(rule, (self._own or builtin_rules("gradients")).gradients(rule.pattern.row))
            if any(
                not derivatives.why_gradient_declines(other, instance, self._settings) for other in earlier
            ):
                return "an earlier rule takes its instances"
            instance = unpacked(instance)
            backward = derivatives.backward_program(rule, instance, self._runner.fast_math)
            used = derivatives.lowerings_used(backward, self._runner)
        except RuleError as error:
            return self._runner.refutation(instance, error)
        except GradlowerError as error:
            return error.diagnostics[0].message
        if lowering and lowering not in used:
            return f"the gradient of '{rule.pattern.row.name}' does not use it"
        if _CONVENTIONAL_GRADIENT.fullmatch(rule.pattern.row.name):
            return "definition", 1
        smooth = smooth_input_sets(instance, kinks_of(rule), random)
        drawn = list(islice(smooth, self.effort.input_sets // 2))
        inputs = [instance.inputs] if has_preconditions(rule) else drawn
        agreed = derivatives.compare_with_derivative(instance, backward, inputs, self._runner, random)
        if self._own is not None and not has_preconditions(rule):
            derivatives.compare_with_builtin_gradient(instance, backward, self._runner, random)
        return "derivative", agreed


def _with_known_sizes(instance: Instance, test: InstanceTest, random: Random) -> tuple[int, str] | None:
    """The size and the text of a plainer counterexample, if the fault does not depend on unknown sizes."""
    plain = isolated(instance, Draft())
    try:
        for _ in range(_REPEATS):
            test(plain, random)
    except Refuted as refuted:
        return plain.size, refuted.args[0]
    return None


def _defines_a_generator(rule: Rule) -> bool:
    """Whether a rule gives a target random numbers of its own, which only have to run."""
    is_random = not rule.pattern.row.families.isdisjoint(("random", "stream"))
    return is_random and Path(rule.span.source.name).parent.name in target_names()


def _before(rule: SomeRule, rules: Sequence[SomeRule]) -> Sequence[SomeRule]:
    return rules[: rules.index(rule)] if rule in rules else ()


@cache
def _gradient_op_claims() -> Rules:
    return load_rules(files(__package__).joinpath("gradient_ops.rules").read_text("utf-8"))
