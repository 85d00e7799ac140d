"""What a check finds, and how it reads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Literal, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from gradlower.checker.instances import MAIN
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import functions_of, input_names
from gradlower.errors import Diagnostic, Location, note, plural
from gradlower.frontends.mlir.text import print_mlir
from gradlower.rules.mentions import AnyRule
from gradlower.rules.model import Rule

Labelled: TypeAlias = Sequence[tuple[str, Array]]
Status: TypeAlias = Literal["equivalent", "derivative", "definition", "unchecked", "refuted"]
_MEANINGS: dict[Status, str] = {
    "equivalent": "agree with the meaning of what they replace",
    "derivative": "agree with the numerical derivative of the forward op",
    "definition": "define their op: they run and give the right types, and nothing here can contradict them",
    "unchecked": "unchecked",
    "refuted": "refuted",
}


@dataclass(frozen=True)
class Verdict:
    rule: str
    location: Location
    status: Status
    cases: int
    explanation: str = ""  # A counterexample (a complex one, if the rule passed), or why there was no case.

    @staticmethod
    def on(rule: AnyRule, status: Status, cases: int, explanation: str = "") -> Verdict:
        name = rule.name if isinstance(rule, Rule) else f"gradient {rule.pattern.row.name}"
        return Verdict(name, rule.span.location, status, cases, explanation)

    @property
    def passed(self) -> bool:
        return self.status not in ("unchecked", "refuted")

    def __str__(self) -> str:
        if self.passed and self.explanation:
            message = f"rule '{self.rule}' holds for real numbers only; guard it with `not is_complex`"
            notes = (note(self.explanation, self.location),)
            return str(Diagnostic(message, self.location, notes, severity="warning"))
        if self.passed:
            return f"{self.location}: {self.status}: '{self.rule}' ({plural(self.cases, 'case')})"
        message = f"rule '{self.rule}' is {'wrong' if self.status == 'refuted' else 'unchecked'}"
        return str(Diagnostic(message, self.location, (note(self.explanation, self.location),)))


@dataclass(frozen=True)
class CheckReport:
    """One verdict for each rule. As text, it is the failures, the warnings and a summary."""

    verdicts: tuple[Verdict, ...]

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    @property
    def summary(self) -> str:
        counts = Counter(verdict.status for verdict in self.verdicts)
        lines = [f"{counts[status]:6}  {meaning}" for status, meaning in _MEANINGS.items() if counts[status]]
        cases = plural(sum(verdict.cases for verdict in self.verdicts), "case")
        return "\n".join([f"{plural(len(self.verdicts), 'rule')}, {cases}:", *lines])

    def __str__(self) -> str:
        return "\n".join([*(str(verdict) for verdict in self.verdicts if verdict.explanation), self.summary])


class Refuted(Exception):
    """A counterexample. Its text is the headline, the program, its inputs and other labelled arrays."""

    def __init__(
        self, headline: str, program: ModuleOp, inputs: Sequence[Array] = (), others: Labelled = ()
    ) -> None:
        arrays = [*zip(input_labels(program), inputs, strict=False), *others]
        width = max((len(label) for label, _ in arrays), default=0)
        values = [f"{label:{width}} = {_spelt(array)}" for label, array in arrays]
        details = "\n".join([print_mlir(program).strip(), *values])
        super().__init__(f"{headline}\n{indent(details, '    ')}")


def input_labels(program: ModuleOp) -> list[str]:
    return [f"%{name}" for name in input_names(functions_of(program)[MAIN])]


def _spelt(array: Array) -> str:
    text = np.array2string(array, separator=", ", threshold=64, formatter={"all": str})
    return " ".join(text.split())
