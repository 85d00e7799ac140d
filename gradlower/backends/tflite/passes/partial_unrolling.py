"""Keeps the time of a long loop near linear, though WHILE copies the buffers that it changes every time.

The loop becomes a nest in which each loop has a few iterations, so a row is copied a few times at each level.
Repeating the innermost body gives XNNPACK larger partitions, and merges the products in a weight's gradient.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.memory import bytes_of
from gradlower.analysis.row_accesses import Buffer, RowAccesses
from gradlower.analysis.slices import passed_through
from gradlower.analysis.trip_counts import Counter, TripCount, counter_of, trip_count
from gradlower.dialects.functions import callees, functions_of, reachable, returned
from gradlower.dialects.operation import TableOp, has_side_effects
from gradlower.dialects.sizes import Dim
from gradlower.passes.compilation import Compilation
from gradlower.passes.control.chunking import LoopNest

LARGE_BUFFER_BYTES = 1 << 18
_MAX_OPS = 2500  # In the repeated body.
_GUESSED_TRIPS = 2000  # For a loop without a known bound. The outermost loop takes any more.


class Tuning(NamedTuple):
    max_factor: int  # How often the body may be repeated.
    max_iterations: int  # Of each loop in the nest.
    copies_invariants: bool  # Whether each iteration also copies the buffers that it only reads.


LITERT = Tuning(16, 8, copies_invariants=False)  # See "Long sequences" in docs/performance.md.
MICRO = Tuning(1, 32, copies_invariants=True)  # Ops and chunks take room in the arena, so it gets few.


def unroll_partially(compilation: Compilation) -> None:
    """Runs each loop over large buffers in chunks, and repeats its body."""
    _restructure_all(compilation, LITERT)


def chunk_loops(compilation: Compilation) -> None:
    """Runs each loop over large buffers in chunks."""
    _restructure_all(compilation, MICRO)


def _restructure_all(compilation: Compilation, tuning: Tuning) -> None:
    for function in reversed(reachable(compilation.module, compilation.entries)):
        if loops := [op for op in function.body.ops if isinstance(op, TableOp) and op.name == "tf.While"]:
            facts, iotas = Facts(), set[SSAValue]()
            _infer(compilation, function, facts)
            for loop in loops:
                _restructure(compilation, loop, facts, iotas, tuning)
    compilation.drop_unreachable_functions()


def _restructure(
    compilation: Compilation, loop: TableOp, facts: Facts, iotas: set[SSAValue], tuning: Tuning
) -> None:
    """Adds to `iotas` the results that hold 0, 1, 2 and so on. A gradient takes its indices from those."""
    cond, body = (functions_of(compilation.module)[name] for name in callees(loop))
    if any(has_side_effects(op) or callees(op) for op in cond.body.ops):
        return
    for function in (cond, body):
        _infer(compilation, function, facts)
    accesses = RowAccesses(body, facts, [at for at in passed_through(body) if loop.operands[at] in iotas])
    untested = (x for x in body.args if not cond.args[x.index].first_use)
    buffers = {x.index: buffer for x in untested if (buffer := accesses.buffer(x))}
    trips = _trip_count(loop, cond, body, facts)
    exact = trips.most if trips and trips.is_exact and _is_readable(trips.most, loop, body, facts) else None
    most = trips.most if trips and isinstance(trips.most, int) else _GUESSED_TRIPS
    filled = [
        at
        for at, buffer in buffers.items()
        if accesses.records_its_index(buffer) and _visits_each_row(buffer, body.args[at], exact, loop, facts)
    ]
    factor = 1 if exact is None else _factor(most, reachable(compilation.module, [body]), facts, tuning)
    is_copied = any(x.is_written or tuning.copies_invariants for x in buffers.values())
    strides = _strides(most, factor, tuning) if is_copied else [factor]
    rows = [row for op in body.body.ops if (row := accesses.row_of(op))]
    results: Sequence[SSAValue] = loop.results
    if strides != [1] and most * sum(map(bytes_of, rows)) >= LARGE_BUFFER_BYTES:
        results = LoopNest(compilation, loop, facts, buffers).build(exact, strides)
        _replace(loop, results, facts)
    iotas.update(results[at] for at in filled)


def _infer(compilation: Compilation, function: FuncOp, facts: Facts) -> None:
    ops = [op for op in function.body.ops if isinstance(op, TableOp)]
    for value in (*function.args, *(x for op in ops if callees(op) for x in op.results)):
        facts[value] = compilation.facts_of(function)[value]
    for op in ops:
        if not callees(op):
            facts.infer(op)


def _replace(loop: TableOp, results: Sequence[SSAValue], facts: Facts) -> None:
    for old, new in zip(loop.results, results, strict=True):
        if new not in loop.operands:
            facts[new] = facts[old]
        old.replace_all_uses_with(new)
    assert loop.parent
    loop.parent.erase_op(loop)


def _trip_count(loop: TableOp, cond: FuncOp, body: FuncOp, facts: Facts) -> TripCount | None:
    carried = zip(cond.args, loop.operands, body.args, returned(body), strict=True)
    counters: dict[SSAValue, Counter] = {
        tested: counter
        for tested, initial, argument, following in carried
        if (counter := counter_of(facts[initial].number, argument, following, facts))
    }
    return trip_count(returned(cond)[0], counters, facts)


def _is_readable(size: Dim, loop: TableOp, body: FuncOp, facts: Facts) -> bool:
    """Whether the size follows from loop-carried values that keep their shape."""
    facts.start_over()
    facts.passed([x for x in body.args if facts[x].shape == facts[loop.results[x.index]].shape])
    return facts.can_read(size)


def _visits_each_row(buffer: Buffer, value: SSAValue, trips: Dim | None, loop: TableOp, facts: Facts) -> bool:
    counter, offset, step = buffer.cursor
    return step == 1 and facts[loop.operands[counter]].number == -offset and facts[value].dims[0] == trips


def _factor(trips: int, functions: Sequence[FuncOp], facts: Facts, tuning: Tuning) -> int:
    """How often to repeat the body, which comes first. A divisor of `trips` saves a loop for the rest."""
    # The copies share the functions that the body runs, and LiteRT plans each for one set of shapes.
    if not all(facts[x].is_static for function in functions[1:] for x in function.args):
        return 1
    size = sum(op.name != "tf.Const" for function in functions for op in function.body.ops)
    most = max(1, min(tuning.max_factor, trips, _MAX_OPS // size))
    return next((n for n in range(most, most // 2, -1) if trips % n == 0), most)


def _strides(trips: int, factor: int, tuning: Tuning) -> list[int]:
    """The steps in one iteration of each loop, for the fewest levels that all have about equally many."""
    blocks = max(trips // factor, 2)
    levels = next(n for n in range(1, blocks) if tuning.max_iterations**n >= blocks)
    iterations = next(n for n in range(2, blocks + 1) if n**levels >= blocks)
    return [factor * iterations**level for level in reversed(range(levels))]
