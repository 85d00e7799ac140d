"""Finds rules that can never fire, because an earlier rule takes everything that they match."""

from collections.abc import Sequence

from gradlower.errors import Diagnostic, RuleError, note
from gradlower.rules.model import Bind, BindConstant, BindRun, Equals, Guard, OpPattern, Pattern, Rule


def reject_hidden_rules(rules: Sequence[Rule]) -> None:
    unguarded: dict[str, list[Rule]] = {}
    for rule in rules:
        earlier_rules = unguarded.setdefault(rule.pattern.row.name, [])
        for earlier in earlier_rules:
            if _covers(earlier.pattern, rule.pattern, {}):
                message = f"rule '{rule.name}' can never fire: '{earlier.name}' matches all that it does"
                advice = note("put that rule later, or give it a guard", earlier.span.location)
                raise RuleError(Diagnostic(message, rule.span.location, (advice,)))
        if not any(isinstance(clause, Guard) for clause in rule.clauses):
            earlier_rules.append(rule)


def _covers(general: Pattern, specific: Pattern, seen: dict[str, Pattern]) -> bool:
    match general, specific:
        case Bind(None), _:
            return not isinstance(specific, BindRun)
        case Bind(str(name)), _:
            if name in seen:
                return seen[name] == specific != Bind(None)
            seen[name] = specific
            return not isinstance(specific, BindRun)
        case BindConstant(), BindConstant():
            return general.allows_sizes or not specific.allows_sizes
        case BindConstant(), Equals():
            return True
        case BindRun(), BindRun():
            return True
        case OpPattern(), OpPattern() if (general.row, general.result) == (specific.row, specific.result):
            return _covers_operands(general, specific, seen) and _covers_attributes(general, specific, seen)
    return general == specific


def _covers_operands(general: OpPattern, specific: OpPattern, seen: dict[str, Pattern]) -> bool:
    if len(general.operands) == 1 and isinstance(general.operands[0], BindRun):
        return True
    pairs = zip(general.operands, specific.operands, strict=False)
    return len(general.operands) == len(specific.operands) and all(_covers(a, b, seen) for a, b in pairs)


def _covers_attributes(general: OpPattern, specific: OpPattern, seen: dict[str, Pattern]) -> bool:
    def demand(pattern: OpPattern, name: str) -> Pattern:
        spec = pattern.row.attributes[name]
        return pattern.attributes.get(
            name, Bind(None) if pattern.rest or spec.derived else Equals(spec.default)
        )

    return all(
        _covers(demand(general, name), demand(specific, name), seen) for name in general.row.attributes
    )
