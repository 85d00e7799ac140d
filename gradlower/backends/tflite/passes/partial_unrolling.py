"""Keeps the time of a long loop near linear, though WHILE copies the buffers that it changes every time.

Its gradient computes again what need not be stored. The loop becomes a nest in which each loop has a few
iterations, so a row is copied a few times at each level. Repeating the innermost body gives XNNPACK larger
partitions, and merges the products in a weight's gradient.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from gradlower.analysis.buffered_loops import BufferedLoop, buffered_loops
from gradlower.analysis.facts import Facts
from gradlower.analysis.memory import bytes_of
from gradlower.dialects.functions import callees, functions_of, reachable
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import Dim
from gradlower.passes.compilation import Compilation
from gradlower.passes.control.chunking import LoopNest
from gradlower.passes.control.pruning import prune
from gradlower.passes.control.replaying import Replay

LARGE_BUFFER_BYTES = 1 << 18
_MAX_OPS = 2500  # In the repeated body.
_GUESSED_TRIPS = 2000  # For a loop without a known bound. The outermost loop takes any more.


class Tuning(NamedTuple):
    max_factor: int  # How often the body may be repeated.
    max_iterations: int  # Of each loop in the nest.
    copies_invariants: bool  # Whether each iteration also copies the buffers that it only reads.


LITERT = Tuning(8, 5, copies_invariants=False)  # With 16 and 8, an LSTM of 997 steps takes 13% longer.
MICRO = Tuning(1, 32, copies_invariants=True)  # Ops and chunks take room in the arena, so it gets few.


def unroll_partially(compilation: Compilation) -> None:
    """Runs each loop over large buffers on fewer of them and in chunks, and repeats its body."""
    _restructure_all(compilation, LITERT)


def chunk_loops(compilation: Compilation) -> None:
    """Runs each loop over large buffers on fewer of them and in chunks."""
    _restructure_all(compilation, MICRO)


def _restructure_all(compilation: Compilation, tuning: Tuning) -> None:
    functions = reachable(compilation.module, compilation.entries)[::-1]
    with_loops = [x for x in functions if any(op.name == "tf.While" for op in x.body.ops)]
    for function in with_loops:
        _replay(compilation, function)
    for function in with_loops:
        facts = _inferred(compilation, function)
        for loop in buffered_loops(function, functions_of(compilation.module), facts):
            _restructure(compilation, loop, facts, tuning)
    compilation.drop_unreachable_functions()


def _replay(compilation: Compilation, function: FuncOp) -> None:
    """Takes one pair of loops at a time, as each changes what is known of the others."""
    while True:
        facts, functions = _inferred(compilation, function), functions_of(compilation.module)
        loops: dict[object, BufferedLoop] = {x.op: x for x in buffered_loops(function, functions, facts)}
        pairs = dict.fromkeys(
            (x.owner, y.op) for y in loops.values() for x in y.op.operands if x.owner in loops
        )
        for writer, reader in ((loops[first], loops[second]) for first, second in pairs):
            replay = Replay(writer, reader, facts)
            if _most_trips(writer) * replay.saved_bytes >= LARGE_BUFFER_BYTES and replay.pays:
                replay.apply()
                prune(compilation, function, facts)
                break
        else:
            return


def _restructure(compilation: Compilation, loop: BufferedLoop, facts: Facts, tuning: Tuning) -> None:
    exact, most = _exact_trips(loop, facts), _most_trips(loop)
    factor = 1 if exact is None else _factor(most, reachable(compilation.module, [loop.body]), facts, tuning)
    is_copied = any(x.is_written or tuning.copies_invariants for x in loop.buffers.values())
    strides = _strides(most, factor, tuning) if is_copied else [factor]
    rows = [row for op in loop.body.body.ops if (row := loop.accesses.row_of(op))]
    if strides != [1] and most * sum(map(bytes_of, rows)) >= LARGE_BUFFER_BYTES:
        _replace(loop.op, LoopNest(compilation, loop, facts).build(exact, strides), facts)


def _inferred(compilation: Compilation, root: FuncOp) -> Facts:
    facts = Facts()
    for function in reachable(compilation.module, [root]):
        ops = [op for op in function.body.ops if isinstance(op, TableOp)]
        for value in (*function.args, *(x for op in ops if callees(op) for x in op.results)):
            facts[value] = compilation.facts_of(function)[value]
        for op in ops:
            if not callees(op):
                facts.infer(op)
    return facts


def _replace(loop: TableOp, results: Sequence[SSAValue], facts: Facts) -> None:
    for old, new in zip(loop.results, results, strict=True):
        if new not in loop.operands:
            facts[new] = facts[old]
        old.replace_all_uses_with(new)
    assert loop.parent
    loop.parent.erase_op(loop)


def _most_trips(loop: BufferedLoop) -> int:
    return loop.trips.most if loop.trips and isinstance(loop.trips.most, int) else _GUESSED_TRIPS


def _exact_trips(loop: BufferedLoop, facts: Facts) -> Dim | None:
    """None unless the count follows from loop-carried values that keep their shape."""
    facts.start_over()
    facts.passed([x for x in loop.body.args if facts[x].shape == facts[loop.op.results[x.index]].shape])
    return loop.trips.most if loop.trips and loop.trips.is_exact and facts.can_read(loop.trips.most) else None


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
