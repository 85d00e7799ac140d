"""Drops the results, loop-carried values and arguments of loops and branches that nothing needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.slices import backward_slice, loop_slice
from gradlower.dialects.functions import callees, functions_of, reachable, terminator
from gradlower.dialects.operation import TableOp, create_op, has_side_effects
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation


def prune(compilation: Compilation, root: FuncOp, facts: Facts) -> None:
    """Also hands `facts` on to later passes. Expects each function that `root` runs to have one caller."""
    _prune(root, functions_of(compilation.module), facts)
    compilation.facts |= {x: _at_boundaries(x, facts) for x in reachable(compilation.module, [root])}


def _at_boundaries(function: FuncOp, facts: Facts) -> Facts:
    """The facts of arguments, loops and branches. Later passes infer those of other ops afresh."""
    kept = Facts()
    for value in (*function.args, *(x for op in function.body.ops if callees(op) for x in op.results)):
        kept[value] = facts[value]
    return kept


def _prune(function: FuncOp, functions: Mapping[str, FuncOp], facts: Facts) -> None:
    block = function.body.block
    for op in reversed(list(block.ops)[:-1]):
        used = [result.index for result in op.results if result.first_use]
        if not used and not has_side_effects(op):
            block.erase_op(op)
        elif isinstance(op, TableOp) and op.name in ("tf.If", "tf.While"):
            inner = [functions[name] for name in callees(op)]
            if op.name == "tf.If":
                slices = (backward_slice(branch, used, has_side_effects) for branch in inner)
                arguments = sorted({index for found in slices for index in found.arguments})
                operands, results = [0, *(index + 1 for index in arguments)], [used, used]
            else:
                used = operands = arguments = sorted(
                    loop_slice(inner[0], inner[1], used, has_side_effects).arguments
                )
                results = [[0], used]
            for callee, kept in zip(inner, results, strict=True):
                _narrow(callee, arguments, kept, functions, facts)
            rebuild(op, [op.operands[at] for at in operands], [op.results[at] for at in used], facts)
    function.update_function_type()


def _narrow(
    function: FuncOp,
    arguments: Sequence[int],
    results: Sequence[int],
    functions: Mapping[str, FuncOp],
    facts: Facts,
) -> None:
    returning = terminator(function)
    returning.operands = [returning.operands[index] for index in results]
    _prune(function, functions, facts)
    for argument in [x for x in function.args if x.index not in arguments]:
        function.body.block.erase_arg(argument, safe_erase=False)
    function.update_function_type()


def rebuild(
    op: TableOp,
    operands: Sequence[SSAValue],
    kept: Sequence[SSAValue],
    facts: Facts,
    added: Sequence[Tensor] = (),
) -> None:
    """Replaces a loop or a branch by one with these operands, some of its results, and then `added` ones."""
    assert op.parent
    types = [*(x.type for x in kept), *(x.type for x in added)]
    rebuilt = create_op(op.row, operands, op.attrs, types, op.location)
    rebuilt.attributes = dict(op.attributes)
    facts.record(rebuilt, [*facts.of(kept), *added])
    op.parent.insert_op_before(rebuilt, op)
    for old, new in zip(kept, rebuilt.results[: len(kept)], strict=True):
        old.replace_all_uses_with(new)
    op.parent.erase_op(op)
