"""Reads MLIR's declarative rewrite rules (.td files) into the rule model."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from gradlower.dialects.table import Row
from gradlower.errors import Diagnostic, RuleError, Source, note
from gradlower.rules.model import Rule, RuleFile
from gradlower.rules.tablegen.directives import in_each_order
from gradlower.rules.tablegen.lineage import Names, Unsupported
from gradlower.rules.tablegen.preprocessor import Preprocessor
from gradlower.rules.tablegen.records import Dag, Definition, Record, Records
from gradlower.rules.tablegen.translation import Translation


def parse_tablegen(source: Source, declared: Mapping[str, Row]) -> RuleFile:
    """The patterns that can run, highest benefit first, and a warning for each other.

    A malformed one is an error only if the file then gives nothing. The patterns can name the `declared` ops.
    """
    parsed, records = RuleFile(ops=declared), Records()
    records.read(Preprocessor(parsed, records.faults).statements(source), {})
    ranked = []
    overruled: list[Definition] = []
    for definition in records.definitions:
        try:
            ranked += _translated(definition, records, declared, overruled)
        except RuleError as error:
            records.faults += error.diagnostics
        except Unsupported as obstacle:
            message = f"skipping the pattern '{definition.name}': {obstacle}"
            parsed.warnings.append(Diagnostic(message, definition.span.location, severity="warning"))
    if records.faults and not ranked:
        raise RuleError(*records.faults)
    skipped = (note("the definition is skipped, and the rest of the file is read"),)
    parsed.warnings += (
        replace(fault, severity="warning", notes=skipped) for fault in dict.fromkeys(records.faults)
    )
    for name, span in {definition.name: definition.span for definition in overruled}.items():
        message = (
            f"ignoring this definition of '{name}', which gradlower cannot run, for the built-in one; "
            "delete it if it means the same, and rename it if not"
        )
        parsed.warnings.append(Diagnostic(message, span.location, severity="warning"))
    parsed.rules += (rule for _, rule in sorted(ranked, key=lambda entry: -entry[0]))
    return parsed


def _translated(
    definition: Definition, records: Records, declared: Mapping[str, Row], overruled: list[Definition]
) -> list[tuple[int, Rule]]:
    """Each rule with its benefit. There is none if the record is no pattern but, say, a constraint."""
    if not definition.parents:
        return []
    lineage = [definition, *records.ancestry(definition.parents[0])]
    base = lineage[-1].parents[0]
    if base.name not in ("Pat", "Pattern"):
        if any(isinstance(x, Record) and x.name.endswith("Op") for x in base.arguments):
            raise Unsupported(f"gradlower does not know '{base.name}'")  # Some included class of patterns.
        return []
    if any(step.sets_fields or len(step.parents) > 1 for step in lineage):
        raise Unsupported("it sets fields or has several parents")
    if len(base.arguments) < 2:
        raise base.span.error(f"'{base.name}' needs a source pattern and a result")
    source, results, *rest = base.arguments
    constraints = rest.pop(0) if rest and isinstance(rest[0], list) else []
    results = results if isinstance(results, list) else [results]
    added = sum(map(_added_benefit, rest))

    def attempt(names: Names) -> list[tuple[int, Rule]]:
        found = []
        for ordered in in_each_order(source):
            translation = Translation(names)
            rule = translation.rule(definition.name, definition.span, ordered, results, constraints)
            found.append((translation.benefit + added, rule))
        overruled.extend(names.overruled)
        return found

    with suppress(Unsupported):
        return attempt(Names(records, declared, prefers_builtin=False))
    return attempt(Names(records, declared, prefers_builtin=True))


def _added_benefit(extra: object) -> int:
    match extra:
        case []:
            return 0
        case Dag(Record("addBenefit"), _, [argument]) if isinstance(argument.value, int):
            return argument.value
    raise Unsupported("it has supplemental patterns")
