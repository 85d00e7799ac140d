"""The whole of `compile` between reading and writing."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.dialects.functions import functions_of, input_names, reachable
from gradlower.dialects.locations import at_op
from gradlower.dialects.tensor import Tensor
from gradlower.errors import Diagnostic, LoweringError
from gradlower.passes.aliasing import protect_shared_buffers
from gradlower.passes.control import lower_control_flow
from gradlower.passes.control.traps import avoid_traps_everywhere
from gradlower.passes.inlining import inline_calls
from gradlower.passes.label_checks import delay_early_assignments, pin_label_reshapes
from gradlower.passes.legality import illegal_ops
from gradlower.passes.narrowing import narrow_integers
from gradlower.passes.options import Options
from gradlower.passes.partial_unrolling import unroll_partially
from gradlower.passes.random_streams import keep_streams_in_variables
from gradlower.passes.rereading import reread_variables
from gradlower.passes.rewriting import fallback_rules, legalize_function
from gradlower.passes.scheduling import order_for_memory
from gradlower.passes.shape_guards import guard_input_shapes
from gradlower.passes.state import lower_state
from gradlower.targets import Target, target_named


def compile_module(module: ModuleOp, entries: list[FuncOp], options: Options) -> None:
    """Leaves the entry points and what they run, as `tfl` ops that are legal on the target."""
    target = target_named(options.target)
    for entry in entries:
        _check_interface(entry, target)
        pin_label_reshapes(entry)
    inline_calls(module, entries)
    keep_streams_in_variables(module, entries, options)
    inferred = lower_control_flow(module, entries, options.settings())
    _drop_unreachable(module, entries)
    unroll_partially(module, target.steps_per_turn)
    lower_state(module, entries, options)
    _drop_unreachable(module, entries)
    if not target.has_i64_arithmetic:
        narrow_integers(module, entries)
        inferred = {}
    faults: list[Diagnostic] = []
    for function in functions_of(module).values():
        facts = legalize_function(function, options, fallback_rules(), facts=inferred.get(function))
        faults += illegal_ops(function, options, facts)
    if faults:
        raise LoweringError(*faults)
    avoid_traps_everywhere(module, target)
    for function in functions_of(module).values():
        if target.overwrites_operands:
            protect_shared_buffers(function)
        if target.orders_for_memory:
            order_for_memory(function)
        if target.rereads_variables:
            reread_variables(function)
        if function in entries and not target.static_shapes:
            delay_early_assignments(module, function)
            guard_input_shapes(function)
    if options.after_pass:
        options.after_pass("legalize-tfl", module)


def _check_interface(entry: FuncOp, target: Target) -> None:
    for name, argument in zip(input_names(entry), entry.args, strict=True):
        if (tensor := Tensor.of_type(argument.type)).shape is None:
            message = f"the input '{name}' is {argument.type}; export it as a tensor of known rank"
            raise LoweringError(at_op(entry, message))
        if target.input_types and tensor.dtype.name not in target.input_types.split():
            message = f"the input '{name}' is {argument.type}, which {target.name} cannot allocate"
            raise LoweringError(at_op(entry, f"{message} even if it is unused; export the model without it"))
        if target.static_shapes and not tensor.is_static:
            message = (
                f"the input '{name}' is {argument.type}, and {target.name} takes static shapes only; "
                "fix the leading size with --batch-size, and any other when you export the model"
            )
            raise LoweringError(at_op(entry, message))


def _drop_unreachable(module: ModuleOp, entries: list[FuncOp]) -> None:
    needed = set(reachable(module, entries))
    for function in functions_of(module).values():
        if function not in needed:
            module.body.block.erase_op(function)
