"""Turns a forward program into its backward program."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from gradlower.autodiff.activity import is_float
from gradlower.autodiff.control import PULLBACKS
from gradlower.autodiff.draft import Draft
from gradlower.autodiff.sweep import Differentiator, Sweep
from gradlower.dialects.functions import (
    EXPORTED_NAMES,
    entry_point,
    input_names,
    name_attributes,
    output_names,
    returned,
)
from gradlower.dialects.locations import at_op
from gradlower.errors import InputError, suggest
from gradlower.passes.compilation import Compilation, Options
from gradlower.passes.inlining import inline_calls
from gradlower.passes.raising import raise_ops
from gradlower.rules.adoption import adopted

Wrt = Sequence[str | int] | None


def differentiate(module: ModuleOp, signature: str | None, wrt: Wrt, options: Options) -> None:
    """Leaves one entry point. It takes the old arguments, then an upstream gradient for each float result."""
    entry = entry_point(module, signature)
    raise_ops(module, options)
    with adopted(module, options.rules):
        _replace_by_backward(module, entry, wrt, options)


def _replace_by_backward(module: ModuleOp, entry: FuncOp, wrt: Wrt, options: Options) -> None:
    inline_calls(module, [entry])
    chosen = chosen_inputs(entry, wrt)
    outputs = {name: y for name, y in zip(output_names(entry), returned(entry), strict=True) if is_float(y)}
    if not outputs:
        raise InputError(at_op(entry, "there is nothing to differentiate: no result is a float"))

    differentiator = Differentiator(module, entry, options, PULLBACKS)
    draft = Draft(entry.sym_name.data, entry.location)
    arguments = draft.arguments_like(entry.args)
    for argument, original in zip(arguments, entry.args, strict=True):
        argument.name_hint = original.name_hint
    copies = draft.copy(entry, arguments)
    sweep = Sweep(differentiator, draft, [arguments[index] for index in chosen])
    sweep.run(draft.ops, [(copies[y], draft.upstream_argument(copies[y])) for y in outputs.values()])
    draft.finish([sweep.gradient_or_zeros(arguments[index]) for index in chosen])
    differentiator.effects.drop_unused(draft.block, keeps_checks=True)

    names, backward = input_names(entry), draft.function
    backward.arg_attrs = name_attributes([*names, *(f"d_{name}" for name in outputs)])
    backward.res_attrs = name_attributes([f"d_{names[index]}" for index in chosen])
    backward.sym_visibility = None
    backward.attributes.update({key: x for key, x in entry.attributes.items() if key == EXPORTED_NAMES})
    module.body.block.insert_op_before(backward, entry)
    module.body.block.erase_op(entry)
    Compilation(module, [backward], options).drop_unreachable_functions()


def chosen_inputs(entry: FuncOp, wrt: Wrt) -> list[int]:
    """The positions of the arguments that `wrt` names or numbers; by default, of all the float ones."""
    names = input_names(entry)
    if wrt is None:
        if not (floats := [argument.index for argument in entry.args if is_float(argument)]):
            raise InputError(at_op(entry, "there is nothing to differentiate: no argument is a float"))
        return floats
    positions = {str(index): index for index in range(len(names))} | {x: i for i, x in enumerate(names)}
    chosen: list[int] = []
    for word in map(str, [wrt] if isinstance(wrt, str | int) else wrt):
        if (index := positions.get(word)) is None:
            fault = f"there is no argument '{word}' (only {', '.join(names)}){suggest(word, names)}"
        elif not is_float(entry.args[index]):
            fault = f"the argument '{names[index]}' is {entry.args[index].type}; only floats have gradients"
        elif index in chosen:
            fault = f"the argument '{names[index]}' is chosen twice"
        else:
            chosen.append(index)
            continue
        raise InputError(at_op(entry, fault))
    if not chosen:
        raise InputError(at_op(entry, "choose at least one argument to differentiate for"))
    return chosen
