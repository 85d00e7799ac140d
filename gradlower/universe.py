"""The plug-in through which `xdsl-opt` finds the dialects and passes. It loads them only on demand."""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import TracebackType

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.exceptions import DiagnosticException, PassFailedException

from gradlower.dialects import DIALECTS
from gradlower.errors import GradlowerError

_PASSES = {
    "lower-gradients": "LowerGradientsPass",
    "tf-grad": "GradPass",
    "tf-simplify": "SimplifyPass",
    "legalize-tfl": "LegalizeTflPass",
}


@cache
def _drop_own_tracebacks() -> None:
    """`xdsl-opt` lets a diagnostic end the process with a traceback. Those of others keep theirs."""
    from gradlower.dialects.sizes import IllTyped

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, DiagnosticException) and isinstance(error.__context__, GradlowerError):
            print(error, file=sys.stderr)
        elif isinstance(error, DiagnosticException) and isinstance(error.__context__, IllTyped):
            print(f"gradlower: error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        else:
            earlier(kind, error, traceback)

    earlier, sys.excepthook = sys.excepthook, report


def _dialect(load: Callable[[], Dialect]) -> Dialect:
    _drop_own_tracebacks()
    return load()


@cache
def _pass(class_name: str) -> type[ModulePass]:
    """The public pass, failing in the way that `xdsl-opt --verify-diagnostics` expects."""
    _drop_own_tracebacks()
    public = getattr(import_module("gradlower.api.xdsl_passes"), class_name)

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        try:
            public.apply(self, ctx, op)
        except GradlowerError as error:
            raise PassFailedException(str(error)) from error

    return type(class_name, (public,), {"apply": apply, "__doc__": public.__doc__})


UNIVERSE = Universe(
    all_dialects={name: partial(_dialect, load) for name, load in DIALECTS.items()},
    all_passes={name: partial(_pass, class_name) for name, class_name in _PASSES.items()},
)
