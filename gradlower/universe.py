"""The plug-in through which `xdsl-opt` finds the dialects and passes. It loads them only on demand."""

from importlib import import_module

from xdsl.universe import Universe

from gradlower.dialects import DIALECTS

_PASSES = "gradlower.api.xdsl_passes"

UNIVERSE = Universe(
    all_dialects=dict(DIALECTS),
    all_passes={
        "lower-gradients": lambda: import_module(_PASSES).LowerGradientsPass,
        "tf-grad": lambda: import_module("gradlower.api.xdsl_passes").GradPass,
        "tf-simplify": lambda: import_module(_PASSES).SimplifyPass,
        "legalize-tfl": lambda: import_module(_PASSES).LegalizeTflPass,
    },
)
