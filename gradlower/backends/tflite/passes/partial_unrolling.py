"""Runs several iterations of a loop in one, since WHILE copies the buffers that it changes every time."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.memory import bytes_of
from gradlower.analysis.trip_counts import Counter, counter_of, trip_count
from gradlower.dialects.functions import callees, functions_of, reachable, returned, terminator
from gradlower.dialects.operation import TableOp, has_side_effects
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.passes.inlining import copy_body

LARGE_BUFFER_BYTES = 1 << 18
_MAX_FACTOR = 16  # See "Long sequences" in docs/performance.md.
_MAX_OPS = 2500  # In the longer body.


def unroll_partially(compilation: Compilation) -> None:
    """Repeats the body of each loop that has large buffers. The copies share the functions that it runs."""
    module = compilation.module
    functions = functions_of(module)
    for loop in [op for op in module.walk() if isinstance(op, TableOp) and op.name == "tf.While"]:
        cond, body = (functions[name] for name in callees(loop))
        if (trips := _exact_trip_count(loop, cond, body)) and _buffer_bytes(
            body, trips
        ) >= LARGE_BUFFER_BYTES:
            size = sum(op.name != "tf.Const" for x in reachable(module, [body]) for op in x.body.ops)
            # The condition is skipped in between, so the factor must divide the trip count.
            _repeat(
                body,
                max(n for n in range(1, min(_MAX_FACTOR, max(_MAX_OPS // size, 1)) + 1) if trips % n == 0),
            )


def _exact_trip_count(loop: TableOp, cond: FuncOp, body: FuncOp) -> int | None:
    if any(map(has_side_effects, cond.body.ops)):
        return None
    facts = Facts()
    for op in (*cond.body.ops, *body.body.ops, *(operand.owner for operand in loop.operands)):
        if isinstance(op, TableOp) and op.name == "tf.Const":
            facts.infer(op)
    counters: dict[SSAValue, Counter] = {
        tested: counter
        for tested, initial, argument, following in zip(
            cond.args, loop.operands, body.args, returned(body), strict=True
        )
        if (counter := counter_of(facts[initial].number, argument, following, facts))
    }
    trips = trip_count(returned(cond)[0], counters, facts)
    return trips.most if trips and trips.is_exact and isinstance(trips.most, int) else None


def _buffer_bytes(body: FuncOp, trips: int) -> int:
    """Of the tensors that the body changes and that have a row for each iteration."""
    changed = (x for x, result in zip(body.args, returned(body), strict=True) if x is not result)
    leading = ((x, (Tensor.of_type(x.type).shape or (0,))[0]) for x in changed)
    return sum(bytes_of(x) for x, rows in leading if isinstance(rows, int) and rows >= trips)


def _repeat(body: FuncOp, factor: int) -> None:
    once, returning = body.clone(), terminator(body)
    for copy, op in zip(once.body.ops, body.body.ops, strict=True):
        copy.location = op.location
    for _ in range(factor - 1):
        returning.operands = copy_body(once, returning.operands, returning)
