"""Random numbers. The ops whose names start with an underscore are gradlower's own."""

import secrets
from typing import Any

import numpy as np

from gradlower.dialects.dtypes import INTEGER, Array
from gradlower.dialects.sizes import Dim
from gradlower.dialects.table import Effect, Row, op
from gradlower.dialects.tensor import Tensor


def _requested(shape: Tensor, *others: Tensor) -> list[Dim]:
    return shape.sizes


def _next_state(advance: Array, seed: int, seed2: int, machine: Any) -> Any:
    """Without seeds, TensorFlow draws a key of its own."""
    first = np.array([seed if seed or seed2 else secrets.randbits(63), 0, seed2])
    state = machine.variables.get(name := f"random/{seed}/{seed2}", first)
    machine.variables[name] = state + np.array([0, advance, 0])
    return state


def _stateless(names: str, signature: str, shape: Any = _requested, **options: Any) -> list[Row]:
    return op(names, signature, shape, families="random", **options)


def _stateful(names: str, signature: str, **options: Any) -> list[Row]:
    return op(
        names, signature, _requested, effect=Effect.WRITE, families="stream", seed=0, seed2=0, **options
    )


_GENERATOR = "shape:int, key:u64, counter:u64, algorithm:i32"
TABLE = [
    _stateless("StatelessRandomGetKeyCounter", "seed:int -> u64, u64", lambda seed: [(1,), (2,)]),
    _stateless("StatelessRandomGetKeyCounterAlg", "seed:int -> u64, u64, i32", lambda seed: [(1,), (2,), ()]),
    _stateless("StatelessRandomGetAlg", "-> i32", lambda: ()),
    _stateless("StatelessRandomUniformV2 StatelessRandomNormalV2", f"{_GENERATOR} -> dtype"),
    _stateless("StatelessRandomUniformIntV2", f"{_GENERATOR}, low, high -> T", takes=INTEGER),
    _stateless("StatelessRandomUniform StatelessRandomNormal", "shape:int, seed:int -> dtype"),
    _stateless("StatelessRandomUniformInt", "shape:int, seed:int, low, high -> T", takes=INTEGER),
    # From a key and the two halves of a counter: the next such state, and four words for each step to it.
    _stateless(
        "_Philox", "state:u64, blocks:i32 -> u64, u32", lambda state, blocks: [(3,), (*blocks.sizes, 4)]
    ),
    _stateful("RandomUniform RandomStandardNormal", "shape:int -> dtype"),
    _stateful("RandomUniformInt", "shape:int, low, high -> T", takes=INTEGER),
    # A stream's key and the two halves of its counter, which then moves on.
    op(
        "_NextPhiloxState",
        "advance:i64 -> i64",
        lambda advance: (3,),
        _next_state,
        effect=Effect.WRITE,
        seed=0,
        seed2=0,
    ),
]
