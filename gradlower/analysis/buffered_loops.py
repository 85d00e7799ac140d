"""The loops of a function, each with its trip count and the buffers that it walks along."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.row_accesses import Buffer, RowAccesses
from gradlower.analysis.slices import passed_through
from gradlower.analysis.trip_counts import Counter, TripCount, counter_of, trip_count
from gradlower.dialects.functions import callees, returned
from gradlower.dialects.operation import TableOp, has_side_effects


@dataclass(frozen=True)
class BufferedLoop:
    """A `tf.While` whose condition has no effect, runs no function and uses none of `buffers`."""

    op: TableOp
    cond: FuncOp
    body: FuncOp
    trips: TripCount | None
    accesses: RowAccesses
    buffers: Mapping[int, Buffer]  # By their positions among the loop-carried values.

    def visits_each_row(self, at: int, facts: Facts) -> bool:
        """Whether the cursor runs from one end of a buffer exactly to the other."""
        counter, offset, step = self.buffers[at].cursor
        start, rows = facts[self.op.operands[counter]].number, facts[self.body.args[at]].dims[0]
        begins_at_an_end = start == -offset if step > 0 else start == rows + (-1 - offset)
        return begins_at_an_end and self.trips == TripCount(rows, is_exact=True)


def buffered_loops(function: FuncOp, functions: Mapping[str, FuncOp], facts: Facts) -> list[BufferedLoop]:
    """`facts` describe the function and those that it runs."""
    loops = []
    iotas = set[
        SSAValue
    ]()  # The results that hold 0, 1, 2 and so on. A gradient takes its indices from those.
    for op in function.body.ops:
        if not isinstance(op, TableOp) or op.name != "tf.While":
            continue
        cond, body = (functions[name] for name in callees(op))
        if any(has_side_effects(x) or callees(x) for x in cond.body.ops):
            continue
        accesses = RowAccesses(body, facts, [at for at in passed_through(body) if op.operands[at] in iotas])
        untested = (x for x in body.args if not cond.args[x.index].first_use)
        buffers = {x.index: buffer for x in untested if (buffer := accesses.buffer(x))}
        loop = BufferedLoop(op, cond, body, _trip_count(op, cond, body, facts), accesses, buffers)
        iotas.update(
            op.results[at]
            for at, buffer in buffers.items()
            if accesses.records_its_index(buffer) and loop.visits_each_row(at, facts)
        )
        loops.append(loop)
    return loops


def _trip_count(loop: TableOp, cond: FuncOp, body: FuncOp, facts: Facts) -> TripCount | None:
    carried = zip(cond.args, loop.operands, body.args, returned(body), strict=True)
    counters: dict[SSAValue, Counter] = {
        tested: counter
        for tested, initial, argument, following in carried
        if (counter := counter_of(facts[initial].number, argument, following, facts))
    }
    return trip_count(returned(cond)[0], counters, facts)
