"""What the targets that write .tflite files share. patterns/targets/NAME/ has the data of each."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from importlib import import_module
from importlib.resources import files
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from gradlower.analysis.facts import Facts
from gradlower.backends.backend import Backend, Reference, Runner
from gradlower.backends.content import Pieces
from gradlower.backends.limits import Limits
from gradlower.backends.tflite.limits import by_name, why_not_static
from gradlower.backends.tflite.passes.legalizing import legalize_tfl
from gradlower.dialects.dtypes import F32
from gradlower.dialects.locations import location_of
from gradlower.dialects.operation import TableOp
from gradlower.dialects.verbatim import is_verbatim, keep_verbatim
from gradlower.errors import Location, LoweringError
from gradlower.interpreter import Interpreter
from gradlower.passes.compilation import Compilation, Options, Pass
from gradlower.passes.raising import raise_to_tf, target_ops
from gradlower.rules.library import Rules, builtin_rules, conversion_rules


def quantised_pass(module: str, name: str, summary: str) -> Pass:
    """A pass that only quantised ops need. Its module loads LiteRT's schema, so it is imported then."""

    def run(compilation: Compilation) -> None:
        if any(map(is_verbatim, target_ops(compilation.module))):
            getattr(import_module(f"{__package__}.passes.{module}"), name.replace("-", "_"))(compilation)

    run.__doc__ = summary
    return Pass(name, run)


INFER_QUANTISED_SHAPES = quantised_pass(
    "quantised", "infer-quantised-shapes", "Carries fixed sizes through quantised ops."
)


class TfliteTarget(Backend):
    suffixes = (".tflite",)
    is_micro = False
    other_passes = (Pass("raise-tfl", raise_to_tf), Pass("legalize-tfl", legalize_tfl))

    @cached_property
    def description(self) -> dict[str, dict[str, Any]]:
        """The tables of the target's .toml files, taken together."""
        tables: dict[str, dict[str, Any]] = {}
        for file in files("gradlower.patterns").joinpath("targets", self.name).iterdir():
            for name, table in tomllib.loads(file.read_text("utf-8") * file.name.endswith(".toml")).items():
                tables.setdefault(name, {}).update(table)
        return tables

    @cached_property
    def notices(self) -> dict[str, str]:  # type: ignore[override]
        return by_name(self.description["notices"], prefix="")

    @cached_property
    def _limits(self) -> dict[str, Limits]:
        return {op: Limits(**entry) for op, entry in by_name(self.description["ops"]).items()}

    @cached_property
    def _quantised_limits(self) -> dict[str, Limits]:
        table = by_name(self.description.get("quantised", self.description["ops"]))
        return {op: Limits(**entry) for op, entry in table.items()}

    @property
    def tuning(self) -> Rules:
        return builtin_rules(f"targets/{self.name}")

    @property
    def conversions(self) -> Rules:
        return conversion_rules()

    def why_illegal(self, op: TableOp, facts: Facts) -> str | None:
        if op.row.is_tf:
            return "it is no builtin"
        if (is_verbatim(op) or op.name == "tfl.stored_tensor") and not self.runs_unlisted_ops:
            return self._why_not_kept(op, facts)
        return self._why_exceeded(self._limits, op, facts)

    def _why_exceeded(self, table: Mapping[str, Limits], op: TableOp, facts: Facts) -> str | None:
        if (limits := table.get(op.name)) is None:
            return None if self.runs_unlisted_ops else f"{self.name} has no '{op.name}'"
        reason = limits.why_exceeded(op, facts) or (why_not_static(op, facts) if self.static_shapes else None)
        return reason and f"on {self.name}, '{op.name}' {reason}"

    def _why_not_kept(self, op: TableOp, facts: Facts) -> str | None:
        """For an op that comes as a source file had it. One that computes gets the error for its weights."""
        from gradlower.backends.tflite.passes.dequantizing import is_quantised  # It loads LiteRT's schema.

        if op.name == "tfl.stored_tensor":
            return None
        if is_quantised(op):
            if facts[op.operands[0]].dtype is F32 and "UINT8" in facts[op.results[0]].dtype.name:
                return f"{self.name} cannot quantise floats to uint8; convert the model to int8"
            return self._why_exceeded(self._quantised_limits, op, facts)
        if all(facts[x].dtype.attribute.name != "tfl.stored" for x in (*op.operands, *op.results)):
            return self._why_exceeded(self._limits, op, facts)
        return (
            f"cannot lower '{op.name}' for {self.name}: it takes sparse tensors, a kernel's state or custom "
            "quantisation; convert the model without those, or use --target litert"
        )

    def compile(self, module: ModuleOp, signature: str | None, options: Options) -> Compilation:
        """Raises only what the target takes back. A builtin that fails to come back is kept on a new try."""
        if not (builtins := target_ops(module)):
            return super().compile(module, signature, options)
        kept = {location_of(op) for op in builtins if self._is_fused_kernel(op, options)}
        while True:
            for op in builtins:
                if op.operands and kept and location_of(op) in kept:
                    keep_verbatim(op)
            try:
                return super().compile(module.clone(), signature, options)
            except LoweringError as error:
                raised: set[Location | None] = set(map(location_of, builtins)) - kept
                if not (stuck := raised & {fault.location for fault in error.diagnostics}):
                    raise
                kept |= stuck

    def _is_fused_kernel(self, op: TableOp, options: Options) -> bool:
        is_free = "fused" in op.row.families and not options.rules.for_op(op.row)
        return is_free and not self.why_illegal(op, Facts())

    def files(self, compilation: Compilation, stem: str) -> Sequence[Pieces]:
        return [self.write(compilation)]

    def write(self, compilation: Compilation) -> Pieces:
        from gradlower.backends.tflite.writer import write_tflite  # LiteRT's schema is slow to import.

        return write_tflite(compilation.module, compilation.entries, for_micro=self.is_micro)

    def runners(self, compilation: Compilation) -> Mapping[str, Runner]:
        from gradlower.backends.tflite.runner import RESOLVERS, LiteRtRunner  # It loads LiteRT.

        content = bytes(self.write(compilation))
        return {label: LiteRtRunner(content, resolver) for label, resolver in RESOLVERS.items()}

    def source_runners(self, content: bytes) -> Sequence[Callable[[], Reference]]:
        from gradlower.backends.tflite.runner import LiteRtRunner
        from gradlower.backends.tflite.schema.container import unpack_model

        tables = (x.quantization for graph in unpack_model(content).subgraphs for x in graph.tensors or ())
        is_quantised = any(table and table.scale is not None for table in tables)
        return [partial(LiteRtRunner, content, resolver) for resolver in self._resolvers(is_quantised)]

    def interpreters(self, module: ModuleOp) -> Sequence[Callable[..., Interpreter]]:
        """A source's quantised builtins run on the kernels of each runner."""
        if not any(map(is_verbatim, target_ops(module))):
            return [Interpreter]
        from gradlower.backends.tflite.interpreter import WithKernels

        return [partial(WithKernels, resolver) for resolver in self._resolvers(is_quantised=True)]

    def _resolvers(self, is_quantised: bool) -> Sequence[Any]:
        from gradlower.backends.tflite.runner import RESOLVERS

        return list(RESOLVERS.values())

    def summary(self, compilation: Compilation) -> Iterator[str]:
        ops = target_ops(compilation.module)
        if codes := sorted({op.attrs["custom_code"] for op in ops if op.name == "tfl.custom"}):
            yield f"kept custom ops, whose kernels the application must register: {', '.join(codes)}"
