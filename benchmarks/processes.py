"""What a whole process costs."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from statistics import median

# A child inherits its parent's peak memory, so a small launcher stands between it and TensorFlow.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
ROUNDS = 3


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost_of(*command):
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, *map(os.fspath, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return Cost(time.perf_counter() - start, int(done.stdout) * BYTES_PER_RSS_UNIT / 1e6)


def median_costs(*commands):
    """The median time and the highest memory of each. They take turns, so that drift hits them alike."""
    rounds = [[cost_of(*command) for command in commands] for _ in range(ROUNDS)]
    return [
        Cost(median(x.seconds for x in costs), max(x.megabytes for x in costs))
        for costs in zip(*rounds, strict=True)
    ]
