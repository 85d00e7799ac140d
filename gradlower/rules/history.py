"""The firings that led to an op, from which the driver settles rules that undo each other.

A user's rule wins over a built-in rule that is optional, and loses to the lowering of an illegal op.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import Attribute

from gradlower.rules.library import is_builtin
from gradlower.rules.model import Rule


class Firing(NamedTuple):
    rule: Rule
    operand_types: Sequence[Attribute]
    is_lowering: bool  # Whether the op could not stay.


History: TypeAlias = tuple[Firing, ...]


def is_users(rule: Rule) -> bool:
    return not is_builtin(rule) and not rule.is_formula


def was_undone(rule: Rule, operand_types: Sequence[Attribute], history: History) -> bool:
    """Whether a built-in rule has rewritten such an op before, and a user's rule has brought that back."""
    for at, earlier in enumerate(history):
        if earlier.rule is rule and not earlier.is_lowering and earlier.operand_types == operand_types:
            return is_builtin(rule) and any(is_users(x.rule) for x in history[at + 1 :])
    return False


def was_lowered(name: str, operand_types: Sequence[Attribute], history: History) -> bool:
    return any(
        x.is_lowering and x.rule.pattern.row.name == name and x.operand_types == operand_types
        for x in history
    )
