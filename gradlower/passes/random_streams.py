"""Gives each stateful random op a variable for its Philox state."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.analysis.facts import Facts
from gradlower.analysis.variables import variable_of
from gradlower.dialects import row_named
from gradlower.dialects.dtypes import I64
from gradlower.dialects.functions import reachable, terminator
from gradlower.dialects.operation import TableOp, in_family
from gradlower.dialects.state import ASSIGN, READ, distinct, handle_op, placed
from gradlower.dialects.tensor import Tensor
from gradlower.passes.compilation import Compilation
from gradlower.passes.state.initializers import add_variable, initializers_of
from gradlower.rules.builder import Builder
from gradlower.rules.driver import Stage, erase, rewrite
from gradlower.rules.library import builtin_rules

_STATE = Tensor(I64, (3,))


def keep_streams_in_variables(compilation: Compilation) -> None:
    """Gives each stateful random op a variable. It must run before loops unroll, whose copies share that."""
    module, entries, options = compilation.module, compilation.entries, compilation.options
    rules = options.own_rules + compilation.target.tuning + builtin_rules("lower")
    to_stateless = Stage(rules.where(lambda rule: "stream" in rule.pattern.row.families))
    draws: list[TableOp] = []
    for function in (functions := reachable(module, entries)):
        if any(in_family(op, "stream") for op in function.body.ops):
            rewrite(function, to_stateless, compilation.settings)
        draws += (x for x in function.body.ops if isinstance(x, TableOp) and x.name == "tf._NextPhiloxState")
    # A loop's body still gets its variables as arguments, so only the handles tell their names.
    handles = (op for x in functions if draws for op in x.body.ops if in_family(op, "handle"))
    taken = list({variable_of(op.results[0]) or "" for op in handles})
    for draw, name in zip(draws, distinct(taken + ["random_state"] * len(draws))[len(taken) :], strict=True):
        seed, seed2 = draw.attrs["seed"], draw.attrs["seed2"]
        _read_and_advance(draw, name)
        add_variable(module, entries, name, np.array([seed, 0, seed2], np.int64))
        if not seed and not seed2:
            initializer = initializers_of(module, entries)[0]
            _seed_at_random(initializer, name, draws.index(draw))
            rewrite(initializer, to_stateless, compilation.settings)


def _handle(name: str, before: Operation) -> tuple[Builder, SSAValue]:
    return Builder(Facts(), before.location), placed(handle_op(name, _STATE), before)


def _read_and_advance(draw: TableOp, name: str) -> None:
    builder, handle = _handle(name, draw)
    state = builder.op(READ, handle, dtype=I64)
    advanced = builder.op("tf.AddV2", state, builder.op("tf.Mul", draw.operands[0], [0, 1, 0]))
    builder.emit(row_named(ASSIGN), [handle, advanced], {})
    builder.insert_before(draw)
    draw.results[0].replace_all_uses_with(state)
    erase(draw)


def _seed_at_random(initializer: FuncOp, name: str, stream: int) -> None:
    returned = terminator(initializer)
    builder, handle = _handle(name, returned)
    state = builder.op("tf._FreshSeed", stream=stream)
    builder.emit(row_named(ASSIGN), [handle, state], {})
    builder.insert_before(returned)
