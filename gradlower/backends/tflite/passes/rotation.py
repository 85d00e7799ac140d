"""Takes large tensors out of loop conditions, since WHILE copies what its condition uses in every iteration.

A test that needs one is made before the loop and at the end of its body, and the loop carries the answer. The
tests of counters stay, so that the most iterations can still be read from the condition.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.memory import bytes_of
from gradlower.analysis.trip_counts import conjuncts
from gradlower.dialects.dtypes import BOOL
from gradlower.dialects.functions import callees, functions_of, returned, terminator
from gradlower.dialects.operation import TableOp, has_side_effects
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.passes.control.pruning import rebuild
from gradlower.passes.inlining import copy_body
from gradlower.rules.driver import drop_dead_ops

LARGE_TENSOR_BYTES = 1 << 14
_ANSWER = Tensor(BOOL, ())


def rotate_loops(compilation: Compilation) -> None:
    """Moves the tests that need a large tensor from each loop's condition to its body."""
    users: defaultdict[str, list[Operation]] = defaultdict(list)
    functions, pairs = functions_of(compilation.module), dict[tuple[str, ...], list[TableOp]]()
    for op in compilation.module.walk():
        for name in callees(op):
            users[name].append(op)
        if isinstance(op, TableOp) and op.name == "tf.While":
            pairs.setdefault(tuple(callees(op)), []).append(op)
    for names, loops in pairs.items():
        cond, body = (functions[name] for name in names)
        # The copies of a repeated body share both functions. Any other user would need them as they are.
        if all(users[name] == loops for name in names) and (tests := _costly_tests(cond)):
            _rotate(compilation, loops, cond, body, tests)


def _costly_tests(cond: FuncOp) -> list[SSAValue]:
    """The conjuncts that need a large tensor, of a condition that has no effect and runs no function."""
    costly = set[SSAValue](filter(_may_be_large, cond.args))
    for op in cond.body.ops:
        if has_side_effects(op) or callees(op):
            return []
        if not costly.isdisjoint(op.operands):
            costly.update(op.results)
    tests = dict.fromkeys(conjuncts(returned(cond)[0], Facts()))
    return [test for test in tests if test in costly and test.type == _ANSWER.type]


def _rotate(
    compilation: Compilation, loops: Sequence[TableOp], cond: FuncOp, body: FuncOp, tests: Sequence[SSAValue]
) -> None:
    tester = cond.clone(copies := dict[SSAValue, SSAValue]())
    terminator(tester).operands = [copies[test] for test in tests]
    drop_dead_ops(tester.body.block)
    for loop in loops:
        caller, answers = loop.parent_op(), copy_body(tester, loop.operands, loop)
        assert isinstance(caller, FuncOp)
        facts = compilation.facts_of(caller)
        rebuild(loop, [*loop.operands, *answers], loop.results, facts, [_ANSWER] * len(tests))
    terminator(body).operands = [*returned(body), *copy_body(tester, returned(body), terminator(body))]
    for test in tests:
        _add_answer(compilation, body)
        test.replace_all_uses_with(_add_answer(compilation, cond))
    drop_dead_ops(cond.body.block)


def _may_be_large(value: SSAValue) -> bool:
    tensor = Tensor.of_type(value.type)
    return tensor.dtype.is_numeric and (not tensor.is_static or bytes_of(value) >= LARGE_TENSOR_BYTES)


def _add_answer(compilation: Compilation, function: FuncOp) -> SSAValue:
    argument = function.body.block.insert_arg(_ANSWER.type, len(function.args))
    compilation.facts_of(function)[argument] = _ANSWER
    function.update_function_type()
    return argument
