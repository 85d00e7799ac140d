"""Reads MLIR's declarative rewrite rules (.td files) into the rule model."""

from __future__ import annotations

from pathlib import Path

from gradlower.errors import Diagnostic, Source
from gradlower.rules.model import Rule, RuleFile
from gradlower.rules.parser import load_grammar, parse_tree
from gradlower.rules.tablegen.records import Dag, Definition, Record, Records
from gradlower.rules.tablegen.translation import Translation, Unsupported

_GRAMMAR = Path(__file__).with_name("grammar.lark")


def parse_tablegen(source: Source, parsed: RuleFile) -> None:
    """Fills `parsed` with the patterns that can run, highest benefit first, and a warning for each other."""
    records = Records(source)
    records.read(parse_tree(load_grammar(_GRAMMAR), source).children, {})
    ranked = []
    for definition in records.definitions:
        try:
            if found := _translated(definition, records):
                ranked.append(found)
        except Unsupported as obstacle:
            message = f"skipping the pattern '{definition.name}': {obstacle}"
            parsed.warnings.append(Diagnostic(message, definition.span.location, severity="warning"))
    parsed.rules += (rule for _, rule in sorted(ranked, key=lambda entry: -entry[0]))


def _translated(definition: Definition, records: Records) -> tuple[int, Rule] | None:
    """The benefit and the rule. None if the record is something else than a pattern, such as a constraint."""
    if not definition.parents:
        return None
    lineage = [definition, *records.ancestry(definition.parents[0])]
    base = lineage[-1].parents[0]
    if base.name not in ("Pat", "Pattern"):
        if any(isinstance(x, Record) and x.name.endswith("Op") for x in base.arguments):
            raise Unsupported(f"gradlower does not know '{base.name}'")  # Some included class of patterns.
        return None
    if any(step.sets_fields or len(step.parents) > 1 for step in lineage):
        raise Unsupported("it sets fields or has several parents")
    if len(base.arguments) < 2:
        raise base.span.error(f"'{base.name}' needs a source pattern and a result")
    source, results, *rest = base.arguments
    constraints = rest.pop(0) if rest and isinstance(rest[0], list) else []
    translation = Translation(records)
    results = results if isinstance(results, list) else [results]
    rule = translation.rule(definition.name, definition.span, source, results, constraints)
    return translation.benefit + sum(map(_added_benefit, rest)), rule


def _added_benefit(extra: object) -> int:
    match extra:
        case []:
            return 0
        case Dag(Record("addBenefit"), _, [argument]) if isinstance(argument.value, int):
            return argument.value
    raise Unsupported("it has supplemental patterns")
