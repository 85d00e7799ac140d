"""Gives each stateful random op a variable for its Philox state.

LiteRT's own RANDOM_UNIFORM repeats its numbers after a resize, and on every run of a loop's body.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from gradlower.dialects import row_named
from gradlower.dialects.dtypes import F32, I64
from gradlower.dialects.functions import reachable
from gradlower.dialects.operation import TableOp
from gradlower.dialects.state import ASSIGN, READ, distinct, handle_op, placed
from gradlower.dialects.tensor import Tensor
from gradlower.passes.options import Options
from gradlower.passes.state.initializers import add_variable, initializers_of
from gradlower.passes.state.variables import variables_of
from gradlower.rules.builder import Builder
from gradlower.rules.driver import Stage, erase, rewrite
from gradlower.rules.facts import Facts
from gradlower.rules.library import builtin_rules
from gradlower.targets import target_named

_STATE = Tensor(I64, (3,))


def keep_streams_in_variables(module: ModuleOp, entries: Sequence[FuncOp], options: Options) -> None:
    """Runs before loops unroll, so that all the copies of an op draw from one stream."""
    target = target_named(options.target)
    rules = options.own_rules + target.tuning + builtin_rules("lower")
    to_stateless = Stage(rules.where(lambda rule: "stream" in rule.pattern.row.families))
    draws: list[TableOp] = []
    for function in (functions := reachable(module, entries)):
        if any(isinstance(op, TableOp) and "stream" in op.row.families for op in function.body.ops):
            rewrite(function, to_stateless, options.settings())
        draws += (x for x in function.body.ops if isinstance(x, TableOp) and x.name == "tf._NextPhiloxState")
    taken = list(variables_of(functions)) if draws else []
    for draw, name in zip(draws, distinct(taken + ["random_state"] * len(draws))[len(taken) :], strict=True):
        seed, seed2 = draw.attrs["seed"], draw.attrs["seed2"]
        if not seed and not seed2 and not target.has_entropy:
            seed = 1 + draws.index(draw)  # The same numbers after every start, but other ones for each op.
        _read_and_advance(draw, name)
        add_variable(module, entries, name, np.array([seed, 0, seed2], np.int64))
        if not seed and not seed2:
            _seed_at_random(initializers_of(module, entries)[0], name)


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


def _seed_at_random(initializer: FuncOp, name: str) -> None:
    """Each interpreter gets its own numbers, as each TensorFlow process does."""
    returned = initializer.get_return_op()
    assert returned
    builder, handle = _handle(name, returned)
    (noise,) = builder.emit(row_named("tfl.random_uniform"), [[3]], {}, [Tensor(F32, (3,))])
    state = builder.op("tf.Cast", builder.op("tf.Mul", noise, 2.0**23), DstT=I64)
    builder.emit(row_named(ASSIGN), [handle, state], {})
    builder.insert_before(returned)
