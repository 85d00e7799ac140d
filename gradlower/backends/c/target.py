"""The target `c`: one file of C99, with no runtime and no heap."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.analysis.facts import Facts
from gradlower.backends.backend import Backend, Runner
from gradlower.backends.c.passes import check_inputs, compute_initial_values, convert_to_nests, dequantize
from gradlower.dialects.dtypes import BF16, F16, F32
from gradlower.dialects.functions import signature_key
from gradlower.dialects.operation import TableOp
from gradlower.errors import LoweringError
from gradlower.interpreter import Interpreter
from gradlower.passes.compilation import Compilation, Options, Pass
from gradlower.passes.legality import check_legality
from gradlower.passes.memory_model import MemoryModel
from gradlower.passes.recomputation import OverBudget
from gradlower.passes.state.weights_io import GET, SET
from gradlower.rules.library import Rules, builtin_rules

if TYPE_CHECKING:
    from gradlower.backends.c.writer import CFiles

_KEPT = (
    "tf.Const",
    "tf.VarHandleOp",
    "tf.ReadVariableOp",
    "tf.AssignVariableOp",
    "tf._CallOnce",
    "tf.If",
    "tf.While",
)
_ONLY_MOVE = ("nest.view", "nest.gather", "nest.bitcast", "nest.empty", "nest.select", "nest.check")
_MOST_ELEMENTS = (1 << 31) - 1  # Indices are ints.

PASSES_AFTER = {
    "drop-file-signatures": (Pass("check-inputs-static", check_inputs),),
    "lower-until-legal": (
        Pass("compute-initial-values", compute_initial_values),
        Pass("convert-to-nests", convert_to_nests),
        Pass("check-legality", check_legality),
    ),
}


class C(Backend):
    name = "c"
    suffixes = (".c", ".h")
    passes_after = PASSES_AFTER
    static_shapes = True
    notices = {"fixed_seed": "C has no source of chance, so a random op without a seed gets a fixed one"}  # noqa: RUF012

    def __init__(self, keeps_loops: bool = True) -> None:
        self.keeps_loops = keeps_loops
        self._written: WeakKeyDictionary[Compilation, CFiles] = WeakKeyDictionary()

    @property
    def tuning(self) -> Rules:
        return builtin_rules("targets/c").where(lambda rule: "stream" in rule.pattern.row.families)

    @property
    def conversions(self) -> Rules:
        return builtin_rules("targets/c/nests")

    def why_illegal(self, op: TableOp, facts: Facts) -> str | None:
        tensors = [x for x in facts.of((*op.operands, *op.results)) if x.dtype.name != "resource"]
        for tensor in tensors:
            if not tensor.dtype.is_numeric:
                return f"c has no tensors of {tensor.dtype}; do that step outside the model"
            if not tensor.is_static:
                return f"c needs static sizes, not {tensor}; give it a fixed size, and pad or mask the rest"
            if math.prod(map(int, tensor.dims)) > _MOST_ELEMENTS:
                return f"c counts in 32 bits, which {tensor} exceeds; use a smaller batch"
        if op.row.dialect != "nest" and op.name not in _KEPT:
            return f"c has no '{op.name}'"
        dtypes = {x.dtype for x in tensors}
        stored_only = {x for x in dtypes if x in (F16, BF16) or x.kind == "complex"}
        only_moves = op.name in (*_KEPT, *_ONLY_MOVE) or op.attrs.get("by") == "set"
        is_conversion = op.name == "nest.cast" and dtypes in ({F16, F32}, {BF16, F32})
        if stored_only and not (only_moves or is_conversion):
            return f"c stores {min(map(str, stored_only))}, but does not compute in it"
        return None

    def compile(self, module: ModuleOp, signature: str | None, options: Options) -> Compilation:
        """A loop stays a loop, unless only unrolling makes its sizes static, or makes it fit the budget."""
        if not self.keeps_loops or not any("while" in op.name.lower() for op in module.walk()):
            return super().compile(module, signature, options)
        try:
            return super().compile(module.clone(), signature, options)
        except LoweringError as error:
            as_loop = error
        unrolling = C(keeps_loops=False)
        try:
            return unrolling.compile(module, signature, replace(options, target=unrolling))
        except LoweringError as error:
            over_budget = [x for x in (as_loop, error) if isinstance(x, OverBudget)]
            raise min(over_budget, key=lambda x: x.least, default=error) from None

    @property
    def pipeline(self) -> list[Pass]:
        return [Pass("dequantize", dequantize), *super().pipeline]

    def files(self, compilation: Compilation, stem: str) -> Sequence[bytes]:
        written = self._write(compilation, stem)
        return [text.encode() for text in (written.source, written.header)]

    def _write(self, compilation: Compilation, stem: str) -> CFiles:
        from gradlower.backends.c.writer import write_c  # `gradlower opt` imports every target.

        plan = compilation.memory
        written = self._written[compilation] = write_c(compilation, _with_code(compilation), stem)
        assert not plan or plan.usage.total == written.state_bytes + written.scratch_bytes
        return written

    def memory_model(self, compilation: Compilation) -> MemoryModel:
        from gradlower.backends.c.writer import memory_of_c

        return memory_of_c(compilation, _with_code(compilation))

    def runners(self, compilation: Compilation) -> Mapping[str, Runner]:
        from gradlower.backends.c.loader import ByPosition, CModel

        return {"in C": ByPosition(CModel(self._write(compilation, "model").source, "--verify"))}

    def interpreters(self, module: ModuleOp) -> Sequence[Callable[..., Interpreter]]:
        """The source's quantised ops are computed in float here too."""
        dequantize(Compilation(floats := module.clone(), [], Options()))
        return [lambda _, *rest: Interpreter(floats, *rest)]

    def summary(self, compilation: Compilation) -> Iterator[str]:
        written = self._written.get(compilation) or self._write(compilation, "model")
        yield (
            f"state: {written.state_bytes} bytes, scratch: {written.scratch_bytes} bytes, "
            f"constants: {written.constant_bytes} bytes"
        )


def _with_code(compilation: Compilation) -> list[FuncOp]:
    """The state is plain data, so the two signatures of --weights-io need no code."""
    added = (GET, SET) if compilation.options.weights_io else ()
    return [entry for entry in compilation.entries if signature_key(entry) not in added]


TARGET = C()
