"""Inlining, and the checks of what a call hands to a function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from gradlower.dialects.equivalents import use_equivalents
from gradlower.dialects.functions import callees, functions_of, only_block
from gradlower.dialects.locations import at_op
from gradlower.dialects.operation import device_of, in_family, op_name
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.tensor import Tensor
from gradlower.errors import InputError, LoweringError, note, plural
from gradlower.passes.compilation import Compilation


def inline(compilation: Compilation) -> None:
    """Replaces calls with the bodies of the functions that they call. Outlines regions first."""
    inline_calls(compilation.module, compilation.entries)


def inline_calls(module: ModuleOp, entries: Sequence[FuncOp]) -> None:
    """Leaves no call in the entries, or in the loops and branches that they run. The callees stay."""
    use_equivalents(module)
    functions = functions_of(module)
    for function in _callees_first(functions, entries):
        for call in [op for op in function.body.ops if is_call(op)]:
            (callee,) = (functions[name] for name in callees(call))
            check_types(call, "passes", call.operands, callee.args, callee)
            results = copy_body(callee, call.operands, call)
            check_types(call, "expects", call.results, results, callee)
            for old, new in zip(call.results, results, strict=True):
                old.replace_all_uses_with(new)
            function.body.block.erase_op(call)
        function.update_function_type()


def is_call(op: Operation) -> bool:
    return isinstance(op, CallOp) or (in_family(op, "call"))


def copy_body(function: FuncOp, arguments: Sequence[SSAValue], before: Operation) -> list[SSAValue]:
    """Puts a copy of the function's ops in front of `before`, and gives what the copy returns."""
    assert before.parent
    copies: dict[SSAValue, SSAValue] = dict(zip(function.args, arguments, strict=True))
    *ops, returned = function.body.block.ops
    assert isinstance(returned, ReturnOp)
    for op in ops:
        copy = op.clone(copies)
        copy.location = op.location
        if (device := device_of(before)) and not device_of(op):  # A call places the ops that it runs.
            copy.attributes["device"] = device
        before.parent.insert_op_before(copy, before)
    return [copies[value] for value in returned.operands]


def check_types(
    op: Operation, verb: str, own: Sequence[SSAValue], theirs: Sequence[SSAValue], callee: FuncOp
) -> None:
    """What an op hands to a function, or takes from it, must fit the function's types."""
    name = callee.sym_name.data
    if len(own) != len(theirs):
        message = f"{verb} {plural(len(own), 'value')}, but '{name}' has {len(theirs)}"
        raise InputError(at_op(op, f"'{op_name(op)}' {message}"))
    for mine, other in zip(own, theirs, strict=True):
        first, second = Tensor.of_type(mine.type), Tensor.of_type(other.type)
        try:
            Tensor(first.dtype, first.shape).merged(second)
        except IllTyped:
            message = f"{verb} {mine.type} where '{name}' has {other.type}"
            raise InputError(at_op(op, f"'{op_name(op)}' {message}")) from None


def _callees_first(functions: Mapping[str, FuncOp], entries: Sequence[FuncOp]) -> list[FuncOp]:
    done: dict[FuncOp, None] = {}

    def visit(function: FuncOp, path: tuple[str, ...]) -> None:
        for op in only_block(function).ops:
            for name in callees(op):
                if name not in functions:
                    raise LoweringError(at_op(op, f"the function '{name}' is declared but has no body"))
                if name in path:
                    cycle = " -> ".join((*path[path.index(name) :], name))
                    advice = "write the recursion as a loop (tf.while_loop)"
                    raise LoweringError(at_op(op, f"'{name}' calls itself: {cycle}", [note(advice)]))
                if functions[name] not in done:
                    visit(functions[name], (*path, name))
        done[function] = None

    for entry in entries:
        visit(entry, (entry.sym_name.data,))
    return list(done)
