"""The target `micro`: TFLite Micro's reference kernels, in an arena of fixed size."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from gradlower.backends.backend import Runner
from gradlower.backends.tflite.arena import Costs, arena_usage
from gradlower.backends.tflite.c_header import c_header
from gradlower.backends.tflite.limits import by_name
from gradlower.backends.tflite.memory import Arena
from gradlower.backends.tflite.modes import modes_of
from gradlower.backends.tflite.passes import legalizing
from gradlower.backends.tflite.passes.copies import copy_outputs
from gradlower.backends.tflite.passes.dispatch import dispatch_by_mode
from gradlower.backends.tflite.passes.early_checks import hoist_checks
from gradlower.backends.tflite.passes.interface import check_allocatable
from gradlower.backends.tflite.passes.narrowing import narrow_integers
from gradlower.backends.tflite.passes.partial_unrolling import chunk_loops
from gradlower.backends.tflite.passes.rereading import reread_variables
from gradlower.backends.tflite.passes.storage import store_statically
from gradlower.backends.tflite.targets import INFER_QUANTISED_SHAPES, TfliteTarget, quantised_pass
from gradlower.dialects.functions import reachable
from gradlower.passes.compilation import Compilation, Pass
from gradlower.passes.legality import check_legality
from gradlower.passes.memory_model import MemoryModel
from gradlower.passes.scheduling import order_for_memory
from gradlower.rules.library import Rules

PASSES_AFTER = {
    "raise-to-tf": (
        INFER_QUANTISED_SHAPES,
        quantised_pass(
            "quantised", "dequantize-illegal-ops", "Computes in float the quantised ops that have no kernel."
        ),
    ),
    "drop-file-signatures": (Pass("check-inputs-allocatable", check_allocatable),),
    "lower-control-flow": (Pass("chunk-loops", chunk_loops),),
    "lower-state": (
        Pass("store-statically", store_statically),
        Pass("narrow-integers", narrow_integers),
    ),
    "lower-until-legal": (
        Pass("add-in-blocks", legalizing.add_in_blocks),
        Pass("convert-to-tfl", legalizing.convert_to_tfl),
        Pass("check-legality", check_legality),
        Pass("copy-outputs", copy_outputs),
        Pass("schedule", order_for_memory),
        Pass("hoist-checks", hoist_checks),
        Pass("reread-variables", reread_variables),
        Pass("dispatch-by-mode", dispatch_by_mode),
        quantised_pass("compaction", "compact-modes", "Gives the modes one copy of their quantised layers."),
    ),
}


class Micro(TfliteTarget):
    name = "micro"
    passes_after = PASSES_AFTER
    static_shapes = is_micro = True

    @property
    def generator(self) -> Rules:
        return self.tuning.where(lambda rule: not rule.pattern.row.families.isdisjoint(("random", "stream")))

    def runners(self, compilation: Compilation) -> Mapping[str, Runner]:
        from gradlower.backends.tflite.runner import MicroRunner, MicroStandIn  # It loads LiteRT.

        (main,) = compilation.entries
        if not find_spec("tflite_micro"):
            label = "on the interpreter, which stands in for TFLite Micro as tflite-micro is not installed"
            return {label: MicroStandIn(main, compilation.module)}
        content = bytes(self.write(compilation))
        return {"on TFLite Micro": MicroRunner(main, content, self._arena_bytes(compilation))}

    def _resolvers(self, is_quantised: bool) -> Sequence[Any]:
        """Micro's quantised kernels round as LiteRT's reference kernels do."""
        from ai_edge_litert.interpreter import OpResolverType

        return [OpResolverType.BUILTIN_REF] if is_quantised else super()._resolvers(is_quantised)

    def summary(self, compilation: Compilation) -> Iterator[str]:
        yield from super().summary(compilation)
        if len(modes := modes_of(compilation.entries[0])) > 1:
            yield from (f"mode {number} runs {mode}" for number, mode in enumerate(modes))
        yield f"estimated arena: {self._arena_bytes(compilation)} bytes"

    def header(self, compilation: Compilation, stem: str) -> str:
        functions, content = reachable(compilation.module, compilation.entries), self.write(compilation)
        return c_header(
            stem, bytes(content), functions, modes_of(functions[0]), self._arena_bytes(compilation)
        )

    def memory_model(self, compilation: Compilation) -> MemoryModel:
        return Arena(compilation, self._costs)

    def _arena_bytes(self, compilation: Compilation) -> int:
        if compilation.memory:
            return compilation.memory.usage.total
        return arena_usage(reachable(compilation.module, compilation.entries), self._costs).total

    @property
    def _costs(self) -> Costs:
        table = self.description["arena"]
        return Costs(**{key: by_name(x) if isinstance(x, dict) else x for key, x in table.items()})  # type: ignore[arg-type]


TARGET = Micro()
