"""Random numbers. The ops whose names start with an underscore are gradlower's own."""

import secrets
from typing import Any

import numpy as np

from gradlower.dialects.dtypes import I64, INTEGER, REAL, Array
from gradlower.dialects.sizes import Dim, IllTyped
from gradlower.dialects.table import Effect, Row, op
from gradlower.dialects.tensor import Tensor
from gradlower.dialects.tf.elementwise import first_shape


def _requested(shape: Tensor, *others: Tensor) -> list[Dim]:
    return shape.sizes


def _draws(logits: Tensor, draws: Tensor, *seed: Tensor) -> list[Dim]:
    batch, classes = logits.dims_of_rank(2, "logits")
    if classes == 0:
        raise IllTyped("needs at least one class")
    return [batch, *draws.sizes]


def _next_state(advance: Array, seed: int, seed2: int, machine: Any) -> Any:
    """Without seeds, TensorFlow draws a key of its own."""
    first = np.array([seed if seed or seed2 else secrets.randbits(63), 0, seed2])
    state = machine.variables.get(name := f"random/{machine.site}", first)
    machine.variables[name] = state + np.array([0, advance, 0])
    return state


def _stateless(names: str, signature: str, shape: Any = _requested, **options: Any) -> list[Row]:
    return op(names, signature, shape, families="random", **options)


def _stateful(names: str, signature: str, shape: Any = _requested, **options: Any) -> list[Row]:
    return op(names, signature, shape, effect=Effect.WRITE, families="stream", seed=0, seed2=0, **options)


_GENERATOR = "shape:int, key:u64, counter:u64, algorithm:i32"
TABLE = [
    _stateless("StatelessRandomGetKeyCounter", "seed:int -> u64, u64", lambda seed: [(1,), (2,)]),
    _stateless("StatelessRandomGetKeyCounterAlg", "seed:int -> u64, u64, i32", lambda seed: [(1,), (2,), ()]),
    _stateless("StatelessRandomGetAlg", "-> i32", lambda: ()),
    _stateless("StatelessRandomUniformV2 StatelessRandomNormalV2", f"{_GENERATOR} -> dtype"),
    _stateless("StatelessRandomUniformIntV2", f"{_GENERATOR}, low, high -> T", takes=INTEGER),
    _stateless("StatelessRandomUniform StatelessRandomNormal", "shape:int, seed:int -> dtype"),
    _stateless("StatelessRandomUniformInt", "shape:int, seed:int, low, high -> T", takes=INTEGER),
    _stateless(
        "StatelessMultinomial",
        "logits, draws:i32, seed:int -> output_dtype",
        _draws,
        takes=REAL,
        output_dtype=I64,
    ),
    _stateless("StatelessShuffle", "x, key:u64, counter:u64, algorithm:i32 -> T", first_shape),
    # From a key and the two halves of a counter: the next such state, and four words for each step to it.
    _stateless(
        "_Philox", "state:u64, blocks:i32 -> u64, u32", lambda state, blocks: [(3,), (*blocks.sizes, 4)]
    ),
    _stateful("RandomUniform RandomStandardNormal", "shape:int -> dtype"),
    _stateful("RandomUniformInt", "shape:int, low, high -> T", takes=INTEGER),
    _stateful("Multinomial", "logits, draws:i32 -> output_dtype", _draws, takes=REAL, output_dtype=I64),
    _stateful("RandomShuffle", "x -> T", first_shape),
    # The first state of a stream that has no seeds. Each target has a rule for it.
    op("_FreshSeed", "-> i64", lambda: (3,), effect=Effect.WRITE, families="stream", stream=0),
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
