"""The options of a compilation, the state that it owns, and the passes that work on that."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.analysis.facts import Facts
from gradlower.dialects.functions import functions_of, is_public, reachable
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import IllTyped, Unknown, numbering_sizes
from gradlower.errors import LoweringError
from gradlower.passes.memory_model import Plan
from gradlower.passes.target import Target
from gradlower.rules.builder import Settings
from gradlower.rules.library import Rules
from gradlower.rules.model import Rule


@dataclass(frozen=True)
class Options:
    rules: Rules = field(default_factory=Rules)  # The user's own, which come before all built-in ones.
    fast_math: bool = False
    target: Target = field(default_factory=Target)
    on_fire: Callable[[Rule, Operation], None] | None = None
    after_pass: Callable[[str, ModuleOp, float], None] | None = None  # Gets the pass's name and seconds.
    weights_io: bool = False
    parameters_io: bool = False
    setters: Sequence[str] = ()  # The variables that get a signature of their own to assign them.
    java: bool = False
    memory: int | None = None  # A budget in bytes, by the target's memory model.

    @property
    def own_rules(self) -> Rules:
        """The user's rules without the right-to-left reading of their pairs."""
        return self.rules.where(lambda rule: not rule.is_reversed)

    @cached_property
    def settings(self) -> Settings:
        """For rules that need not heed the target."""
        return Settings(self.fast_math, None, self.on_fire)


class Pass(NamedTuple):
    name: str  # Also the flag that runs it alone, in `gradlower opt`.
    run: Callable[[Compilation], None]  # The first sentence of its docstring is that flag's help.


class Compilation:
    """One module on its way to a target. Passes change it in place."""

    def __init__(self, module: ModuleOp, entries: list[FuncOp], options: Options) -> None:
        self.module, self.entries, self.options, self.target = module, entries, options, options.target
        self.settings = Settings(options.fast_math, self.target.why_illegal, self._on_fire)
        # What has been inferred in each function. No type can say which unknown sizes are equal.
        self.facts: dict[FuncOp, Facts] = {}
        self._size_serials = itertools.count()
        self.constants: dict[str, TableOp] = {}  # The variables that became constants.
        self.dropped: list[str] = []  # The keys of the signatures that used files.
        self.notices: dict[str, None] = {}  # What the target has to say about the rules that fired.
        self.trips: dict[str, int | None] = {}  # The most iterations of each loop, by its body's name.
        self.memory: Plan | None = None  # How the program fits its budget, if it has one.
        # Which variables are parameters depends on all the signatures, also on those that are left out.
        is_part = options.parameters_io and any(is_public(x) and x not in entries for x in self.functions)
        self.whole_source = module.clone() if is_part else None

    @property
    def functions(self) -> list[FuncOp]:
        return list(functions_of(self.module).values())

    def facts_of(self, function: FuncOp) -> Facts:
        return self.facts.setdefault(function, Facts())

    def run(self, passes: Iterable[Pass]) -> None:
        for name, run in passes:
            start = time.perf_counter()
            try:
                with numbering_sizes(self._size_serials):
                    run(self)
            except (Unknown, IllTyped) as error:
                advice = "it relies on the passes that come before it in docs/architecture.md"
                raise LoweringError(f"the pass '{name}' cannot go on: {error}; {advice}") from error
            if self.options.after_pass:
                self.options.after_pass(name, self.module, time.perf_counter() - start)

    def drop_unreachable_functions(self) -> None:
        for function in set(self.functions) - set(reachable(self.module, self.entries)):
            self.module.body.block.erase_op(function)

    def _on_fire(self, rule: Rule, op: Operation) -> None:
        if notice := self.target.notices.get(rule.name):
            self.notices[notice] = None
        if self.options.on_fire:
            self.options.on_fire(rule, op)
