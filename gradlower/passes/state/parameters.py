"""Finds a program's parameters: the variables that training writes and inference reads."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.analysis.variables import variables_of
from gradlower.dialects.functions import functions_of, is_public, reachable, signature_key
from gradlower.dialects.locations import at_op
from gradlower.errors import LoweringError, note
from gradlower.passes.compilation import Compilation, Options
from gradlower.passes.control import lower_control_flow
from gradlower.passes.inlining import inline
from gradlower.passes.raising import raise_to_tf
from gradlower.passes.state.accesses import lower_accesses
from gradlower.passes.state.forwarding import forward_values
from gradlower.passes.state.initializers import initializers_of
from gradlower.passes.state.weights_io import file_users


class _Accesses(NamedTuple):
    entry: FuncOp
    reads: set[str]
    writes: set[str]

    @property
    def distance_from_inference(self) -> tuple[bool, bool, bool, int]:
        if signature_key(self.entry).partition("_")[0] == "infer":
            return False, False, False, 0
        return True, not self.entry.function_type.outputs, not self.entry.args, len(self.writes)

    @property
    def may_train(self) -> bool:
        """One that reads no variable restores or resets them."""
        return bool(self.reads) or signature_key(self.entry).partition("_")[0] == "train"


def parameter_names(compilation: Compilation) -> set[str]:
    """Expects reads and assignments only. The signatures that `--signature` leaves out count too."""
    if compilation.whole_source is None:
        return _parameters(compilation)
    return parameters_of_source(compilation.whole_source, compilation.options)


def parameters_of_source(module: ModuleOp, options: Options) -> set[str]:
    """Changes `module`."""
    entries = [function for function in functions_of(module).values() if is_public(function)]
    compilation = Compilation(module, entries, Options(options.rules, target=options.target))
    raise_to_tf(compilation)
    left_out = file_users(compilation.module, compilation.entries)
    compilation.entries = [entry for entry in compilation.entries if entry not in left_out]
    for step in (inline, lower_control_flow, lower_accesses):
        step(compilation)
    return _parameters(compilation)


def _parameters(compilation: Compilation) -> set[str]:
    module, entries = compilation.module, compilation.entries
    forward_values(module, entries)  # A read of what was just assigned is no read.
    initializers, signatures = initializers_of(module, entries), []
    for entry in entries:
        variables = variables_of(x for x in reachable(module, [entry]) if x not in initializers).values()
        reads, writes = {x.name for x in variables if x.reads}, {x.name for x in variables if x.assignments}
        signatures.append(_Accesses(entry, reads, writes))
    nearest = min(x.distance_from_inference for x in signatures)
    inference = [x for x in signatures if x.distance_from_inference == nearest]
    trained = {name for x in signatures if x not in inference and x.may_train for name in x.writes}
    held = variables_of(reachable(module, entries))
    # Integers that inference moves on by itself are seeds and counters.
    counters = {name for x in inference for name in x.writes if held[name].held.dtype.kind == "int"}
    if names := {name for x in inference for name in x.reads & trained} - counters:
        return names
    keys = " or ".join(f"'{signature_key(x.entry)}'" for x in inference)
    message = f"--parameters-io finds no variable that {keys} reads and another signature trains"
    advice = note("give the program a signature 'train' and one 'infer', or use --weights-io")
    raise LoweringError(at_op(inference[0].entry, message, [advice]))
