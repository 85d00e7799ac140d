"""`freeze` on a training file: one signature, with constants in place of its variables and those folded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from gradlower.analysis.facts import Facts
from gradlower.backends.tflite.modes import Mode
from gradlower.backends.tflite.passes.quantised import located_copy
from gradlower.backends.tflite.schema.records import POSITION, TENSOR_NAME
from gradlower.dialects.dtypes import Array
from gradlower.dialects.functions import (
    EXPORTED_NAMES,
    entry_point,
    entry_points,
    functions_of,
    name_attributes,
    signature_key,
)
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import TableOp, in_family
from gradlower.dialects.state import SCRATCH, distinct
from gradlower.errors import InputError, suggest
from gradlower.passes.compilation import Compilation, Options
from gradlower.passes.inlining import copy_body
from gradlower.passes.raising import raise_ops
from gradlower.rules.builder import Builder
from gradlower.rules.driver import Stage, erase, rewrite
from gradlower.rules.library import builtin_rules
from gradlower.training.constants import accessed, fix_variables, initial_values
from gradlower.training.convolutions import convolve_patches, join_half_patches
from gradlower.training.source import ops_behind
from gradlower.training.weights import check_names, checked

_MAX_WALKS = 8


def has_state(module: ModuleOp) -> bool:
    """Whether any signature assigns a variable."""
    return bool(accessed(module, entry_points(module), "assignment"))


def split_modes(module: ModuleOp, modes: Sequence[Mode]) -> None:
    """Makes signatures again of a file for Micro: for each mode, `main` with the branches that it picks."""
    main, functions = entry_point(module), functions_of(module)
    for number, mode in enumerate(modes):
        entry = located_copy(main)
        *ops, returning = entry.body.ops
        for branch in (op for op in ops if isinstance(op, TableOp) and op.name == "tfl.if"):
            compared = (
                op.operands[1].owner for op in ops_behind(branch.operands[:1]) if op.name == "tfl.equal"
            )
            if number in [op.attrs["value"].integer for op in compared if in_family(op, "constant")]:
                results = copy_body(functions[branch.attrs["then_branch"]], branch.operands[1:], branch)
                for old, new in zip(branch.results, results, strict=True):
                    old.replace_all_uses_with(new)
        returning.operands = [returning.operands[at] for at in mode.outputs.values()]
        for done in (op for op in reversed(ops) if op.name == "tfl.if"):
            erase(done)
        inputs = {at: name for name, at in mode.inputs.items()}
        for unused in (x for x in entry.args[::-1] if x.index not in inputs):
            entry.body.block.erase_arg(unused)
        entry.arg_attrs = name_attributes([inputs[at] for at in sorted(inputs)])
        entry.res_attrs = name_attributes(list(mode.outputs))
        entry.sym_name = StringAttr(distinct([*functions_of(module), mode.key])[-1])
        entry.attributes[EXPORTED_NAMES] = ArrayAttr([StringAttr(mode.key)])
        entry.update_function_type()
        module.body.block.add_op(entry)
    module.body.block.erase_op(main)


def freeze_signature(
    module: ModuleOp, signature: str | None, weights: Mapping[str, Array], options: Options
) -> None:
    """Leaves that signature alone in the module."""
    entries = {signature_key(entry): entry for entry in entry_points(module)}
    key = signature or (next(iter(entries)) if len(entries) == 1 else "infer")
    if (entry := entries.get(key)) is None:
        message = f"there is no signature '{key}' (only {', '.join(entries)}); choose one with --signature"
        raise InputError(message + suggest(key, entries))
    initial = initial_values(module)
    learning = [x for name, x in entries.items() if not name.startswith("set_")]
    read = accessed(module, [entry], "read").keys()
    check_names(weights, initial.keys() | read, read & accessed(module, learning, "assignment").keys())
    given = {
        name: checked(name, x, initial[name].shape, not np.isfinite(initial[name]).all())
        for name, x in weights.items()
        if name in read & initial.keys()
    }
    if state := [x for x in fix_variables(module, entry, given) if not x.startswith(SCRATCH)]:
        message = (
            f"'{key}' changes the variable '{state[0]}', so it cannot be frozen; ship it with set_weights"
        )
        raise InputError(at_op(entry, message))
    entry.attributes.pop(POSITION, None)
    for op in module.walk():
        op.attributes.pop(TENSOR_NAME, None)
    Compilation(module, [entry], options).drop_unreachable_functions()
    raise_ops(module, options)
    for function in functions_of(module).values():
        _fold(function, options)


def _fold(function: FuncOp, options: Options) -> None:
    facts, simplifying = Facts(), builtin_rules("simplify")

    def settle(stage: Stage) -> None:
        for _ in range(_MAX_WALKS):
            if not rewrite(function, stage, options.settings, facts) | _multiply_constants(function, facts):
                break

    for recover in (convolve_patches, join_half_patches):
        settle(Stage(simplifying, simplifies=True, refines_signature=True))
        recover(function, facts)
    settle(Stage(simplifying + builtin_rules("training"), simplifies=True, refines_signature=True))


def _multiply_constants(function: FuncOp, facts: Facts) -> bool:
    """Folding makes no constant that is larger than its operands, as the product of two adapters is."""
    products = [
        op
        for op in function.body.ops
        if isinstance(op, TableOp) and op.name == "tf.BatchMatMulV2"
        if all(x.constant is not None for x in facts.of(op.operands))
    ]
    for op in products:
        (product,) = op.row.evaluate([x.array for x in facts.of(op.operands)], op.attrs)
        builder = Builder(facts, op.location)
        builder.insert_before(op, [constant := builder.value(product, facts[op.results[0]].dtype)])
        op.results[0].replace_all_uses_with(constant)
        erase(op, facts)
    return bool(products)
