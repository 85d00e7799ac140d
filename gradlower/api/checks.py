"""The function that programs call to check rules."""

from __future__ import annotations

from collections.abc import Sequence

from gradlower.api.programs import Program, load
from gradlower.checker.checking import Checker
from gradlower.checker.report import CheckReport
from gradlower.errors import InputError
from gradlower.rules.library import Rules, given_rules


def check_rules(
    rules: Rules | None = None, *, examples: Sequence[Program] = (), fast_math: bool = False
) -> CheckReport:
    """Tests `rules` numerically, or else every built-in rule. `examples` hold more ops to try them on."""
    own = None if rules is None else given_rules(rules)
    checker = Checker(own, [load(example) for example in examples], fast_math)
    if not checker.subjects:
        raise InputError("there is no rule to check")
    return CheckReport(tuple(map(checker.verdict, checker.subjects)))
