"""Interleaved timing, so that a machine's drift hits every contender alike."""

import math
import statistics
import time
from contextlib import nullcontext

import numpy as np

ROUNDS = 11
SECONDS_PER_TURN = 0.05
ESTIMATES = 10
CALLS_PER_PAIR = 15
PRODUCT_SIZE = 1024


def median_milliseconds(steps, seconds_per_turn=SECONDS_PER_TURN, context_for=nullcontext):
    """For each named step, the median over the rounds of its mean time in that round."""
    times = {name: [] for name in steps}
    for _ in range(ROUNDS + 1):
        for name, step in steps.items():
            with context_for(name):
                step()  # Brings its data back into the cache.
                calls, start = 0, time.perf_counter()
                while (elapsed := time.perf_counter() - start) < seconds_per_turn:
                    step()
                    calls += 1
            times[name].append(1000 * elapsed / calls)
    return {name: statistics.median(rounds[1:]) for name, rounds in times.items()}


def matrix_product():
    """A step whose rate stands for the core's peak."""
    a, b, c = np.ones((3, PRODUCT_SIZE, PRODUCT_SIZE), np.float32)
    return lambda: np.matmul(a, b, out=c)


def paired_ratio(make_step, make_baseline):
    """One step's time over another's, with its standard error, for two that differ by little.

    They alternate call by call. Which is made first, and where its buffers land, moves a step's time by a
    few percent, so each estimate comes from new pairs, one in each order.
    """
    estimates = [
        math.sqrt(_ratio(make_step(), make_baseline()) / _ratio(make_baseline(), make_step()))
        for _ in range(ESTIMATES)
    ]
    return statistics.mean(estimates), statistics.stdev(estimates) / math.sqrt(ESTIMATES)


def _ratio(first, second):
    return statistics.median(_seconds(first) / _seconds(second) for _ in range(CALLS_PER_PAIR))


def _seconds(step):
    step()
    start = time.perf_counter()
    step()
    return time.perf_counter() - start
