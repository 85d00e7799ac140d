"""Interleaved timing, so that a machine's drift hits every contender alike."""

import statistics
import time

ROUNDS = 11
SECONDS_PER_TURN = 0.05


def median_milliseconds(steps):
    """For each named step, the median over the rounds of its mean time in that round."""
    times = {name: [] for name in steps}
    for _ in range(ROUNDS + 1):
        for name, step in steps.items():
            step()  # Brings its data back into the cache.
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < SECONDS_PER_TURN:
                step()
                calls += 1
            times[name].append(1000 * elapsed / calls)
    return {name: statistics.median(rounds[1:]) for name, rounds in times.items()}
