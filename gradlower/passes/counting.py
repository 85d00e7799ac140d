"""Notes how often each loop runs, for the count of FLOPs. A back end's own ops no longer tell."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp

from gradlower.analysis.facts import Facts
from gradlower.analysis.trip_counts import NO_END, counter_of, trip_count, upper_bound
from gradlower.dialects.functions import callees, functions_of, returned
from gradlower.dialects.operation import TableOp
from gradlower.passes.compilation import Compilation


def count_trips(compilation: Compilation) -> None:
    """Notes the most iterations that each loop takes. It changes nothing."""
    functions = functions_of(compilation.module)
    ops = [op for function in functions.values() for op in function.body.ops if isinstance(op, TableOp)]
    loops, facts = [op for op in ops if op.name == "tf.While"], Facts()
    for op in (op for op in ops if loops and op.name == "tf.Const"):
        facts.infer(op)
    for loop in loops:
        cond, body = (functions[name] for name in callees(loop))
        compilation.trips[body.sym_name.data] = _most_trips(loop, cond, body, facts)


def _most_trips(loop: TableOp, cond: FuncOp, body: FuncOp, facts: Facts) -> int | None:
    counters = {}
    for tested, initial, *step in zip(cond.args, loop.operands, body.args, returned(body), strict=True):
        counter = counter_of(upper_bound(initial, facts), step[0], step[1], facts)
        if counter and counter.start != NO_END and (counter.step < 0 or facts[initial].number is not None):
            counters[tested] = counter
    trips = trip_count(returned(cond)[0], counters, facts)  # type: ignore[arg-type]
    return trips.most if trips and isinstance(trips.most, int) else None
