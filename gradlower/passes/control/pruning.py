"""Drops the results, loop variables and arguments of traced loops and branches that nothing needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from gradlower.dialects.functions import callees
from gradlower.dialects.operation import TableOp, create_op
from gradlower.passes.control.emitter import writes
from gradlower.rules.facts import Facts

_Keeps: TypeAlias = Callable[[Operation], bool]


def prune(function: FuncOp, functions: Mapping[str, FuncOp], facts: Facts) -> None:
    block = function.body.block
    for op in reversed(list(block.ops)[:-1]):
        used = [result.index for result in op.results if result.first_use]
        if not used and not writes(op):
            block.erase_op(op)
        elif isinstance(op, TableOp) and op.name in ("tf.If", "tf.While"):
            inner = [functions[name] for name in callees(op)]
            if op.name == "tf.If":
                arguments = sorted({index for branch in inner for index in _needed(branch, used)})
                operands, outputs = [0, *(index + 1 for index in arguments)], [used, used]
            else:
                used = operands = arguments = _carried(inner[0], inner[1], used)
                outputs = [[0], used]
            for callee, kept in zip(inner, outputs, strict=True):
                _narrow(callee, arguments, kept, functions, facts)
            _replace(op, operands, used, facts)
    function.update_function_type()


def _returned(function: FuncOp) -> ReturnOp:
    returned = function.get_return_op()
    assert returned
    return returned


def steering(cond: FuncOp, body: FuncOp) -> tuple[list[Operation], list[SSAValue]]:
    """The ops of a loop's body on which its condition depends, and the loop's variables after just those."""
    carried = _carried(cond, body, [], keeps=lambda op: False)
    live = _live(body, carried, keeps=lambda op: False)
    pairs = zip(body.args, _returned(body).operands, strict=True)
    following = [result if argument.index in carried else argument for argument, result in pairs]
    return [op for op in body.body.ops if not live.isdisjoint(op.results)], following


def _live(function: FuncOp, outputs: Collection[int], keeps: _Keeps) -> set[SSAValue]:
    """The values on which these outputs, or the ops to keep, depend."""
    live: set[SSAValue] = {_returned(function).operands[index] for index in outputs}
    for op in reversed(list(function.body.ops)):
        if keeps(op) or not live.isdisjoint(op.results):
            live.update(op.operands)
    return live


def _needed(function: FuncOp, outputs: Collection[int], keeps: _Keeps = writes) -> set[int]:
    live = _live(function, outputs, keeps)
    return {argument.index for argument in function.args if argument in live}


def _carried(cond: FuncOp, body: FuncOp, used: Sequence[int], keeps: _Keeps = writes) -> list[int]:
    live = {*used, *_needed(cond, [0], keeps)}
    while not (needed := _needed(body, live, keeps)) <= live:
        live |= needed
    return sorted(live)


def _narrow(
    function: FuncOp,
    arguments: Sequence[int],
    outputs: Sequence[int],
    functions: Mapping[str, FuncOp],
    facts: Facts,
) -> None:
    returned = _returned(function)
    returned.operands = [returned.operands[index] for index in outputs]
    prune(function, functions, facts)
    for argument in [x for x in function.args if x.index not in arguments]:
        function.body.block.erase_arg(argument, safe_erase=False)
    function.update_function_type()


def _replace(op: TableOp, operands: Sequence[int], results: Sequence[int], facts: Facts) -> None:
    assert op.parent
    kept = [op.results[index] for index in results]
    narrower: Operation = create_op(
        op.row, [op.operands[index] for index in operands], op.attrs, [x.type for x in kept], op.location
    )
    facts.record(narrower, [facts[result] for result in kept])
    op.parent.insert_op_before(narrower, op)
    for old, new in zip(kept, narrower.results, strict=True):
        old.replace_all_uses_with(new)
    op.parent.erase_op(op)
