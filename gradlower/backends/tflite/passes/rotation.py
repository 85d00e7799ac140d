"""Takes large tensors out of loop conditions, since WHILE copies what its condition uses in every iteration.

A test that needs one is made before the loop and at the end of its body, and the loop carries the answer. The
tests of counters stay, so that the most iterations can still be read from the condition.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.memory import bytes_of
from gradlower.analysis.slices import backward_slice
from gradlower.analysis.trip_counts import conjuncts
from gradlower.dialects.dtypes import BOOL
from gradlower.dialects.functions import callees, functions_of, returned, terminator
from gradlower.dialects.operation import TableOp, create_op, has_side_effects
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.passes.inlining import copy_body
from gradlower.rules.driver import drop_dead_ops

LARGE_TENSOR_BYTES = 1 << 14
_ANSWER = Tensor(BOOL, ())


def rotate_loops(compilation: Compilation) -> None:
    """Moves the tests that need a large tensor from each loop's condition to its body."""
    loops: defaultdict[tuple[str, ...], list[TableOp]] = defaultdict(list)
    for op in (op for function in compilation.functions for op in function.body.ops):
        if isinstance(op, TableOp) and op.name == "tf.While":
            loops[tuple(callees(op))].append(op)  # The copies of a repeated body share functions.
    functions = functions_of(compilation.module)
    for names, sharers in loops.items():
        cond, body = (functions[name] for name in names)
        if not any(has_side_effects(op) or callees(op) for op in cond.body.ops):
            _rotate(compilation, sharers, cond, body)


def _rotate(compilation: Compilation, loops: Sequence[TableOp], cond: FuncOp, body: FuncOp) -> None:
    tester = cond.clone()
    tests, copies = (list(dict.fromkeys(conjuncts(returned(x)[0], Facts()))) for x in (cond, tester))
    terminator(tester).operands = copies
    large = {x.index for x in cond.args if _may_be_large(x)}
    if not (moved := [at for at in range(len(tests)) if backward_slice(tester, [at]).arguments & large]):
        return
    terminator(tester).operands = [copies[at] for at in moved]
    drop_dead_ops(tester.body.block)
    for loop in loops:
        _carry(compilation, loop, copy_body(tester, loop.operands, loop))
    terminator(body).operands = [*returned(body), *copy_body(tester, returned(body), terminator(body))]
    for at in moved:
        _add_answer(compilation, body)
        tests[at].replace_all_uses_with(_add_answer(compilation, cond))
    drop_dead_ops(cond.body.block)


def _may_be_large(value: SSAValue) -> bool:
    tensor = Tensor.of_type(value.type)
    return tensor.dtype.is_numeric and (not tensor.is_static or bytes_of(value) >= LARGE_TENSOR_BYTES)


def _add_answer(compilation: Compilation, function: FuncOp) -> SSAValue:
    argument = function.body.block.insert_arg(_ANSWER.type, len(function.args))
    compilation.facts_of(function)[argument] = _ANSWER
    function.update_function_type()
    return argument


def _carry(compilation: Compilation, loop: TableOp, answers: Sequence[SSAValue]) -> None:
    function, types = loop.parent_op(), [*loop.result_types, *(_ANSWER.type for _ in answers)]
    assert isinstance(function, FuncOp)
    wider = create_op(loop.row, [*loop.operands, *answers], loop.attrs, types, loop.location)
    wider.attributes = dict(loop.attributes)
    facts = compilation.facts_of(function)
    facts.record(wider, [*facts.of(loop.results), *(_ANSWER for _ in answers)])
    function.body.block.insert_op_before(wider, loop)
    for old, new in zip(loop.results, wider.results, strict=False):
        old.replace_all_uses_with(new)
    function.body.block.erase_op(loop)
