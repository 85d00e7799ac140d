"""Every pass that can run alone, by name."""

from __future__ import annotations

from gradlower.backends import target_named, target_names
from gradlower.passes import rewriting
from gradlower.passes.compilation import Pass
from gradlower.passes.pipeline import PIPELINE


def named_passes() -> dict[str, Pass]:
    targets = map(target_named, target_names())
    of_targets = (x for target in targets for x in (*target.other_passes, *target.pipeline))
    general = Pass("lower-gradients", rewriting.lower_gradients), Pass("simplify", rewriting.simplify)
    of_folders = Pass("convert-to-listed", rewriting.convert_to_listed)
    return {x.name: x for x in (*general, *PIPELINE, *of_targets, of_folders)}
