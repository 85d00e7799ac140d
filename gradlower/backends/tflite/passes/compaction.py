"""Saves arena in a model whose modes run the same quantised layers, as those of `trainable` do.

Each quantised kernel keeps tables in the arena, so the modes share one copy of those layers, in an IF of its
own. And an IF copies all its operands and results, so the weights go in and out through several small ones.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import reduce

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.memory import bytes_of
from gradlower.backends.tflite.modes import SHARED
from gradlower.backends.tflite.passes.dequantizing import constant_before
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import BOOL
from gradlower.dialects.functions import (
    callees,
    functions_of,
    input_names,
    name_attributes,
    returned,
    terminator,
)
from gradlower.dialects.operation import TableOp, create_op, effect_of, in_family
from gradlower.dialects.state import distinct, placed
from gradlower.dialects.table import Effect
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.verbatim import is_verbatim
from gradlower.passes.compilation import Compilation
from gradlower.rules.driver import drop_dead_ops

_GETTING = ("tfl.var_handle", "tfl.read_variable", "tfl.reshape")
_PART_BYTES = 4096  # Another IF costs about 300 bytes of bookkeeping.


def compact_modes(compilation: Compilation) -> None:
    (main,), module = compilation.entries, compilation.module
    branches = [op for op in main.body.ops if isinstance(op, TableOp) and op.name == "tfl.if"]
    if input_names(main)[:1] == ["mode"]:
        _share_quantised_ops(module, [op for op in branches if _quantised_ops(_sides(module, op)[0])])
        for branch in branches:
            _split(module, branch)


def _sides(module: ModuleOp, branch: TableOp) -> list[FuncOp]:
    return [functions_of(module)[branch.attrs[side]] for side in ("then_branch", "else_branch")]


def _quantised_ops(function: FuncOp) -> list[Operation]:
    return [op for op in function.body.ops if isinstance(op, TableOp) and is_verbatim(op)]


def _share_quantised_ops(module: ModuleOp, branches: Sequence[TableOp]) -> None:
    numbers: dict[Hashable, int] = {}
    numbered = {x: _numbered(_sides(module, x)[0], x.operands[1:], numbers) for x in branches}
    ends = {x: _ends(_sides(module, x)[0], numbered[x]) for x in branches}
    # Modes of another batch size take other inputs.
    sharing = max(
        ([y for y in branches if ends[y].keys() == ends[x].keys()] for x in branches), key=len, default=[]
    )
    if len(sharing) < 2 or not (features := list(ends[first := sharing[0]].values())):
        return
    if not all((x := Tensor.of_type(value.type)).dtype.is_numeric and x.shape for value in features):
        return
    function = _sides(module, first)[0]
    taken = _arguments_of(function, _slice(function, features))
    shared = _extracted(module, SHARED, function, _slice(function, features), taken, features)
    idle = _extracted(module, f"skip_{SHARED}", function, [], taken, [])
    terminator(idle).operands = [_zeros(Tensor.of_type(x.type), terminator(idle)) for x in features]
    idle.update_function_type()
    picks = [_repeated(_comparison(branch), first) for branch in sharing]
    picked = reduce(lambda x, y: _built("tfl.logical_or", [x, y], Tensor(BOOL, (1,)), first), picks)
    results = _call(first, picked, taken, shared, idle).results
    for branch in sharing:
        _take_instead(module, branch, [ends[branch][number] for number in ends[first]], results)


def _take_instead(
    module: ModuleOp, branch: TableOp, computed: Sequence[SSAValue], given: Sequence[SSAValue]
) -> None:
    """Hands a branch values that it computed itself, and no longer the inputs that only those needed."""
    operands, sides = [*branch.operands[1:], *given], _sides(module, branch)
    names = distinct([*input_names(sides[0]), *["features"] * len(given)])
    for old in computed:
        arguments = [side.body.block.insert_arg(old.type, len(side.args)) for side in sides]
        old.replace_all_uses_with(arguments[0])
    used = {x.index for x in sides[0].args if x.first_use}
    drop_dead_ops(sides[0].body.block)
    spare = [at for at in sorted(used, reverse=True) if not any(side.args[at].first_use for side in sides)]
    for side in sides:
        for at in spare:
            side.body.block.erase_arg(side.args[at])
        side.arg_attrs = name_attributes([name for at, name in enumerate(names) if at not in spare])
        side.update_function_type()
    branch.operands = [branch.operands[0], *(x for at, x in enumerate(operands) if at not in spare)]


def _repeated(comparison: Operation, before: Operation) -> SSAValue:
    mode, number = comparison.operands
    assert isinstance(number.owner, Operation)
    return _built(comparison.name, [mode, placed(number.owner.clone(), before)], Tensor(BOOL, (1,)), before)


def _comparison(branch: Operation) -> Operation:
    op = branch.operands[0].owner
    assert isinstance(op, Operation)
    return op if op.name == "tfl.equal" else _comparison(op)


def _numbered(
    function: FuncOp, given: Sequence[SSAValue], numbers: dict[Hashable, int]
) -> dict[SSAValue, int]:
    """Equal numbers for values that are equal in any function. One that depends on a variable has none."""
    found: dict[SSAValue, int] = {
        argument: numbers.setdefault(x, len(numbers))
        for argument, x in zip(function.args, given, strict=True)
    }
    for op in function.body.ops:
        if (in_family(op, "literal") or effect_of(op) is Effect.NONE) and found.keys() >= set(op.operands):
            key = op.name, *op.properties.items(), *(found[x] for x in op.operands)
            found |= {x: numbers.setdefault((key, x.index, x.type), len(numbers)) for x in op.results}
    return found


def _ends(function: FuncOp, numbered: dict[SSAValue, int]) -> dict[int, SSAValue]:
    """By number, the results of quantised ops that the rest of the function takes."""
    results = [x for op in _quantised_ops(function) for x in op.results if x in numbered]
    inside = set(_slice(function, results))
    return {numbered[x]: x for x in results if any(use.operation not in inside for use in x.uses)}


def _split(module: ModuleOp, branch: TableOp) -> None:
    """For a mode that only reads variables or only assigns them, in any order."""
    function, idle = _sides(module, branch)
    *ops, returning = function.body.ops
    assignments = [op for op in ops if in_family(op, "assignment")]
    is_setter = not returning.operands and not any(in_family(op, "read") or callees(op) for op in ops)
    is_getter = all(in_family(op, "literal") or op.name in _GETTING for op in ops)
    values = [op.operands[1] for op in assignments] if is_setter else returning.operands if is_getter else []
    if len(parts := _parts(list(map(bytes_of, values)))) < 2:
        return
    names = [side.sym_name.data for side in (function, idle)]
    for side in (function, idle):  # The first part takes over the name.
        side.detach()
    for part in parts:
        outputs = [[returned(side)[at] for at in part if is_getter] for side in (function, idle)]
        slices = (
            _slice(function, outputs[0], [assignments[at] for at in part if is_setter]),
            _slice(idle, outputs[1]),
        )
        taken = sorted({*_arguments_of(function, slices[0]), *_arguments_of(idle, slices[1])})
        sides = [
            _extracted(module, name, side, own, taken, results)
            for name, side, own, results in zip(names, (function, idle), slices, outputs, strict=True)
        ]
        for at, result in zip(part, _call(branch, branch.operands[0], taken, *sides).results, strict=False):
            branch.results[at].replace_all_uses_with(result)
    assert branch.parent
    branch.parent.erase_op(branch)


def _parts(sizes: Sequence[int]) -> list[list[int]]:
    parts, room = list[list[int]](), 0
    for at, size in enumerate(sizes):
        if not parts or size > room:
            parts.append([])
            room = max(_PART_BYTES, sum(sizes) // 4)
        parts[-1].append(at)
        room -= size
    return parts


def _slice(function: FuncOp, values: Iterable[SSAValue], roots: Iterable[Operation] = ()) -> list[Operation]:
    """The roots and what they and the values need, in order."""
    needed = {*roots, *(x.owner for x in values)}
    for op in reversed(list(function.body.ops)):
        needed.update(x.owner for x in op.operands if op in needed)
    return [op for op in function.body.ops if op in needed]


def _arguments_of(function: FuncOp, ops: Sequence[Operation]) -> list[int]:
    used = {x for op in ops for x in op.operands}
    return [x.index for x in function.args if x in used]


def _extracted(
    module: ModuleOp,
    name: str,
    origin: FuncOp,
    ops: Sequence[Operation],
    taken: Sequence[int],
    results: Sequence[SSAValue],
) -> FuncOp:
    """A new function of some of the ops and arguments of another."""
    types = [origin.args[at].type for at in taken], [x.type for x in results]
    function = FuncOp(distinct([*functions_of(module), name])[-1], types, visibility="private")
    function.arg_attrs = name_attributes([input_names(origin)[at] for at in taken])
    copies: dict[SSAValue, SSAValue] = {
        origin.args[at]: x for at, x in zip(taken, function.args, strict=True)
    }
    function.body.block.add_ops([op.clone(copies) for op in ops])
    function.body.block.add_op(ReturnOp(*(copies[x] for x in results)))
    module.body.block.add_op(function)
    return function


def _call(
    branch: TableOp, condition: SSAValue, taken: Sequence[int], first: FuncOp, second: FuncOp
) -> TableOp:
    """Another IF ahead of `branch`, on some of its operands."""
    operands = [condition, *(branch.operands[1 + at] for at in taken)]
    names = {"then_branch": first.sym_name.data, "else_branch": second.sym_name.data}
    op = create_op(branch.row, operands, names, first.function_type.outputs.data, branch.location)
    assert branch.parent
    branch.parent.insert_op_before(op, branch)
    return op


def _zeros(like: Tensor, before: Operation) -> SSAValue:
    operands = np.zeros((), like.dtype.numpy), np.array(like.dims, np.int32)
    return _built("tfl.broadcast_to", [constant_before(before, x) for x in operands], like, before)


def _built(name: str, operands: Sequence[SSAValue], result: Tensor, before: Operation) -> SSAValue:
    return placed(create_op(row_named(name), operands, {}, [result.type]), before)
