"""The function that programs call to check rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gradlower.api.programs import Program, load
from gradlower.checker.checking import Checker
from gradlower.checker.report import CheckReport
from gradlower.errors import InputError
from gradlower.rules.library import Rules, given_rules


def check_rules(
    rules: Rules | None = None, *, examples: Sequence[Program] = (), fast_math: bool = False
) -> CheckReport:
    """Tests `rules` numerically, or else every built-in rule. `examples` hold more ops to try them on."""
    return checked(rules, examples, fast_math, lambda number, total: None)


def checked(
    rules: Rules | None, examples: Sequence[Program], fast_math: bool, on_rule: Callable[[int, int], None]
) -> CheckReport:
    """`on_rule` hears the number of each rule as its check begins, and how many there are."""
    own = None if rules is None else given_rules(rules)
    checker = Checker(own, [load(example) for example in examples], fast_math)
    if not checker.subjects:
        raise InputError("there is no rule to check")
    verdicts = []
    for number, rule in enumerate(checker.subjects, 1):
        on_rule(number, len(checker.subjects))
        verdicts.append(checker.verdict(rule))
    return CheckReport(tuple(verdicts))
