"""What every pass is told."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gradlower.rules.builder import Settings
from gradlower.rules.library import Rules
from gradlower.rules.model import Rule
from gradlower.targets import DEFAULT_TARGET, target_named


@dataclass(frozen=True)
class Options:
    rules: Rules = field(default_factory=Rules)  # The user's own, which come before all built-in ones.
    fast_math: bool = False
    target: str = DEFAULT_TARGET
    on_fire: Callable[[Rule, Operation], None] | None = None
    after_pass: Callable[[str, ModuleOp], None] | None = None
    weights_io: bool = False

    @property
    def own_rules(self) -> Rules:
        """The user's rules without the right-to-left reading of their pairs."""
        return self.rules.where(lambda rule: not rule.is_reversed)

    def settings(self, for_target: bool = False) -> Settings:
        """The same ones each time, since they remember what the rules did."""
        return self._for_target if for_target else self._for_any_target

    @cached_property
    def _for_any_target(self) -> Settings:
        return Settings(self.fast_math, None, self.on_fire)

    @cached_property
    def _for_target(self) -> Settings:
        return Settings(self.fast_math, target_named(self.target).objection, self.on_fire)
