"""The passes of `compile` that every target shares, in order. All but the last work on `tf` ops.

A back end adds its own after any of them: see `passes_after` in backends/*/.
"""

from gradlower.passes.compilation import Pass
from gradlower.passes.control import lower_control_flow
from gradlower.passes.counting import count_trips
from gradlower.passes.inlining import inline
from gradlower.passes.raising import raise_to_tf
from gradlower.passes.random_streams import keep_streams_in_variables
from gradlower.passes.recomputation import recompute
from gradlower.passes.rewriting import lower_until_legal
from gradlower.passes.state import lower_state
from gradlower.passes.state.weights_io import drop_file_signatures

PIPELINE = (
    Pass("raise-to-tf", raise_to_tf),
    Pass("drop-file-signatures", drop_file_signatures),
    Pass("inline", inline),
    Pass("store-random-streams", keep_streams_in_variables),
    Pass("lower-control-flow", lower_control_flow),
    Pass("lower-state", lower_state),
    Pass("count-trips", count_trips),
    Pass("lower-until-legal", lower_until_legal),
    Pass("recompute", recompute),
)
