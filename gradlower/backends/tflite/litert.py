"""The target `litert`: what LiteRT runs both with and without XNNPACK."""

from gradlower.backends.tflite.memory import PlannedTensors
from gradlower.backends.tflite.passes import legalizing
from gradlower.backends.tflite.passes.aliasing import protect_shared_buffers
from gradlower.backends.tflite.passes.early_checks import pin_label_reshapes, run_checks_first
from gradlower.backends.tflite.passes.interface import check_ranks
from gradlower.backends.tflite.passes.partial_unrolling import unroll_partially
from gradlower.backends.tflite.passes.rotation import rotate_loops
from gradlower.backends.tflite.passes.shape_guards import guard_input_shapes
from gradlower.backends.tflite.passes.storage import store_statically
from gradlower.backends.tflite.passes.traps import avoid_litert_traps
from gradlower.backends.tflite.targets import INFER_QUANTISED_SHAPES, TfliteTarget
from gradlower.passes.compilation import Compilation, Pass
from gradlower.passes.memory_model import MemoryModel
from gradlower.passes.scheduling import order_for_memory

PASSES_AFTER = {
    "raise-to-tf": (INFER_QUANTISED_SHAPES,),
    "drop-file-signatures": (
        Pass("check-input-ranks", check_ranks),
        Pass("pin-label-reshapes", pin_label_reshapes),
    ),
    "lower-control-flow": (Pass("unroll-partially", unroll_partially), Pass("rotate-loops", rotate_loops)),
    "lower-state": (Pass("store-statically", store_statically),),
    "lower-until-legal": (
        Pass("add-in-blocks", legalizing.add_in_blocks),
        Pass("convert-to-tfl", legalizing.convert_to_tfl),
        Pass("check-tf-ops-gone", legalizing.check_tf_ops_gone),
        Pass("avoid-litert-traps", avoid_litert_traps),
        Pass("protect-shared-buffers", protect_shared_buffers),
        Pass("schedule", order_for_memory),
        Pass("run-checks-first", run_checks_first),
        Pass("guard-input-shapes", guard_input_shapes),
    ),
}


class LiteRt(TfliteTarget):
    name = "litert"
    passes_after = PASSES_AFTER
    runs_unlisted_ops = True  # A builtin that comes from a source file ran there.

    def memory_model(self, compilation: Compilation) -> MemoryModel:
        return PlannedTensors(compilation)


TARGET = LiteRt()
