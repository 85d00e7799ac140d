"""A user's target that gets MLIR text, with only the ops that its folder lists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from gradlower.analysis.facts import Facts
from gradlower.backends.backend import Backend, Runner
from gradlower.backends.description import BUILTINS, MICRO_TABLES, Description
from gradlower.backends.limits import Limits
from gradlower.dialects.dtypes import Array
from gradlower.dialects.operation import TableOp, in_family, op_name
from gradlower.errors import Diagnostic, InputError
from gradlower.interpreter import Interpreter
from gradlower.passes.compilation import Compilation, Pass
from gradlower.passes.legality import check_legality
from gradlower.passes.rewriting import convert_to_listed
from gradlower.rules.library import Rules, builtin_rules, conversion_rules


class MlirTarget(Backend):
    suffixes = (".mlir",)

    def __init__(self, description: Description) -> None:
        for key in sorted(description.places.keys() & {"runtime", *MICRO_TABLES}):
            message = f"'{key}' is for a target that lists only builtins; this one gets MLIR text"
            raise InputError(Diagnostic(message, description.places[key]))
        self.name, self.static_shapes = description.name, description.static_shapes
        self.notices, self.own_rules, self._ops = description.notices, description.rules, description.ops
        self._has_builtins = any(name.partition(".")[0] == BUILTINS for name in self._ops)
        check = Pass("check-legality", partial(check_legality, each_op=True))
        self.passes_after = {"lower-until-legal": (Pass("convert-to-listed", convert_to_listed), check)}

    @property
    def tuning(self) -> Rules:
        return self.own_rules.where(lambda rule: not rule.is_pair)

    @property
    def conversions(self) -> Rules:
        pairs = self.own_rules.where(lambda rule: rule.is_pair and not rule.is_reversed)
        return pairs + conversion_rules() if self._has_builtins else pairs

    def why_illegal(self, op: Operation, facts: Facts) -> str | None:
        name = op_name(op)
        if (entry := self._ops.get(name)) is None:
            is_operand = self._has_builtins and in_family(op, "literal") and op.row.dialect == BUILTINS
            return None if is_operand else f"{self.name} has no '{name}'"
        reason = self._why_exceeded(op, _limits(op, entry), facts)
        return reason and f"on {self.name}, '{name}' {reason}"

    why_unknown_illegal = why_illegal

    def _why_exceeded(self, op: Any, limits: Limits, facts: Facts) -> str | None:
        for tensor in (x for x in facts.of([*op.operands, *op.results]) if x.dtype.is_numeric):
            if self.static_shapes and not tensor.is_static:
                return f"needs known shapes, not {tensor}; fix the sizes, as --batch-size does"
            if limits.rank is not None and tensor.shape is None:
                return f"takes ranks up to {limits.rank}, and that of {tensor} is not known"
        is_declared = isinstance(op, TableOp) and op.row.formula
        if is_declared and op.row.infer(operands := facts.of(op.operands), op.attrs) is None:
            return f"does not apply: {op.row.why_untyped(operands, op.attrs)}"
        return limits.why_exceeded(op, facts)

    @property
    def generator(self) -> Rules:
        return self.own_rules.where(
            lambda rule: not rule.pattern.row.families.isdisjoint(("random", "stream"))
        )

    def files(self, compilation: Compilation, stem: str) -> Sequence[bytes]:
        """None of its own: the commands print the final IR, as they can for any target."""
        return ()

    def runners(self, compilation: Compilation) -> Mapping[str, Runner]:
        return {f"as compiled for {self.name}": _Interpreted(compilation)}


def _limits(op: Operation, entry: Mapping[str, Any]) -> Limits:
    """`types` is about the first operand that holds data, or about the results of an op that has none."""
    if "data" in entry:
        return Limits(**entry)
    specs = op.row.operand_specs(len(op.operands)) if isinstance(op, TableOp) else ()
    kinds = [spec.element for spec in specs] or ["any"] * len(op.operands)
    data = [at for at, kind in enumerate(kinds) if kind in ("T", "U")]
    if data := data or [at for at, kind in enumerate(kinds) if kind not in ("int", "resource")]:
        return Limits(data=data[0], **entry)
    results = None if in_family(op, "handle") else entry.get("types")
    return Limits(**{"results": results, **entry, "types": None})


class _Interpreted:
    """The compiled program on the interpreter, with a user's rule only where an op has no other meaning."""

    def __init__(self, compilation: Compilation) -> None:
        options, meanings = compilation.options, builtin_rules("lower")
        rules = (options.rules + compilation.target.own_rules).where(
            lambda x: not meanings.for_op(x.pattern.row)
        )
        self._interpreter = Interpreter(compilation.module.clone(), rules, options.fast_math)

    def call(self, entry: FuncOp, inputs: Sequence[Array]) -> list[Array]:
        return self._interpreter.call(entry.sym_name.data, inputs)

    @property
    def variables(self) -> Mapping[str, Array]:
        return self._interpreter.variables
