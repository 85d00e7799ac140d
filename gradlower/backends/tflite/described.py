"""A user's target that lists only builtins: LiteRT or Micro, with the kernels and the rules of a folder."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from gradlower.analysis.facts import Facts
from gradlower.backends.description import MICRO_TABLES, Description
from gradlower.backends.tflite import litert, micro
from gradlower.backends.tflite.limits import by_name
from gradlower.backends.tflite.passes.shape_guards import guard_input_shapes
from gradlower.backends.tflite.targets import TfliteTarget
from gradlower.dialects.operation import TableOp, in_family
from gradlower.errors import Diagnostic, InputError
from gradlower.passes.compilation import Compilation, Pass
from gradlower.passes.legality import check_legality
from gradlower.rules.library import Rules

_GUARD_BUILTINS = "concatenation, fill, gather, shape, strided_slice"


def _merged(runtimes: dict[str, Any], own: dict[str, Any], given: Description) -> dict[str, Any]:
    """A table of limits for the listed builtins: the folder's own, over those of the runtime."""
    known = {name: entry for name, entry in by_name(runtimes).items() if name in given.ops or name in own}
    return {name.partition(".")[2]: known.get(name, {}) | own.get(name, {}) for name in known | own}


def described_target(given: Description) -> TfliteTarget:
    """The target keeps the runtime's passes, rules and limits, which step round the kernels' faults."""
    is_micro = given.runtime == "micro" or (
        not given.runtime and not given.places.keys().isdisjoint(MICRO_TABLES)
    )
    runtime = micro.TARGET if is_micro else litert.TARGET
    costs = runtime.description.get("arena", {})
    for key in (key for key, value in given.arena.items() if type(value) is not type(costs.get(key))):
        raise InputError(
            Diagnostic(f"the arena of {runtime.name} has no such '{key}'", given.places["arena"])
        )
    tables: dict[str, dict[str, Any]] = {
        "ops": _merged(runtime.description["ops"], given.ops, given),
        "notices": runtime.description["notices"] | given.notices,
        "arena": costs | given.arena,
    }
    if is_micro:
        tables["quantised"] = _merged(runtime.description["quantised"], given.quantised, given)
    has_guards = tables["ops"].keys() >= set(_GUARD_BUILTINS.split(", "))

    class Described(type(runtime)):  # type: ignore[misc]
        name, description, own_rules = given.name, tables, given.rules
        static_shapes = runtime.static_shapes or given.static_shapes
        runs_unlisted_ops = False

        @property
        def tuning(self) -> Rules:
            return given.rules.where(lambda rule: not rule.is_pair) + runtime.tuning

        @property
        def conversions(self) -> Rules:
            return given.rules.where(lambda rule: rule.is_pair and not rule.is_reversed) + runtime.conversions

        @property
        def generator(self) -> Rules:
            return given.rules.declarations + runtime.generator

        def why_illegal(self, op: TableOp, facts: Facts) -> str | None:
            is_operand = in_family(op, "literal") and not op.row.is_tf and op.name not in given.ops
            return None if is_operand else super().why_illegal(op, facts)

        @property
        def pipeline(self) -> list[Pass]:
            # The late passes add builtins of their own.
            check = partial(check_legality, is_exempt=lambda op: op.name in given.ops)
            passes = [x for x in super().pipeline if has_guards or x.run is not guard_input_shapes]
            return [*passes, Pass("check-builtins-listed", check)]

        def summary(self, compilation: Compilation) -> Iterator[str]:
            yield from super().summary(compilation)
            if not has_guards and not is_micro:
                yield f"the model does not check its inputs' shapes, which takes {_GUARD_BUILTINS}"

    return Described()
