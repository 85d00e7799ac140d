"""Interleaved timing, so that a machine's drift hits every contender alike."""

import statistics
import time

ROUNDS = 11
SECONDS_PER_TURN = 0.05
INSTANCES = 10
CALLS_PER_INSTANCE = 40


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


def paired_ratio(make_step, make_baseline):
    """One step's time over another's, with its standard error, for two that differ by little.

    They alternate call by call. Where a step's buffers land moves its time by a percent or two, so each
    estimate comes from a new pair.
    """
    estimates = []
    for _ in range(INSTANCES):
        step, baseline = make_step(), make_baseline()
        estimates.append(
            statistics.median(_seconds(step) / _seconds(baseline) for _ in range(CALLS_PER_INSTANCE))
        )
    return statistics.mean(estimates), statistics.stdev(estimates) / INSTANCES**0.5


def _seconds(step):
    step()
    start = time.perf_counter()
    step()
    return time.perf_counter() - start
